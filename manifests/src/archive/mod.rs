//! Layer archives: packing a folder reproducibly, and safely reading an untrusted archive.
//!
//! [`pack`], [`check`] and [`unpack`] all check every entry against the same rules, which are in
//! `rules.rs`. Windows and macOS have further rules, in `names.rs` and `links.rs`.

mod error;
mod gzip;
mod links;
mod names;
mod pack;
mod read;
mod rules;
mod unpack;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::error::{ArchiveError, Unportable, Violation};
pub use self::links::{as_stored, create_links};
pub use self::names::System;
pub use self::pack::{Entry, pack};
pub(crate) use self::read::{Admitted, check_and_visit};
pub use self::read::{check, extract, list};
pub use self::unpack::unpack;
use crate::{Digest, Limits};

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

impl Item {
    /// Returns the type of the archive entry that this item was unpacked from.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Folder => Kind::Folder,
            Self::File { size, executable, .. } => {
                Kind::File { size: *size, executable: *executable }
            }
            Self::Link { target } => Kind::Link { target: target.clone() },
        }
    }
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

/// Lists what `inventory` has inside the folder `prefix`, which is empty or ends in `/`.
pub fn entries_in(inventory: &Inventory, prefix: &str) -> Vec<Entry> {
    let entry = |(path, item): (&String, &Item)| {
        Some(Entry { path: path.strip_prefix(prefix)?.to_owned(), kind: item.kind() })
    };
    inventory.iter().filter_map(entry).collect()
}

/// Checks that `system` can unpack a tree of `entries`, which must list every folder in the tree.
pub fn check_portable<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    system: System,
    limits: &Limits,
) -> Result<(), ArchiveError> {
    let entries: BTreeMap<&str, Kind> =
        entries.into_iter().map(|Entry { path, kind }| (path.as_str(), kind.clone())).collect();
    let mut names = names::Names::new(system);
    for path in entries.keys() {
        names.admit(path).map_err(|reason| reason.in_entry(path, system))?;
    }
    if system == System::Windows {
        links::copies(&entries, limits)?;
    }
    Ok(())
}

/// Whether a file that starts with the bytes `head` is a script, or a program for Linux or macOS.
/// This takes the place of an execute bit where none was recorded.
pub fn looks_executable(head: &[u8]) -> bool {
    const MAGIC: [&[u8]; 4] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];
    MAGIC.iter().any(|start| head.starts_with(start))
}
