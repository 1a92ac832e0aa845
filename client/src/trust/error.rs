//! Errors from reading and writing keys and trust rules.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::text::Diagnostic;

use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};

pub(crate) type Result<T, E = TrustError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TrustError {
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("no matching key is trusted for the namespace {0}")]
    NoSuchKey(Namespace),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for TrustError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Exists(_) => ErrorKind::Conflict.no_hint(),
            Self::NoSuchKey(_) => {
                ErrorKind::NotFound.hint("`mcpdepot trust list` shows the keys that you trust")
            }
            Self::File(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
