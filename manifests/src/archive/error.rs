//! The ways in which an archive can be wrong.

use std::io;

use super::System;
use crate::Exceeded;

/// An archive could not be packed, checked or unpacked.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// An entry breaks a rule.
    #[error("the entry {entry:?} {violation}")]
    #[allow(missing_docs)]
    Refused { entry: String, violation: Violation },
    /// The archive is valid, but one operating system cannot store one of its entries.
    #[error("the entry {entry:?} cannot be unpacked on {system}: {reason}")]
    #[allow(missing_docs)]
    Unportable { entry: String, system: System, reason: Unportable },
    /// The bytes are not a complete, valid tar.gz.
    #[error("the layer is not a readable tar.gz archive: {0}")]
    Malformed(io::Error),
    /// A file system operation failed. The archive itself is not at fault.
    #[error("cannot {action} {entry:?}")]
    #[allow(missing_docs)]
    Io { action: &'static str, entry: String, source: io::Error },
}

/// The rule that an entry breaks.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Violation {
    #[error("has an absolute path")]
    Absolute,
    #[error("has `..` in its path")]
    ParentPart,
    #[error("has a name or link target that is empty, is not UTF-8 or holds a NUL")]
    BadName,
    #[error("has a path component longer than 255 bytes, which file systems cannot store")]
    PartTooLong,
    #[error("appears twice")]
    Duplicate,
    #[error("would be written through the link {0:?}")]
    ThroughLink(String),
    #[error("is inside {0:?}, which is a file and not a folder")]
    BeneathFile(String),
    #[error("is a link that leads outside the connector's folder")]
    LinkOutside,
    #[error("is a link that uses `..` after something that is not a folder of the connector")]
    LinkUndecidable,
    #[error("is a link that leads to itself, or through more than 40 others")]
    LinkLoop,
    #[error("is a hard link to {0:?}, which is not an earlier file of the archive")]
    HardLink(String),
    #[error("is {0}, and only files, folders and links are allowed")]
    Special(&'static str),
    #[error("goes {0}")]
    TooLarge(#[from] Exceeded),
}

impl Violation {
    /// Creates the error that says `entry` broke this rule.
    pub fn in_entry(self, entry: &str) -> ArchiveError {
        ArchiveError::Refused { entry: shortened(entry), violation: self }
    }
}

/// The reason why Windows or macOS cannot store an entry.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unportable {
    #[error("a name cannot contain {0:?}")]
    Character(char),
    #[error("a name cannot end in a dot or a space")]
    TrailingDotOrSpace,
    #[error("{0:?} is the name of a device")]
    Device(String),
    #[error("{0:?} could be the short name of another file")]
    ShortName(String),
    #[error("{0:?} and {1:?} differ only in case or Unicode form")]
    Collision(String, String),
    #[error(
        "links are copied there, and this one leads to a folder that contains it, or is too large"
    )]
    LinkCopy,
}

impl Unportable {
    pub(super) fn in_entry(self, entry: &str, system: System) -> ArchiveError {
        ArchiveError::Unportable { entry: shortened(entry), system, reason: self }
    }
}

/// Truncates a name that is longer than 512 bytes.
fn shortened(entry: &str) -> String {
    let shown = &entry[..entry.floor_char_boundary(512)];
    format!("{shown}{}", if shown.len() < entry.len() { "…" } else { "" })
}

/// Returns a function for `map_err` that wraps an I/O error with the `action` and `entry` that
/// failed.
pub(super) fn failed<'a>(
    action: &'static str,
    entry: &'a str,
) -> impl Fn(io::Error) -> ArchiveError + Copy + 'a {
    move |source| ArchiveError::Io { action, entry: entry.to_owned(), source }
}
