//! A token's three forms: as its holder has it, as a grant carries it, and as it is stored.

use mcpdepot_manifests::Digest;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::sys::random_hex;

/// Lets secret scanners know a token, and us know one that cannot have been guessed.
const PREFIX: &str = "mcpd_";

/// A token's secret text. It cannot be printed by accident, and is wiped from memory when dropped.
pub(crate) struct PlainToken(SecretString);

/// The hash of a token. It is not itself a token, and is not in the database, so neither the
/// holder of a grant nor the reader of a backup can get further with what they have.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Proof(String);

/// The hash of a [`Proof`], which is all that is stored.
pub(crate) struct HashedToken(Digest);

impl PlainToken {
    pub(crate) fn generate() -> Self {
        Self(format!("{PREFIX}{}", random_hex::<32>()).into())
    }

    pub(crate) fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// Whether it has the form of one that we made, and not of one that a person chose.
    pub(crate) fn is_generated(&self) -> bool {
        self.0.expose_secret().strip_prefix(PREFIX).is_some_and(|random| random.len() == 64)
    }

    pub(crate) fn proof(&self) -> Proof {
        Proof(Digest::of(self.0.expose_secret().as_bytes()).hex().to_owned())
    }

    pub(crate) fn hashed(&self) -> HashedToken {
        self.proof().hashed()
    }

    /// The secret itself, for the one time that it is handed over.
    pub(crate) fn expose(self) -> String {
        self.0.expose_secret().to_owned()
    }
}

impl Proof {
    pub(crate) fn hashed(&self) -> HashedToken {
        HashedToken(Digest::of(self.0.as_bytes()))
    }
}

impl HashedToken {
    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}
