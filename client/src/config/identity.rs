//! What a connector's data hangs on, whichever version of it runs.

use std::fmt;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::{Digest, Reference, Repository};

use crate::sys::shell_word;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// Its origin registry and its repository.
    Published { authority: String, repository: Repository },
    /// The real path of the folder that it is run from.
    Folder(PathBuf),
}

impl Identity {
    /// `reference` has its registry spelled out.
    pub(crate) fn of(reference: &Reference) -> Self {
        let authority = reference.registry.clone().unwrap_or_default().canonical().authority();
        Self::Published { authority, repository: reference.repository.clone() }
    }

    /// How it is written in a command that we suggest.
    pub(crate) fn word(&self) -> String {
        shell_word(&self.to_string())
    }

    /// A name for a folder of its own: one that people recognize, and a hash that makes it unique.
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
