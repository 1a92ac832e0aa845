//! `pull --into`: keeps a plain copy of a connector up to date in a folder that may also contain
//! the user's files.
//!
//! A record file in the folder lists the paths that mcpdepot wrote. No other path is changed or
//! removed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::{Dir, Metadata};
use mcpdepot_manifests::archive::{Inventory, Item};
use serde::{Deserialize, Serialize};

use super::Pulled;
use super::error::{PullError, Result};
use crate::cache::Cache;
use crate::config::state_file;
use crate::sys::{self, FOLDER_LOCK, tree, unless_missing};

/// The name of the record file. A file with this name is never published, and never copied out of a
/// connector.
pub(crate) const RECORD: &str = ".mcpdepot-files.json";
/// Where a file is written before it is renamed into place.
const SCRATCH: &str = ".mcpdepot-files.tmp";

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct CopiedPaths {
    paths: BTreeSet<String>,
}

/// Copies a pulled connector into `folder`, and returns whether anything changed.
///
/// The files of the previously copied version are removed. All other files are left alone.
pub(crate) async fn copy_into(cache: &Cache, pulled: &Pulled, folder: &Path) -> Result<bool> {
    let (keys, from, to) = (pulled.trees.clone(), pulled.path.clone(), folder.to_owned());
    let copy = move |cache: &Cache| {
        // Lock the dependencies first, because a pull takes these locks in that order.
        let _locks =
            keys.iter().rev().map(|key| cache.lock_tree(key)).collect::<io::Result<Vec<_>>>()?;
        update(&from, cache.as_stored(cache.merged_inventory(&keys)?)?, &to)
    };
    cache.with(copy).await
}

fn update(from: &Path, mut wanted: Inventory, to: &Path) -> Result<bool> {
    fs_err::create_dir_all(to)?;
    let lock = sys::folder_lock(to)?;
    lock.lock()?;
    let target = tree::open(to)?;
    wanted
        .retain(|path, _| !matches!(path.split('/').next(), Some(RECORD | SCRATCH | FOLDER_LOCK)));
    let before: CopiedPaths = match unless_missing(target.read(RECORD)).map_err(tree::at(to))? {
        Some(bytes) => state_file::decode(&to.join(RECORD), &bytes)?,
        None => CopiedPaths::default(),
    };

    let plan = Plan::make(&target, to, &wanted, &before.paths)?;
    let after = CopiedPaths { paths: plan.ours };
    if plan.remove.is_empty() && plan.write.is_empty() && after == before {
        return Ok(false);
    }
    // During the update the record lists the paths of both versions, so that if this process is
    // killed, the next update can finish the job.
    save(&target, &CopiedPaths { paths: &before.paths | &after.paths }).map_err(tree::at(to))?;
    for (path, is_folder) in plan.remove.iter().rev() {
        let removed = if *is_folder { target.remove_dir(path) } else { target.remove_file(path) };
        removed.map_err(tree::at(&to.join(path)))?;
    }
    for path in plan.write {
        write(from, &target, path, &wanted[path]).map_err(tree::at(&to.join(path)))?;
    }
    save(&target, &after).map_err(tree::at(to))?;
    Ok(true)
}

/// The changes that an update will make, computed before any file is touched.
struct Plan<'a> {
    /// The paths to remove, parents first. The flag is true for a folder.
    remove: Vec<(String, bool)>,
    write: Vec<&'a String>,
    /// The paths that the record will list after the update.
    ours: BTreeSet<String>,
}

impl<'a> Plan<'a> {
    fn make(
        target: &Dir,
        to: &Path,
        wanted: &'a Inventory,
        ours: &BTreeSet<String>,
    ) -> Result<Self> {
        let mut found: BTreeMap<String, Metadata> = BTreeMap::new();
        let walked = tree::walk(target, |path, metadata| {
            found.insert(path.to_owned(), metadata.clone());
            Ok(ours.contains(path) || wanted.contains_key(path))
        });
        walked.map_err(tree::at(to))?;
        // A folder that mcpdepot created must stay if it contains someone else's file.
        let foreign = found.keys().filter(|path| !ours.contains(*path));
        let occupied: BTreeSet<&str> =
            foreign.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect();

        let mut plan = Self { remove: Vec::new(), write: Vec::new(), ours: BTreeSet::new() };
        let mut up_to_date = BTreeSet::new();
        for (path, metadata) in &found {
            let is_ours = ours.contains(path);
            let removable = is_ours && !occupied.contains(path.as_str());
            match wanted.get(path) {
                Some(item) if tree::matches(target, path, metadata, item, None)? => {
                    up_to_date.insert(path);
                    plan.ours.extend(is_ours.then(|| path.clone()));
                }
                // Do not remove the file first. A rename replaces it, so it is never missing.
                Some(Item::File { .. }) if is_ours && !metadata.is_dir() => {}
                _ if removable => plan.remove.push((path.clone(), metadata.is_dir())),
                Some(_) => return Err(PullError::InTheWay(to.join(path))),
                None => plan.ours.extend(is_ours.then(|| path.clone())),
            }
        }
        plan.write = wanted.keys().filter(|path| !up_to_date.contains(path)).collect();
        plan.ours.extend(plan.write.iter().map(|path| (*path).clone()));
        Ok(plan)
    }
}

fn write(source: &Path, target: &Dir, path: &str, item: &Item) -> io::Result<()> {
    match item {
        Item::Folder => target.create_dir(path),
        Item::Link { target: leads_to } => sys::symlink_in(target, leads_to, path),
        Item::File { executable, .. } => {
            io::copy(
                &mut std::fs::File::open(source.join(path))?,
                &mut scratch(target, *executable)?,
            )?;
            sys::retry_while_busy(|| target.rename(SCRATCH, target, path))
        }
    }
}

fn save(target: &Dir, record: &CopiedPaths) -> io::Result<()> {
    let mut file = scratch(target, false)?;
    file.write_all(&state_file::encode(record)?)?;
    file.sync_all()?;
    drop(file);
    sys::retry_while_busy(|| target.rename(SCRATCH, target, RECORD))
}

fn scratch(target: &Dir, executable: bool) -> io::Result<std::fs::File> {
    unless_missing(target.remove_file(SCRATCH))?;
    sys::create_in(target, SCRATCH, if executable { 0o755 } else { 0o644 })
}
