//! The local cache. It keeps three things apart: blobs, unpacked trees, and records of names.
//!
//! ```text
//! v1/lock                   shared by everything that uses the cache, and exclusive for pruning
//! v1/blobs/<digest>         manifests, configs and layers, exactly as published
//! v1/trees/<digest>/files/  an unpacked connector, with inventory.json beside it
//! v1/names/<hash>.json      what a reference was last seen to be
//! v1/locks/, v1/tmp/        locks on trees, and work that is not finished
//! ```

mod blobs;
mod names;
mod trees;
mod upkeep;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::{Digest, Limits};

pub(crate) use self::names::Record;
pub(crate) use self::trees::tree_key;
use crate::error::Result;
use crate::{Client, atomic, blocking};

const LAYOUT: &str = "v1";
const BLOBS: &str = "blobs";
const TREES: &str = "trees";
const NAMES: &str = "names";
const LOCKS: &str = "locks";
const TMP: &str = "tmp";

/// The cache, which nobody else can prune while this is held.
#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
    limits: Limits,
    _lock: Arc<File>,
}

impl Client {
    /// Opens the cache beside any other users of it.
    pub(crate) async fn cache(&self) -> Result<Cache> {
        self.open_cache(File::lock_shared).await
    }

    /// Waits until no pull is under way, and keeps new ones out.
    async fn cache_alone(&self) -> Result<Cache> {
        self.open_cache(File::lock).await
    }

    async fn open_cache(&self, lock: fn(&File) -> io::Result<()>) -> Result<Cache> {
        let (root, limits) = (self.home.cache().join(LAYOUT), self.settings.limits);
        blocking(move || {
            let file = atomic::lock_file(&root.join("lock"))?;
            lock(&file)?;
            for folder in [BLOBS, TREES, NAMES, LOCKS, TMP] {
                fs_err::create_dir_all(root.join(folder))?;
            }
            Ok(Cache { root, limits, _lock: Arc::new(file) })
        })
        .await
    }
}

impl Cache {
    /// A folder for unfinished work, on the same disk as its destination.
    pub(crate) fn tmp(&self) -> PathBuf {
        self.root.join(TMP)
    }

    fn path(&self, folder: &str, digest: &Digest) -> PathBuf {
        self.root.join(folder).join(digest.as_str().replace(':', "-"))
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<PathBuf>> {
        let entries = fs_err::read_dir(self.root.join(folder))?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        Ok(paths)
    }

    /// Runs blocking work on the cache.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cache = self.clone();
        blocking(move || work(&cache)).await
    }
}

/// The digest that a blob, a tree or a lock is named for.
fn digest_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.replacen('-', ":", 1).parse().ok()
}
