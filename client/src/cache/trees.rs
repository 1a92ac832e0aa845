//! Unpacked connectors.
//!
//! Syncing thousands of files would take longer than the rest of a pull. Instead a tree carries a
//! stamp of the boot in which it was last known to be whole. Only a crash can lose unsynced
//! writes, and a crash means a new boot, in which the tree is hashed once before it is used.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::archive::{self, Inventory};
use serde::{Deserialize, Serialize};

use super::{Cache, LOCKS, TREES};
use crate::atomic::{self, unless_missing};
use crate::error::{Fault, Result};
use crate::tree;

const FILES: &str = "files";
const INVENTORY: &str = "inventory.json";
const STAMP: &str = "checked";

#[derive(Serialize, Deserialize)]
struct Listing {
    entries: Inventory,
}

/// What the tree of these layers is kept under: a lone layer's own digest.
pub(crate) fn tree_key(layers: &[Digest]) -> Digest {
    match layers {
        [only] => only.clone(),
        _ => {
            Digest::of(layers.iter().map(Digest::as_str).collect::<Vec<_>>().join("\n").as_bytes())
        }
    }
}

/// Where the system does not tell one boot from another, a tree is hashed every time.
fn boot() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()
}

impl Cache {
    pub(crate) fn files(&self, key: &Digest) -> PathBuf {
        self.path(TREES, key).join(FILES)
    }

    /// The lock that is shared by all who are using a tree.
    pub(crate) fn use_lock(&self, key: &Digest) -> io::Result<File> {
        atomic::lock_file(&self.path(LOCKS, key).with_extension("use"))
    }

    /// Waits to be the only one who checks or replaces a tree.
    pub(crate) fn lock_tree(&self, key: &Digest) -> io::Result<File> {
        let lock = atomic::lock_file(&self.path(LOCKS, key).with_extension("unpack"))?;
        lock.lock().map(|()| lock)
    }

    /// `None` if the tree is not there, or its inventory is damaged.
    pub(crate) fn inventory(&self, key: &Digest) -> Result<Option<Inventory>> {
        match atomic::read::<Listing>(&self.path(TREES, key).join(INVENTORY)) {
            Err(Fault::Mistake(_)) => Ok(None),
            listing => Ok(listing?.map(|listing| listing.entries)),
        }
    }

    /// Whether a tree can be used as it is.
    pub(crate) fn is_whole(&self, key: &Digest) -> Result<bool> {
        let stamp = self.path(TREES, key).join(STAMP);
        let this_boot = boot().is_some() && std::fs::read_to_string(&stamp).ok() == boot();
        let trusted = if this_boot { Some(stamp.metadata()?.modified()?) } else { None };
        Ok(self.differences(key, trusted)?.is_empty())
    }

    /// How a tree differs from what was unpacked. Files not written to since `trusted` are taken
    /// on their size and mode.
    pub(super) fn differences(
        &self,
        key: &Digest,
        trusted: Option<SystemTime>,
    ) -> Result<Vec<String>> {
        let root = unless_missing(tree::open(&self.files(key)))?;
        let (Some(root), Some(mut expected)) = (root, self.inventory(key)?) else {
            return Ok(vec!["the tree or its inventory is missing".to_owned()]);
        };
        let mut differences = Vec::new();
        let compared = tree::walk(&root, |path, found| {
            let difference = match expected.remove(path) {
                None => "was added",
                Some(item) if tree::matches(&root, path, found, &item, trusted)? => {
                    return Ok(true);
                }
                Some(_) => "has changed",
            };
            differences.push(format!("{path} {difference}"));
            Ok(false)
        });
        differences.extend(compared.err().map(|error| format!("it cannot be read: {error}")));
        differences.extend(expected.keys().map(|path| format!("{path} is missing")));
        differences.sort();

        let stamp = self.path(TREES, key).join(STAMP);
        if !differences.is_empty() {
            unless_missing(fs_err::remove_file(stamp))?;
        } else if trusted.is_none() {
            fs_err::write(stamp, boot().unwrap_or_default())?;
        }
        Ok(differences)
    }

    /// Unpacks verified blobs beside the tree's place, and renames the result in.
    pub(crate) fn unpack(&self, layers: &[Digest]) -> Result<()> {
        let work = tempfile::tempdir_in(self.tmp())?;
        let new = work.path().join("new");
        fs_err::create_dir_all(new.join(FILES))?;
        let open = |layer| fs_err::File::open(self.blob_path(layer));
        let blobs = layers.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        let entries = archive::unpack(blobs, &tree::open(&new.join(FILES))?, &self.limits);
        let listing = Listing { entries: entries.map_err(Fault::Unpack)? };
        fs_err::write(new.join(INVENTORY), atomic::encode(&listing)?)?;
        fs_err::write(new.join(STAMP), boot().unwrap_or_default())?;

        let place = self.path(TREES, &tree_key(layers));
        unless_missing(fs_err::rename(&place, work.path().join("old")))?;
        Ok(fs_err::rename(new, place)?)
    }
}
