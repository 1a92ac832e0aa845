//! Limits on the size of an artifact. The client and the server both read them from the `[limits]`
//! table of their settings.

use std::fmt;

use bytesize::ByteSize;
use serde::Deserialize;

/// The value of every [`Limit`].
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    document_size: ByteSize,
    blob_size: ByteSize,
    unpacked_size: ByteSize,
    entries: u64,
    path_length: ByteSize,
    header_size: ByteSize,
    names_size: ByteSize,
    index_depth: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            document_size: ByteSize::mib(4),
            blob_size: ByteSize::gib(4),
            unpacked_size: ByteSize::gib(4),
            entries: 500_000,
            path_length: ByteSize::b(4096),
            header_size: ByteSize::mib(1),
            names_size: ByteSize::mib(128),
            index_depth: 8,
        }
    }
}

impl Limits {
    /// Returns these limits, lowered so that a layer may have at most this many entries, and this
    /// many bytes in its files and in its paths.
    pub fn lowered_to(self, entries: u64, unpacked_size: u64, names_size: u64) -> Self {
        Self {
            entries: self.entries.min(entries),
            unpacked_size: self.unpacked_size.min(ByteSize(unpacked_size)),
            names_size: self.names_size.min(ByteSize(names_size)),
            ..self
        }
    }

    /// Returns what is left of these limits once that much has been used.
    pub(crate) fn minus(self, entries: u64, unpacked_size: u64, names_size: u64) -> Self {
        self.lowered_to(
            self.entries.saturating_sub(entries),
            self.unpacked_size.as_u64().saturating_sub(unpacked_size),
            self.names_size.as_u64().saturating_sub(names_size),
        )
    }

    /// The maximum size of a manifest, a config or a description file.
    pub fn document_size(&self) -> Limit {
        Limit::bytes("document_size", self.document_size)
    }

    /// The maximum size of a blob.
    pub fn blob_size(&self) -> Limit {
        Limit::bytes("blob_size", self.blob_size)
    }

    /// The maximum total size of the files in a layer.
    pub fn unpacked_size(&self) -> Limit {
        Limit::bytes("unpacked_size", self.unpacked_size)
    }

    /// The maximum number of files, folders and links in a layer.
    pub fn entries(&self) -> Limit {
        Limit { setting: "entries", max: self.entries, unit: Some("entries") }
    }

    /// The maximum length in bytes of a path or a link target.
    pub fn path_length(&self) -> Limit {
        Limit::bytes("path_length", self.path_length)
    }

    /// The maximum size of the extended tar headers of one entry.
    pub fn header_size(&self) -> Limit {
        Limit::bytes("header_size", self.header_size)
    }

    /// The maximum total size of the paths and link targets in a layer, which are held in memory.
    pub fn names_size(&self) -> Limit {
        Limit::bytes("names_size", self.names_size)
    }

    /// The maximum nesting depth of indexes.
    pub fn index_depth(&self) -> Limit {
        Limit { setting: "index_depth", max: self.index_depth, unit: Some("nested indexes") }
    }
}

/// One limit, with the name of its setting for use in error messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    setting: &'static str,
    max: u64,
    unit: Option<&'static str>,
}

impl Limit {
    fn bytes(setting: &'static str, max: ByteSize) -> Self {
        Self { setting, max: max.as_u64(), unit: None }
    }

    /// The largest amount allowed.
    pub fn max(self) -> u64 {
        self.max
    }

    /// Fails if `amount` exceeds the limit.
    pub fn check(self, amount: u64) -> Result<(), Exceeded> {
        if amount <= self.max { Ok(()) } else { Err(Exceeded(self)) }
    }
}

/// Something was larger than a [`Limit`] allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Exceeded(pub Limit);

impl fmt::Display for Exceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Limit { setting, max, unit } = self.0;
        let max = unit.map_or_else(|| ByteSize(max).to_string(), |unit| format!("{max} {unit}"));
        write!(f, "past the limit of {max} (the setting `limits.{setting}` raises it)")
    }
}
