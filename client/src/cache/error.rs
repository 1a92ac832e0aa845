//! Errors from the local cache.

use std::io;

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::oci::ManifestError;

use crate::config::{
    ConfigFileError, ErrorKind, Explain, Explanation, explain_packing, explain_unpacking,
};

pub(crate) type Result<T, E = CacheError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CacheError {
    #[error("{reference} is not in the cache")]
    NotCached { reference: Box<Reference>, others: Vec<String> },
    #[error(
        "a deps layer must hold only node_modules or .pydeps, \
         and the code layers must not contain the same folder"
    )]
    BadDeps,
    #[error(transparent)]
    Pack(ArchiveError),
    #[error(transparent)]
    Unpack(ArchiveError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for CacheError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NotCached { others, .. } if others.is_empty() => {
                ErrorKind::NotFound.hint("run `mcpdepot list` to see what is in the cache")
            }
            Self::NotCached { others, .. } => {
                ErrorKind::NotFound.hint(format!("the cache has {}", others.join(", ")))
            }
            Self::BadDeps => ErrorKind::Integrity.no_hint(),
            Self::Pack(error) => explain_packing(error),
            Self::Unpack(error) => explain_unpacking(error),
            Self::Manifest(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
