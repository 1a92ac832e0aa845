//! The lockfile `mcpdepot.lock`, which holds each connector's full reference and digest. For a
//! connector with several variants, it holds the digest of their index, which covers every
//! platform.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::text::TextFile;
use mcpdepot_manifests::{Digest, Reference};
use serde::{Deserialize, Serialize};

use super::LOCK;
use super::error::Result;
use super::manifest::{FORMAT, read_versioned};
use crate::config::EditableFile;
use crate::runtime::Language;
use crate::sys::Readers;

/// The locked references. Each has a registry and a digest.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Lock {
    /// Keyed by the connector's name.
    pub connectors: BTreeMap<String, Reference>,
    pub runtimes: BTreeMap<Language, Reference>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLock {
    format: u32,
    #[serde(default)]
    connectors: BTreeMap<String, Pinned>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    runtimes: BTreeMap<Language, Pinned>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pinned {
    reference: Reference,
    digest: Digest,
}

/// Adds each entry's digest to its reference, which must have a registry.
fn references<K: Ord>(
    pinned: BTreeMap<K, Pinned>,
    file: &TextFile,
) -> Result<BTreeMap<K, Reference>> {
    let full = |(key, Pinned { mut reference, digest })| {
        if reference.registry.is_none() {
            return Err(file
                .diagnostic_near(reference.repository.as_str(), "this reference has no registry")
                .into());
        }
        reference.digest = Some(digest);
        Ok((key, reference))
    };
    pinned.into_iter().map(full).collect()
}

fn pinned<K: Ord + Clone>(references: &BTreeMap<K, Reference>) -> BTreeMap<K, Pinned> {
    let split = |(key, mut reference): (K, Reference)| {
        Some((key, Pinned { digest: reference.digest.take()?, reference }))
    };
    references.clone().into_iter().filter_map(split).collect()
}

impl Lock {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let Some(file) = read_versioned(&folder.join(LOCK))? else { return Ok(Self::default()) };
        let WrittenLock { connectors, runtimes, .. } = file.toml().map_err(|diagnostic| {
            diagnostic.suggest("restore the lockfile, or delete it and run `mcpdepot sync`")
        })?;
        let is_other = |(language, pin): &(&Language, &Pinned)| {
            Language::in_repository(&pin.reference.repository) != Some(**language)
        };
        if let Some((language, pin)) = runtimes.iter().find(is_other) {
            let wrong = format!("this is not the repository of the runtime {}", language.name());
            return Err(file.diagnostic_near(pin.reference.repository.as_str(), wrong).into());
        }
        Ok(Self {
            connectors: references(connectors, &file)?,
            runtimes: references(runtimes, &file)?,
        })
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let lock = WrittenLock {
            format: FORMAT,
            connectors: pinned(&self.connectors),
            runtimes: pinned(&self.runtimes),
        };
        let text = toml::to_string(&lock).map_err(std::io::Error::other)?;
        Ok(EditableFile::read(&folder.join(LOCK))?
            .replace(&format!("# Written by mcpdepot. Commit it.\n{text}"), Readers::Default)?)
    }
}
