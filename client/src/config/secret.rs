//! A value that must not be shown.

use serde::{Deserialize, Serialize};

/// A token or a password. It has no `Debug` or `Display`, so that it cannot slip into a message.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Secret(String);

impl Secret {
    /// Drops the line end and spaces that come with a pasted or piped secret.
    pub(crate) fn new(text: &str) -> Self {
        Self(text.trim_start_matches('\u{feff}').trim().to_owned())
    }

    /// Takes `text` as it is.
    pub(crate) fn exact(text: String) -> Self {
        Self(text)
    }

    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}
