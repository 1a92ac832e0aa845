//! Verifying and pruning the cache, and removing connectors from it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Reference};
use serde::Serialize;

use super::error::{CacheError, Result};
use super::{
    BLOBS, Cache, LOCKS, NAMES, NameRecord, PACKAGES, SIGNATURES, TMP, TREES, digest_of, names,
};
use crate::config::{Config, Identity};
use crate::sys::tree;

#[derive(Default, Serialize)]
pub(crate) struct VerifyReport {
    pub blobs: usize,
    pub trees: usize,
    pub damaged: Vec<Damage>,
}

#[derive(Serialize)]
pub(crate) struct Damage {
    pub path: PathBuf,
    pub problems: Vec<String>,
    /// Pulling any of these references repairs the damage.
    pub references: Vec<Reference>,
}

#[derive(Default, Serialize)]
pub(crate) struct Pruned {
    pub blobs: u64,
    pub trees: u64,
    pub bytes: u64,
    /// The number of unreferenced trees that were kept because a running program is using them.
    pub in_use: u64,
}

impl Cache {
    /// Removes the content that no name record refers to. With `keep_only`, this first removes all
    /// name records, except those for these digests and those whose connector is in use.
    pub(crate) async fn prune(
        config: &Config,
        keep_only: Option<BTreeSet<Digest>>,
    ) -> Result<Pruned> {
        let prune = move |cache: &Cache| {
            for record in cache.records()?.iter().filter(|record| {
                keep_only.as_ref().is_some_and(|kept| !kept.contains(&record.digest))
            }) {
                if !record.trees.first().map_or(Ok(false), |own| cache.is_in_use(own))? {
                    fs_err::remove_file(cache.record_path(&record.reference))?;
                }
            }
            let leftovers = cache.entries(TMP)?;
            let mut pruned = cache.sweep(|_| true)?;
            cache.forget_pruned_installs()?;
            for leftover in leftovers {
                pruned.bytes += remove(&leftover)?;
            }
            for lock in cache.entries(LOCKS)? {
                if digest_of(&lock).is_none_or(|key| !cache.path(TREES, &key).exists()) {
                    remove(&lock)?;
                }
            }
            Ok(pruned)
        };
        Self::open_exclusive(config).await?.with(prune).await
    }

    /// Removes the name record for `reference`, and the content that only this record referred to.
    /// If `reference` has a digest, this removes every name for that manifest in the repository.
    pub(crate) async fn remove(
        config: &Config,
        reference: &Reference,
    ) -> Result<(Vec<Reference>, Pruned)> {
        let name = NameRecord::name(&config.qualify(reference));
        let remove = move |cache: &Cache| {
            let mut related = cache.records()?;
            related.retain(|record| Identity::of(&record.reference) == Identity::of(&name));
            let (removed, others): (Vec<_>, Vec<_>) = related.into_iter().partition(|r| {
                r.reference.selector() == name.selector() || Some(&r.digest) == name.digest.as_ref()
            });
            if removed.is_empty() {
                let others = others.iter().map(|other| other.reference.to_string()).collect();
                return Err(CacheError::NotCached { reference: Box::new(name), others });
            }
            for record in &removed {
                fs_err::remove_file(cache.record_path(&record.reference))?;
            }
            let pruned = cache.sweep(|digest| removed.iter().any(|record| record.needs(digest)))?;
            Ok((removed.into_iter().map(|record| record.reference).collect(), pruned))
        };
        Self::open_exclusive(config).await?.with(remove).await
    }
}

impl NameRecord {
    fn needs(&self, digest: &Digest) -> bool {
        self.trees.contains(digest) || self.blobs.contains(digest)
    }
}

