//! Errors from importing an editor's entries.

use std::io;

use mcpdepot_manifests::{NameError, ReferenceError, Repository};

use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};
use crate::oci::OciError;
use crate::project::ProjectError;
use crate::publish::PublishError;
use crate::pull::PullError;
use crate::vault::VaultError;

pub(crate) type Result<T, E = ImportError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ImportError {
    #[error("{0} and the names after it are all taken")]
    NoRoom(Repository),
    #[error(
        "the project already has a connector {0}, with other settings or keys; rename the entry"
    )]
    NameTaken(String),
    #[error("{reference} does not start with the entry's settings: {problems}")]
    DoesNotStart { reference: String, problems: String, output: String },
    #[error("a newer release of mcpdepot has imported an entry, so use that to undo it")]
    Newer,
    #[error(transparent)]
    Reference(#[from] ReferenceError),
    #[error(transparent)]
    Name(#[from] NameError),
    #[error(transparent)]
    Project(#[from] ProjectError),
    #[error(transparent)]
    Publish(#[from] PublishError),
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for ImportError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NoRoom(_) | Self::NameTaken(_) => ErrorKind::Conflict.no_hint(),
            Self::DoesNotStart { output, .. } => ErrorKind::Connector
                .hint("if it needs an install script or another program, `mcpdepot publish` says which flags to add")
                .with_output(output),
            Self::Newer => ErrorKind::Unsupported.no_hint(),
            Self::Reference(_) | Self::Name(_) => ErrorKind::InvalidInput.no_hint(),
            Self::Project(error) => error.explain(),
            Self::Publish(error) => error.explain(),
            Self::Pull(error) => error.explain(),
            Self::Oci(error) => error.explain(),
            Self::Vault(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
