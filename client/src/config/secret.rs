//! A value that must not be shown.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};

/// A token or a password. `Debug` does not print it, and its memory is zeroed when it is dropped.
/// Unlike secrecy's own type it can be serialized, for the vault and the file of saved logins.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Secret(SecretString);

impl Secret {
    /// Creates a secret from pasted or piped text, without a byte-order mark or surrounding
    /// whitespace.
    pub(crate) fn trimmed(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim().into())
    }

    pub(crate) fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}
