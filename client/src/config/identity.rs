//! A connector's identity, which is the same for all its versions. Its data is stored under it.

use std::fmt;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::{Digest, Reference, Repository};

use crate::sys::shell_word;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// A published connector, identified by its origin registry and its repository.
    Published { authority: String, repository: Repository },
    /// A connector that is run from a local folder, identified by that folder's canonical path.
    Folder(PathBuf),
}

impl Identity {
    /// Returns the identity of a published connector. `reference` must include its registry.
    pub(crate) fn of(reference: &Reference) -> Self {
        let authority = reference.registry.clone().unwrap_or_default().canonical().authority();
        Self::Published { authority, repository: reference.repository.clone() }
    }

    /// Returns the identity quoted as one shell word, for a command that we suggest to the user.
    pub(crate) fn word(&self) -> String {
        shell_word(&self.to_string())
    }

    /// Returns a folder name for this connector: its readable name, followed by a hash that makes
    /// the name unique.
    pub(crate) fn folder_name(&self) -> String {
        let full_name = self.to_string();
        let name = Path::new(&full_name).file_name().unwrap_or_default().to_string_lossy();
        let hash = Digest::of(full_name.as_bytes());
        format!("{}-{}", &name[..name.floor_char_boundary(64)], &hash.hex()[..32])
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Published { authority, repository } => write!(f, "{authority}/{repository}"),
            Self::Folder(path) => path.display().fmt(f),
        }
    }
}
