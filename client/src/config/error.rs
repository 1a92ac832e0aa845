//! Errors from finding, reading and writing the user's settings and state files.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::text::Diagnostic;

use super::explain::{ErrorKind, Explain, Explanation, UPGRADE};

pub(crate) type Result<T, E = ConfigFileError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigFileError {
    #[error("{} was written by a newer mcpdepot", .0.display())]
    Newer(PathBuf),
    #[error("cannot find your home folder")]
    NoHome,
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for ConfigFileError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Newer(_) => ErrorKind::Unsupported.hint(UPGRADE),
            Self::NoHome => ErrorKind::Io.hint("set MCPDEPOT_HOME"),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
