//! The local cache. It stores three things separately: blobs, unpacked trees, and name records.
//!
//! ```text
//! v1/lock                   locked shared to use the cache, and exclusively to prune it
//! v1/blobs/<digest>         manifests, configs and layers, exactly as published
//! v1/trees/<digest>/files/  a connector or its dependencies, with inventory.json beside it
//! v1/installs/<hash>        the digest of the layer that a local install produced
//! v1/runtimes/              the path, version and ABI that each Node and Python reported
//! v1/names/<hash>.json      what a reference resolved to when it was last pulled
//! v1/signatures/<digest>    the signatures that were pulled with that digest
//! v1/packages/<digest>      the packages in a layer, for `sbom` and `audit`
//! v1/locks/, v1/tmp/        lock files, and temporary files
//! ```

mod blobs;
mod error;
mod installs;
mod locks;
mod maintenance;
mod names;
mod packages;
mod signatures;
mod temporary;
mod trees;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use mcpdepot_manifests::{Digest, Limits};

pub(crate) use self::error::CacheError;
use self::error::Result;
use self::locks::Sharing;
pub(crate) use self::names::NameRecord;
pub(crate) use self::trees::{IntegrityCheck, Tree};
use crate::config::{Config, Reporter, Settings};
use crate::sys::scratch::Scratch;
use crate::sys::{atomic, blocking, real, unless_read_only};

const LAYOUT: &str = "v1";
const BLOBS: &str = "blobs";
const TREES: &str = "trees";
const NAMES: &str = "names";
const INSTALLS: &str = "installs";
const SIGNATURES: &str = "signatures";
const PACKAGES: &str = "packages";
const LOCKS: &str = "locks";
const TMP: &str = "tmp";

/// A handle to the cache. No other process can prune the cache while this handle exists.
#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
    /// The folder that receives any files that a connector wrote into its tree, when that tree is
    /// replaced or removed.
    rescued: PathBuf,
    limits: Limits,
    reporter: Reporter,
    /// Whether this is the user's cache, and not one that is about to be thrown away.
    is_durable: bool,
    scratch: Arc<OnceLock<Scratch>>,
    /// Whether a download has filled the disk.
    is_disk_full: Arc<AtomicBool>,
    _lock: Arc<File>,
}

impl Cache {
    /// Opens the user's cache with a shared lock, so other processes can use it at the same time.
    pub(crate) async fn open(config: &Config) -> Result<Self> {
        Self::open_in(config.home.cache(), config).await
    }

    /// Opens the cache in `folder` with a shared lock. This need not be the user's cache.
    pub(crate) async fn open_in(folder: &Path, config: &Config) -> Result<Self> {
        Self::open_with(folder, config, Sharing::Shared).await
    }

    /// Opens the user's cache with an exclusive lock. This waits for running pulls to finish, and
    /// blocks new ones.
    async fn open_exclusive(config: &Config) -> Result<Self> {
        Self::open_with(config.home.cache(), config, Sharing::Exclusive).await
    }

    async fn open_with(folder: &Path, config: &Config, sharing: Sharing) -> Result<Self> {
        // Some servers start only if their own path has no link in it.
        let (root, rescued) = (real(folder).join(LAYOUT), config.home.rescued());
        let (limits, reporter) = (config.settings.limits, config.reporter.clone());
        let is_durable = folder == config.home.cache();
        let Settings { partial_download_age, partial_download_size, .. } = config.settings;
        blocking(move || {
            let file = locks::lock(atomic::lock_file(&root.join("lock"))?, sharing, &reporter)?;
            for folder in [BLOBS, TREES, NAMES, SIGNATURES, PACKAGES, INSTALLS, LOCKS, TMP] {
                unless_read_only(fs_err::create_dir_all(root.join(folder)))?;
            }
            // Node searches parent folders for the nearest package.json. This empty one stops the
            // search before it reaches a package.json of the user's.
            if !root.join("package.json").exists() {
                atomic::write(&root.join("package.json"), b"{}")?;
            }
            let (scratch, is_disk_full, _lock) = (Arc::default(), Arc::default(), Arc::new(file));
            let cache =
                Self { root, rescued, limits, reporter, is_durable, scratch, is_disk_full, _lock };
            cache.remove_leftovers(partial_download_age, partial_download_size.0);
            Ok(cache)
        })
        .await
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

/// Parses the digest in the file name of a blob, a tree or a lock.
fn digest_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.replacen('-', ":", 1).parse().ok()
}
