//! Records of names: what each pulled reference was last seen to be.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::{Digest, Reference, Registry, Selector};
use serde::{Deserialize, Serialize};

use super::{Cache, NAMES};
use crate::atomic;
use crate::error::{Fault, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// In full, with a tag or a digest but not both.
    pub reference: Reference,
    pub digest: Digest,
    pub description: Option<String>,
    /// What it may reach if it is confined, and where its credentials go if it is remote.
    pub grants: Option<Vec<String>>,
    pub origin: Option<String>,
    /// Of the blobs, as they were downloaded.
    pub size: u64,
    /// The connector's own tree, and then those that it takes.
    pub trees: Vec<Digest>,
    /// Every manifest and blob that pulling it took.
    pub blobs: Vec<Digest>,
}

impl Record {
    /// How it reaches further than `old` did.
    pub(crate) fn widens(&self, old: &Self) -> Option<String> {
        match (&old.grants, &self.grants) {
            _ if old.origin != self.origin => Some(match &self.origin {
                Some(origin) => format!("now sends its variables to {origin}"),
                None => "now runs on this machine".to_owned(),
            }),
            (Some(_), None) => Some("no longer runs confined".to_owned()),
            (Some(old), Some(new)) => {
                let more: Vec<&str> =
                    new.iter().filter(|grant| !old.contains(grant)).map(String::as_str).collect();
                (!more.is_empty()).then(|| format!("is now also granted: {}", more.join(", ")))
            }
            (None, _) => None,
        }
    }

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
        let mut name = Record::name(reference);
        name.registry = name.registry.as_ref().map(Registry::canonical);
        let hash = Digest::of(name.to_string().as_bytes());
        self.root.join(NAMES).join(hash.hex()).with_extension("json")
    }

    pub(crate) fn record(&self, reference: &Reference) -> Result<Option<Record>> {
        read(&self.record_path(reference))
    }

    pub(crate) fn save_record(&self, record: &Record) -> Result<()> {
        if self.record(&record.reference)?.as_ref() != Some(record) {
            atomic::write(&self.record_path(&record.reference), &atomic::encode(record)?)?;
        }
        Ok(())
    }

    /// Every record, in order of name.
    pub(crate) fn records(&self) -> Result<Vec<Record>> {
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
pub(super) fn read(path: &Path) -> Result<Option<Record>> {
    match atomic::read(path) {
        Err(Fault::Mistake(_)) => Ok(None),
        record => record,
    }
}