impl Cache {
    /// Hashes everything, and makes sure that the next pull repairs what is damaged.
    pub(crate) fn verify(&self) -> Result<VerifyReport> {
        let records = self.records()?;
        let stored = |folder| {
            Ok::<_, io::Error>(self.entries(folder)?.into_iter().filter_map(|p| digest_of(&p)))
        };
        let mut blobs: Vec<Digest> =
            stored(BLOBS)?.chain(records.iter().flat_map(|r| r.blobs.clone())).collect();
        let mut trees: Vec<Digest> =
            stored(TREES)?.chain(records.iter().flat_map(|r| r.trees.clone())).collect();
        for digests in [&mut blobs, &mut trees] {
            digests.sort();
            digests.dedup();
        }

        let mut damaged = Vec::new();
        let mut report = |path, digest: Option<&Digest>, problems| {
            let affected = records.iter().filter(|record| digest.is_some_and(|d| record.needs(d)));
            let references = affected.map(|record| record.reference.clone()).collect();
            damaged.push(Damage { path, problems, references });
        };
        for digest in &blobs {
            if !self.is_blob_intact(digest, Verifier::for_digest(digest))? {
                self.remove_blob(digest)?;
                let problem = "the blob is missing or has changed".to_owned();
                report(self.blob_path(digest), Some(digest), vec![problem]);
            }
        }
        for key in &trees {
            let _lock = self.lock_tree(key)?;
            let differences = self.differences(key, None)?;
            if !differences.is_empty() {
                report(self.files(key), Some(key), differences);
            }
        }
        for path in self.record_files()? {
            if names::read(&path)?.is_none() {
                fs_err::remove_file(&path)?;
                report(
                    path,
                    None,
                    vec![format!("a record in {NAMES}/ was damaged, and has been removed")],
                );
            }
        }
        Ok(VerifyReport { blobs: blobs.len(), trees: trees.len(), damaged })
    }

    fn is_in_use(&self, key: &Digest) -> io::Result<bool> {
        Ok(self.lock_if_unused(key)?.is_none())
    }

    /// Removes the blobs and trees for which `eligible` returns true, unless a name record refers
    /// to them or a program is using them.
    fn sweep(&self, eligible: impl Fn(&Digest) -> bool) -> Result<Pruned> {
        let records = self.records()?;
        let blobs: HashSet<&Digest> = records.iter().flat_map(|record| &record.blobs).collect();
        let trees: HashSet<&Digest> = records.iter().flat_map(|record| &record.trees).collect();
        let mut pruned = Pruned::default();
        let unneeded = |path: &PathBuf| {
            digest_of(path).is_some_and(|blob| eligible(&blob) && !blobs.contains(&blob))
        };
        for folder in [SIGNATURES, PACKAGES] {
            self.entries(folder)?.into_iter().filter(unneeded).try_for_each(fs_err::remove_file)?;
        }
        for path in self.entries(BLOBS)? {
            if unneeded(&path) {
                pruned.blobs += 1;
                pruned.bytes += remove(&path)?;
            }
        }
        for path in self.entries(TREES)? {
            match digest_of(&path).filter(|key| eligible(key) && !trees.contains(key)) {
                Some(key) if self.is_in_use(&key)? => pruned.in_use += 1,
                Some(key) => {
                    // Move the tree before deleting it, so that an interruption never leaves a
                    // partly deleted tree at its usual path.
                    let trash = tempfile::tempdir_in(self.tmp()?)?.keep();
                    self.move_aside(&key, &trash)?;
                    pruned.trees += 1;
                    pruned.bytes += remove(&trash)?;
                }
                None => {}
            }
        }
        Ok(pruned)
    }
}

/// Removes a file or a folder, and returns the number of bytes that it contained.
fn remove(path: &Path) -> io::Result<u64> {
    let metadata = fs_err::symlink_metadata(path)?;
    if !metadata.is_dir() {
        return fs_err::remove_file(path).map(|()| metadata.len());
    }
    let mut bytes = 0;
    tree::walk(&tree::open(path)?, |_, found| {
        bytes += if found.is_file() { found.len() } else { 0 };
        Ok(true)
    })?;
    fs_err::remove_dir_all(path).map(|()| bytes)
}
