//! Errors from auditing and reviewing connectors.

use std::io;

use mcpdepot_manifests::text::Diagnostic;

use crate::cache::CacheError;
use crate::config::{Explain, Explanation};
use crate::pull::PullError;
use crate::trust::TrustError;

pub(crate) type Result<T, E = AuditError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AuditError {
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for AuditError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Pull(error) => error.explain(),
            Self::Cache(error) => error.explain(),
            Self::Trust(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
