//! The local cache. It keeps three things apart: blobs, unpacked trees, and records of names.
//!
//! ```text
//! v1/lock                   shared by everything that uses the cache, and exclusive for pruning
//! v1/blobs/<digest>         manifests, configs and layers, exactly as published
//! v1/trees/<digest>/files/  a connector or its dependencies, with inventory.json beside it
//! v1/installs/<hash>        the layer that installing some dependencies here gave
//! v1/runtimes/              what each Node and Python said of itself
//! v1/names/<hash>.json      what a reference was last seen to be
//! v1/signatures/<digest>    the signatures that came with it
//! v1/locks/, v1/tmp/        locks on trees, and work that is not finished
//! ```

mod blobs;
mod error;
mod installs;
mod maintenance;
mod names;
mod signatures;
mod trees;

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::{Digest, Limits};

pub(crate) use self::error::CacheError;
use self::error::Result;
pub(crate) use self::names::NameRecord;
pub(crate) use self::trees::{IntegrityCheck, Tree};
use crate::config::{Config, Reporter};
use crate::sys::{atomic, blocking, lock_exclusive};

const LAYOUT: &str = "v1";
const BLOBS: &str = "blobs";
const TREES: &str = "trees";
const NAMES: &str = "names";
const INSTALLS: &str = "installs";
const SIGNATURES: &str = "signatures";
const LOCKS: &str = "locks";
const TMP: &str = "tmp";

/// The cache, which nobody else can prune while this is held.
#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
    /// Where the files go that a connector wrote among its own.
    rescued: PathBuf,
    limits: Limits,
    reporter: Reporter,
    _lock: Arc<File>,
}

impl Cache {
    /// Opens the user's cache beside any other users of it.
    pub(crate) async fn open(config: &Config) -> Result<Self> {
        Self::open_in(config.home.cache(), config).await
    }

    /// Opens a cache other than the user's.
    pub(crate) async fn open_in(folder: &Path, config: &Config) -> Result<Self> {
        Self::open_with(folder, config, |_, lock| lock.lock_shared()).await
    }

    /// Waits until no pull is under way, and keeps new ones out.
    async fn open_exclusive(config: &Config) -> Result<Self> {
        let lock = |reporter: &Reporter, lock: &File| match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                reporter.note("Waiting for another mcpdepot to finish with the cache.");
                lock.lock()
            }
            locked => Ok(locked?),
        };
        Self::open_with(config.home.cache(), config, lock).await
    }

    async fn open_with(
        folder: &Path,
        config: &Config,
        lock: fn(&Reporter, &File) -> io::Result<()>,
    ) -> Result<Self> {
        let (root, rescued) = (folder.join(LAYOUT), config.home.rescued());
        let (limits, reporter) = (config.settings.limits, config.reporter.clone());
        blocking(move || {
            let file = atomic::lock_file(&root.join("lock"))?;
            lock(&reporter, &file)?;
            for folder in [BLOBS, TREES, NAMES, SIGNATURES, INSTALLS, LOCKS, TMP] {
                fs_err::create_dir_all(root.join(folder))?;
            }
            // Node looks upwards for the nearest package.json, and must not find the user's own.
            if !root.join("package.json").exists() {
                atomic::write(&root.join("package.json"), b"{}")?;
            }
            Ok(Self { root, rescued, limits, reporter, _lock: Arc::new(file) })
        })
        .await
    }

    /// A folder for unfinished work, on the same disk as its destination.
    pub(crate) fn tmp(&self) -> PathBuf {
        self.root.join(TMP)
    }

    fn path(&self, folder: &str, digest: &Digest) -> PathBuf {
        self.root.join(folder).join(file_name(digest))
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<PathBuf>> {
        let entries = fs_err::read_dir(self.root.join(folder))?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        Ok(paths)
    }

    /// Waits to be the only one who does `job` to the thing named `key`.
    pub(crate) async fn lock_job(&self, key: &Digest, job: &str) -> Result<File> {
        let lock = atomic::lock_file(&self.path(LOCKS, key).with_extension(job))?;
        Ok(lock_exclusive(lock).await?)
    }

    /// Runs blocking work on the cache.
    pub(crate) async fn with<T, E>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E>
    where
        T: Send + 'static,
        E: From<io::Error> + Send + 'static,
    {
        let cache = self.clone();
        blocking(move || work(&cache)).await
    }
}

fn file_name(digest: &Digest) -> String {
    digest.as_str().replace(':', "-")
}

/// The digest that a blob, a tree or a lock is named for.
fn digest_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.replacen('-', ":", 1).parse().ok()
}
