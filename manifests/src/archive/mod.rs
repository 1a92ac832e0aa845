//! Layer archives: packing a folder reproducibly, and safely reading an untrusted archive.
//!
//! [`pack`], [`check`] and [`unpack`] all check every entry against the same rules, which are in
//! `rules.rs`.

mod error;
mod gzip;
mod pack;
mod read;
mod rules;
mod unpack;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::error::{ArchiveError, Violation};
pub use self::pack::{Entry, pack};
pub use self::read::{check, extract};
pub use self::unpack::unpack;
use crate::Digest;

/// Everything in an unpacked tree, keyed by path. A folder sorts before its contents.
pub type Inventory = BTreeMap<String, Item>;

/// A file, folder or symbolic link in an unpacked tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Item {
    Folder,
    File { size: u64, executable: bool, digest: Digest },
    Link { target: String },
}

/// The type of an archive entry. Owners, timestamps and mode bits other than "executable" are never
/// kept.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Folder,
    File { size: u64, executable: bool },
    Link { target: String },
}

impl Kind {
    /// A regular file with the Unix permission bits `mode`.
    pub fn file(size: u64, mode: u32) -> Self {
        Self::File { size, executable: mode & 0o111 != 0 }
    }
}
