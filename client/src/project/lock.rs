//! The lockfile `mcpdepot.lock`, which holds each connector's full reference and digest. For a
//! connector with several variants, it holds the digest of their index, which covers every
//! platform.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::{Digest, Reference};
use serde::{Deserialize, Serialize};

use super::LOCK;
use super::error::Result;
use super::manifest::{FORMAT, read_versioned};
use crate::config::EditableFile;
use crate::sys::Readers;

/// The locked references. Each has a registry and a digest.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Lock {
    /// Keyed by the connector's name.
    pub connectors: BTreeMap<String, Reference>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenLock {
    format: u32,
    #[serde(default)]
    connectors: BTreeMap<String, Pinned>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Pinned {
    reference: Reference,
    digest: Digest,
}

impl Lock {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let Some(file) = read_versioned(&folder.join(LOCK))? else { return Ok(Self::default()) };
        let mut lock = Self::default();
        for (name, Pinned { mut reference, digest }) in file
            .toml::<WrittenLock>()
            .map_err(|diagnostic| {
                diagnostic.suggest("restore the lockfile, or delete it and run `mcpdepot sync`")
            })?
            .connectors
        {
            if reference.registry.is_none() {
                return Err(file
                    .diagnostic_near(
                        reference.repository.as_str(),
                        "this reference has no registry",
                    )
                    .into());
            }
            reference.digest = Some(digest);
            lock.connectors.insert(name, reference);
        }
        Ok(lock)
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        let pinned = |(name, reference): (&String, &Reference)| {
            let mut reference = reference.clone();
            Some((name.clone(), Pinned { digest: reference.digest.take()?, reference }))
        };
        let lock = WrittenLock {
            format: FORMAT,
            connectors: self.connectors.iter().filter_map(pinned).collect(),
        };
        let text = toml::to_string(&lock).map_err(std::io::Error::other)?;
        Ok(EditableFile::read(&folder.join(LOCK))?
            .replace(&format!("# Written by mcpdepot. Commit it.\n{text}"), Readers::Default)?)
    }
}
