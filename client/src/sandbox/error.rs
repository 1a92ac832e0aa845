//! Errors from checking and saving grants.

use super::paths::Refused;
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};

pub(crate) type Result<T, E = SandboxError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error(transparent)]
    File(#[from] ConfigFileError),
}

impl Explain for SandboxError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Refused(error) => error.explain(),
            Self::File(error) => error.explain(),
        }
    }
}

impl Explain for Refused {
    fn explain(&self) -> Explanation {
        let hint = "grant only the subfolders that the connector needs, \
                    because the kernel cannot exclude part of a granted folder";
        ErrorKind::InvalidInput
            .optional_hint(matches!(self, Self::OverlapsPrivate { .. }).then_some(hint))
    }
}
