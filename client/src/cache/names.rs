//! Records of names: what each pulled reference was last seen to be.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::{Access, Digest, Reference, Registry, Selector, artifact};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::{Cache, NAMES};
use crate::config::{ConfigFileError, state_file};
use crate::sys::atomic;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct NameRecord {
    /// In full, with a tag or a digest but not both.
    pub reference: Reference,
    pub digest: Digest,
    pub description: Option<String>,
    /// The first release did not record this. Use [`Cache::access_of`] to read it.
    pub access: Option<Access>,
    /// Of the blobs, as they were downloaded.
    pub size: u64,
    /// The connector's own tree, and then those that it takes.
    pub trees: Vec<Digest>,
    /// Every manifest and blob that pulling it took.
    pub blobs: Vec<Digest>,
}

impl NameRecord {
    /// The one spelling that a qualified reference is recorded under.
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
    /// Hashed, since tags may differ only in case and a name may be too long for a file.
    pub(super) fn record_path(&self, reference: &Reference) -> PathBuf {
        let mut name = NameRecord::name(reference);
        name.registry = name.registry.as_ref().map(Registry::canonical);
        let hash = Digest::of(name.to_string().as_bytes());
        self.root.join(NAMES).join(hash.hex()).with_extension("json")
    }

    pub(crate) fn record(&self, reference: &Reference) -> Result<Option<NameRecord>> {
        read(&self.record_path(reference))
    }

    /// The access of what `record` stands for, unless that cannot be told any more.
    pub(crate) fn access_of(&self, record: NameRecord) -> Option<Access> {
        let from_config = |digest| {
            let manifest = self.cached_manifest(digest).ok()??;
            let config = self.document(&artifact::own_config(&manifest)?.digest).ok()??;
            Some(Access::of(&Connector::from_config(&config).ok()?))
        };
        record.access.or_else(|| record.blobs.iter().find_map(from_config))
    }

    pub(crate) fn save_record(&self, record: &NameRecord) -> Result<()> {
        if self.record(&record.reference)?.as_ref() != Some(record) {
            atomic::write(&self.record_path(&record.reference), &state_file::encode(record)?)?;
        }
        Ok(())
    }

    /// Every record, in order of name.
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

/// A damaged record is as good as none: the next pull writes it again.
pub(super) fn read(path: &Path) -> Result<Option<NameRecord>> {
    match state_file::read(path) {
        Err(ConfigFileError::Diagnostic(_)) => Ok(None),
        record => Ok(record?),
    }
}
