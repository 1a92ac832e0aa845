//! Errors from resolving, fetching and unpacking a connector.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::connector::ConfigError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Digest, Reference};

use crate::cache::CacheError;
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation, REPLACE_REVOKED};
use crate::install::InstallError;
use crate::oci::{FromRegistry, OciError, RegistryError};
use crate::trust::{RuleViolation, TrustError, Unsigned};

pub(crate) type Result<T, E = PullError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PullError {
    #[error("{0} is not in the cache or is incomplete, and mcpdepot is in offline mode")]
    NotCached(Box<Reference>),
    #[error("{0} is not a connector: it has no layer of type application/vnd.*.mcp")]
    NotConnector(Digest),
    #[error("there is no variant for {wanted}; the available variants are: {offered}")]
    NoVariant { wanted: String, offered: String },
    #[error(
        "{} is in the way: the connector needs that path, but it holds something that mcpdepot \
         did not put there",
        .0.display()
    )]
    InTheWay(PathBuf),
    #[error("cannot use the runtime {reference}")]
    Runtime { reference: String, source: Box<Self> },
    #[error("the connector needs {0}")]
    Unfit(String),
    #[error("{0}")]
    Revoked(String),
    #[error(transparent)]
    Untrusted(#[from] Box<RuleViolation>),
    #[error(transparent)]
    Unsigned(#[from] Unsigned),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for PullError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NotCached(_) => ErrorKind::Offline.hint("pull the connector once while online"),
            Self::NotConnector(_) => ErrorKind::Unsupported.no_hint(),
            Self::NoVariant { .. } => ErrorKind::NotFound.no_hint(),
            Self::InTheWay(_) => ErrorKind::Conflict
                .hint("move it away, or choose another folder; nothing was changed"),
            Self::Runtime { source, .. } if matches!(**source, Self::Untrusted(_)) => ErrorKind::Untrusted.hint(
                "a connector that must be signed needs a runtime that is signed too, or pinned with \
                 `mcpdepot runtime pin`",
            ),
            Self::Runtime { source, .. } => source.explain(),
            Self::Unfit(_) => ErrorKind::MissingProgram
                .hint("pin a version that fits with `mcpdepot runtime pin`, or remove the pin"),
            Self::Revoked(_) => ErrorKind::Revoked.hint(REPLACE_REVOKED),
            Self::Untrusted(violation) => violation.cause.explain(),
            Self::Unsigned(error) => error.explain(),
            Self::Oci(error) => error.explain(),
            Self::Cache(error) => error.explain(),
            Self::Install(error) => error.explain(),
            Self::Trust(error) => error.explain(),
            Self::Verify(error) => error.explain(),
            Self::TooLarge(error) => error.explain(),
            Self::Config(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}

impl FromRegistry for PullError {
    fn registry_error(&self) -> Option<&RegistryError> {
        if let Self::Oci(error) = self { error.registry_error() } else { None }
    }
}

impl PullError {
    /// Whether another mirror cannot help, because the cause is on this machine or is a revocation.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Install(_) | Self::Trust(_) | Self::File(_))
            || matches!(self.explain().kind, ErrorKind::Io | ErrorKind::Revoked)
    }
}
