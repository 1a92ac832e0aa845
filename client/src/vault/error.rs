//! Errors from opening and changing the vault.

use std::io;
use std::path::PathBuf;

use super::key::{self, VARIABLE};
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};

pub(crate) type Result<T, E = VaultError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum VaultError {
    #[error("{0} is not 32 bytes in base64")]
    NotAKey(&'static str),
    #[error("the key in {0} is not the one that the vault was encrypted with")]
    WrongKey(String),
    #[error("the vault's key is kept in {place}, {why}")]
    NoKey { place: String, why: String },
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("{VARIABLE} is set, so the new key must be set in {}", key::NEW_KEY_VARIABLE)]
    NoNewKey,
    #[error("cannot store this secret: {0}")]
    InvalidSecret(&'static str),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for VaultError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NotAKey(_) | Self::NoNewKey => {
                ErrorKind::InvalidInput.hint("create a key with `openssl rand -base64 32`")
            }
            Self::WrongKey(_) | Self::NoKey { .. } => ErrorKind::Other.hint(
                "nothing was changed; if the key is lost, \
                 move vault.json away and set the secrets again",
            ),
            Self::Damaged(_) => ErrorKind::Integrity.hint(
                "nothing was changed; restore the file, or move it away and set the secrets again",
            ),
            Self::InvalidSecret(_) => ErrorKind::InvalidInput.no_hint(),
            Self::File(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
