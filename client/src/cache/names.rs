//! Name records, which store what each reference resolved to when it was last pulled.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::{Access, Digest, Reference, Registry, Selector, artifact};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::{Cache, NAMES};
use crate::config::{ConfigFileError, state_file};
use crate::sys::{atomic, unless_read_only};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NameRecord {
    /// The fully qualified reference, with a tag or a digest but not both.
    pub reference: Reference,
    pub digest: Digest,
    pub description: Option<String>,
    /// This is missing from records that the first release wrote. Use [`Cache::access_of`] to read
    /// it.
    pub access: Option<Access>,
    /// The total size of the blobs, as they were downloaded.
    pub size: u64,
    /// The key of the connector's own tree, followed by the keys of the other trees that it needs.
    pub trees: Vec<Digest>,
    /// Every manifest and blob that the pull needed.
    pub blobs: Vec<Digest>,
}

impl NameRecord {
    /// Normalizes a qualified reference to the form in which it is recorded, with either a tag or a
    /// digest.
    pub(crate) fn name(reference: &Reference) -> Reference {
        let mut name = reference.clone();
        (name.tag, name.digest) = match reference.selector() {
            Selector::Tag(tag) => (Some(tag), None),
            Selector::Digest(digest) => (None, Some(digest)),
        };
        name
    }
}

impl Cache {
    /// Returns the path of a reference's record. The file name is a hash, because tags may differ
    /// only in case, and a reference may be too long for a file name.
    pub(super) fn record_path(&self, reference: &Reference) -> PathBuf {
        let mut name = NameRecord::name(reference);
        name.registry = name.registry.as_ref().map(Registry::canonical);
        let hash = Digest::of(name.to_string().as_bytes());
        self.root.join(NAMES).join(hash.hex()).with_extension("json")
    }

    pub(crate) fn record(&self, reference: &Reference) -> Result<Option<NameRecord>> {
        read(&self.record_path(reference))
    }

    /// Returns the access of the connector in `record`. If the record does not have it, this reads
    /// the cached config, and returns `None` if that fails too.
    pub(crate) fn access_of(&self, record: NameRecord) -> Option<Access> {
        let from_config = |digest| {
            let manifest = self.cached_manifest(digest).ok()??;
            let config = self.document(&artifact::own_config(&manifest)?.digest).ok()??;
            Some(Access::of(&Connector::from_config(&config).ok()?))
        };
        record.access.or_else(|| record.blobs.iter().find_map(from_config))
    }

    pub(crate) fn save_record(&self, record: &NameRecord) -> Result<()> {
        let save =
            || atomic::write(&self.record_path(&record.reference), &state_file::encode(record)?);
        Ok(match self.record(&record.reference)? {
            Some(known) if known == *record => Ok(()),
            // If a name has not moved to other content, a start can do without its new record.
            Some(known) if known.digest != record.digest => save(),
            _ => unless_read_only(save()),
        }?)
    }

    /// Returns every record, sorted by reference.
    pub(crate) fn records(&self) -> Result<Vec<NameRecord>> {
        let mut records = Vec::new();
        for path in self.record_files()? {
            records.extend(read(&path)?);
        }
        records.sort_by(|a, b| a.reference.cmp(&b.reference));
        Ok(records)
    }

    pub(super) fn record_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = self.entries(NAMES)?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        Ok(files)
    }
}

/// Reads a name record. A damaged record is treated as missing, and the next pull writes it again.
pub(super) fn read(path: &Path) -> Result<Option<NameRecord>> {
    match state_file::read(path) {
        Err(ConfigFileError::Diagnostic(_)) => Ok(None),
        record => Ok(record?),
    }
}
