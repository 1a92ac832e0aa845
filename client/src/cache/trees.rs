//! Trees, which are the unpacked files of a connector or of its dependencies.
//!
//! A tree is not synced to disk, because syncing thousands of files would take longer than the rest
//! of a pull. Instead, a stamp file holds the ID of the boot in which the tree was last known to be
//! intact. Only a system crash can lose unsynced writes, and a crash is followed by a new boot. So
//! a tree is hashed before its first use in each boot.
//!
//! A tree that is in use is never replaced, because a running connector may be writing in it. If
//! such a tree has changed, a clean copy is unpacked beside it, as the tree's next generation.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::archive::{self, Inventory, Item, System};
use mcpdepot_manifests::artifact::DEPENDENCY_FOLDERS;
use serde::{Deserialize, Serialize};

use super::error::{CacheError, Result};
use super::{Cache, TREES, file_name};
use crate::config::{ConfigFileError, state_file};
use crate::sys::{self, HAS_UNIX_FILES, boot_id, tree, unless_missing, unless_read_only};

const FILES: &str = "files";
const INVENTORY: &str = "inventory.json";
const STAMP: &str = "checked";

#[derive(Serialize, Deserialize)]
struct InventoryFile {
    entries: Inventory,
}

/// The layers and dependencies that make up a tree.
#[derive(Clone)]
pub(crate) struct Tree {
    layers: Vec<Digest>,
    /// The dependencies, which are unpacked once as a tree of their own, and linked into this one.
    deps: Option<Box<Tree>>,
    /// Whether the tree has just been checked and found intact.
    is_checked: bool,
    /// How many earlier copies were skipped because they had changed and were still in use.
    generation: u32,
}

/// The locks that keep others from using or unpacking a tree while it is replaced.
type ReplaceLocks = [File; 2];

impl Tree {
    pub(crate) fn of(layers: Vec<Digest>) -> Self {
        Self { layers, deps: None, is_checked: false, generation: 0 }
    }

    pub(crate) fn with_deps(self, layers: Vec<Digest>) -> Self {
        Self { deps: (!layers.is_empty()).then(|| Box::new(Self::of(layers))), ..self }
    }

    /// Returns the key under which the tree is cached. This is the layer's digest if the tree has
    /// one layer, no dependencies and generation 0. Otherwise it is a hash of all those inputs.
    pub(crate) fn key(&self) -> Digest {
        let deps = self.deps.iter().map(|deps| format!("deps {}", deps.key()));
        let generation = (self.generation > 0).then(|| format!("generation {}", self.generation));
        match &self.layers[..] {
            [only] if self.deps.is_none() && generation.is_none() => only.clone(),
            layers => {
                let lines: Vec<String> =
                    layers.iter().map(Digest::to_string).chain(deps).chain(generation).collect();
                Digest::of(lines.join("\n").as_bytes())
            }
        }
    }

    /// Returns the tree's own key, followed by the key of its dependencies if it has any.
    pub(crate) fn keys(&self) -> Vec<Digest> {
        std::iter::once(self).chain(self.deps.as_deref()).map(Self::key).collect()
    }
}

/// How thoroughly to check a tree that was found intact earlier in this boot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum IntegrityCheck {
    /// Check each file's size, mode and modification time.
    #[default]
    Files,
    /// Trust the stamp and check no files, because a connector is waiting to start.
    Stamp,
}

impl Cache {
    pub(crate) fn files(&self, key: &Digest) -> PathBuf {
        self.path(TREES, key).join(FILES)
    }

    /// Reads a tree's inventory. Returns `None` if the tree is missing or its inventory is damaged.
    pub(crate) fn inventory(&self, key: &Digest) -> Result<Option<Inventory>> {
        match state_file::read::<InventoryFile>(&self.path(TREES, key).join(INVENTORY)) {
            Err(ConfigFileError::Diagnostic(_)) => Ok(None),
            file => Ok(file?.map(|file| file.entries)),
        }
    }

    /// Like [`inventory`](Self::inventory), but lists what this system stores on disk.
    fn stored_inventory(&self, key: &Digest) -> Result<Option<Inventory>> {
        self.inventory(key)?.map(|inventory| self.as_stored(inventory)).transpose()
    }

    /// Replaces the links in `inventory` with copies, if this system stores them that way.
    pub(crate) fn as_stored(&self, inventory: Inventory) -> Result<Inventory> {
        archive::as_stored(inventory, System::current(), &self.limits).map_err(CacheError::Unpack)
    }

    /// Merges the inventories of a connector and its dependencies. The dependencies' files replace
    /// the symbolic link to them.
    pub(crate) fn merged_inventory(&self, keys: &[Digest]) -> Result<Inventory> {
        let mut merged = Inventory::new();
        for key in keys {
            let gone = || io::Error::other("the connector is no longer in the cache");
            merged.extend(self.inventory(key)?.ok_or_else(gone)?);
        }
        Ok(merged)
    }

    /// Whether a tree can be used as it is.
    pub(crate) fn is_intact(&self, key: &Digest, check: IntegrityCheck) -> Result<bool> {
        // This needs no lock, so a start does not wait for a pull that is checking the same tree.
        if check == IntegrityCheck::Stamp && self.verified_at(key).is_some() {
            return Ok(self.files(key).exists());
        }
        let _lock = self.lock_tree(key)?;
        self.is_intact_while_locked(key)
    }

    fn is_intact_while_locked(&self, key: &Digest) -> Result<bool> {
        Ok(self.differences(key, self.verified_at(key))?.is_empty())
    }

    /// When the tree was found intact, if that was in this boot.
    fn verified_at(&self, key: &Digest) -> Option<SystemTime> {
        let stamp = self.path(TREES, key).join(STAMP);
        let is_this_boot = std::fs::read_to_string(&stamp).ok()? == boot_id()?;
        stamp.metadata().and_then(|stamp| stamp.modified()).ok().filter(|_| is_this_boot)
    }

    /// Lists the ways in which a tree differs from its inventory, and updates its stamp. A file
    /// that has not been modified since `verified_at` is compared only by size and mode.
    pub(super) fn differences(
        &self,
        key: &Digest,
        verified_at: Option<SystemTime>,
    ) -> Result<Vec<String>> {
        let root = unless_missing(tree::open(&self.files(key)))?;
        let (Some(root), Some(mut expected)) = (root, self.stored_inventory(key)?) else {
            return Ok(vec!["the tree or its inventory is missing".to_owned()]);
        };
        let mut differences = Vec::new();
        let compared = tree::walk(&root, |path, found| {
            let difference = match expected.remove(path) {
                None => "was added",
                Some(item) if tree::matches(&root, path, found, &item, verified_at)? => {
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
        } else if verified_at.is_none() {
            unless_read_only(fs_err::write(stamp, boot_id().unwrap_or_default()))?;
        }
        Ok(differences)
    }

    /// Checks a tree's dependencies ahead of [`repair`](Self::repair). For a new version, this is
    /// the slowest part of the repair, and it needs no blobs.
    pub(crate) fn check_deps(&self, mut tree: Tree) -> Result<Tree> {
        if let Some(deps) = &mut tree.deps {
            deps.is_checked = self.is_intact(&deps.key(), IntegrityCheck::Files)?;
        }
        Ok(tree)
    }

    /// Unpacks the parts of a tree that are missing or damaged, from blobs that have been verified.
    /// Returns the generation to use.
    pub(crate) fn repair(&self, mut tree: Tree) -> Result<Tree> {
        let deps_lock = tree.deps.as_mut().map(|deps| self.choose_generation(deps)).transpose()?;
        let own_lock = self.choose_generation(&mut tree)?;
        let unpack_deps = || match tree.deps.as_ref().zip(deps_lock.flatten()) {
            Some((deps, _lock)) => self.unpack(deps, || Ok(())),
            None => Ok(()),
        };
        match own_lock {
            Some(_lock) => self.unpack(&tree, unpack_deps)?,
            None => unpack_deps()?,
        }
        Ok(tree)
    }

    /// Advances `tree` to its first generation that is either intact or not in use. If that
    /// generation is not intact, it has to be unpacked, and this returns the locks for doing so.
    fn choose_generation(&self, tree: &mut Tree) -> Result<Option<ReplaceLocks>> {
        loop {
            let key = tree.key();
            let unpacking = self.lock_tree(&key)?;
            if tree.is_checked || self.is_intact_while_locked(&key)? {
                return Ok(None);
            } else if let Some(unused) = self.lock_if_unused(&key)? {
                return Ok(Some([unused, unpacking]));
            }
            tree.generation += 1;
        }
    }

    /// Unpacks a tree into a temporary folder, and renames it into place. The dependencies are
    /// unpacked only after the tree's own layers have been unpacked without error.
    fn unpack(&self, tree: &Tree, unpack_deps: impl FnOnce() -> Result<()>) -> Result<()> {
        let work = tempfile::tempdir_in(self.tmp()?)?;
        let (new, limits) = (work.path().join("new"), &self.limits);
        fs_err::create_dir_all(new.join(FILES))?;
        let open = |layer| fs_err::File::open(self.blob_path(layer));
        let blobs = tree.layers.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        let entries = archive::unpack(blobs, &tree::open(&new.join(FILES))?, limits);
        let mut entries = entries.map_err(CacheError::Unpack)?;
        unpack_deps()?;
        if let Some(deps) = &tree.deps {
            self.add_deps(&deps.key(), &new.join(FILES), &mut entries)?;
        }
        fs_err::write(new.join(INVENTORY), state_file::encode(&InventoryFile { entries })?)?;
        fs_err::write(new.join(STAMP), boot_id().unwrap_or_default())?;

        self.move_aside(&tree.key(), work.path())?;
        Ok(sys::rename(new, self.path(TREES, &tree.key()))?)
    }

    /// Adds the tree `deps` to the new tree in `folder`, and to its inventory, `entries`. That takes
    /// one symbolic link. On Windows, it takes a hard link to each file, or a copy if the file
    /// system cannot make one.
    fn add_deps(&self, deps: &Digest, folder: &Path, entries: &mut Inventory) -> Result<()> {
        let name = self.only_folder(deps)?;
        if entries.contains_key(name) || folder.join(name).exists() {
            return Err(CacheError::BadDeps);
        } else if HAS_UNIX_FILES {
            let target = format!("../../{}/{FILES}/{name}", file_name(deps));
            sys::symlink(&target, &folder.join(name))?;
            entries.insert(name.into(), Item::Link { target });
            return Ok(());
        }
        for (path, item) in self.merged_inventory(std::slice::from_ref(deps))? {
            let (from, to) = (self.files(deps).join(&path), folder.join(&path));
            match item {
                Item::Folder => fs_err::create_dir(to)?,
                Item::File { .. } if std::fs::hard_link(&from, &to).is_err() => {
                    fs_err::copy(from, to).map(drop)?
                }
                Item::File { .. } | Item::Link { .. } => {}
            }
            entries.insert(path, item);
        }
        archive::create_links(&tree::open(folder)?, entries, &self.limits)
            .map_err(CacheError::Unpack)
    }

    /// Returns the name of the only folder in a dependency tree, such as `node_modules`.
    fn only_folder(&self, deps: &Digest) -> Result<&'static str> {
        let files = self.files(deps);
        let is_folder = |name: &&str| files.join(name).symlink_metadata().is_ok_and(|m| m.is_dir());
        let has_one_entry = fs_err::read_dir(&files)?.count() == 1;
        let name = DEPENDENCY_FOLDERS.into_iter().find(is_folder).filter(|_| has_one_entry);
        name.ok_or(CacheError::BadDeps)
    }

    /// Moves a tree into the folder `trash`, which the caller deletes. Some servers keep their data
    /// next to their code, so added and changed files are first copied to the `rescued` folder.
    pub(super) fn move_aside(&self, key: &Digest, trash: &Path) -> Result<()> {
        let (files, mut saved) = (self.files(key), None);
        if let Some((root, known)) = tree::open(&files).ok().zip(self.stored_inventory(key)?) {
            // Windows does not allow `:` in a name.
            let now =
                humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
            let rescued = self.rescued.join(format!("{now}-{}", &key.hex()[..12]));
            let unpacked_at = self.path(TREES, key).join(INVENTORY).metadata()?.modified()?;
            tree::walk(&root, |path, found| {
                let is_newer = found.modified()?.into_std() > unpacked_at;
                let is_unchanged = |item| {
                    !is_newer || tree::matches(&root, path, found, item, None).unwrap_or(true)
                };
                if found.is_file() && !known.get(path).is_some_and(is_unchanged) {
                    rescued.join(path).parent().map_or(Ok(()), fs_err::create_dir_all)?;
                    fs_err::copy(files.join(path), rescued.join(path))?;
                    saved = Some(rescued.display());
                }
                Ok(!path.ends_with("__pycache__"))
            })?;
            if let Some(folder) = saved {
                let warning = "files were added or changed in a connector's cached folder; \
                               they have been saved in";
                self.reporter.warn(&format!("{warning} {folder}"));
            }
        }
        Ok(unless_missing(sys::rename(self.path(TREES, key), trash.join("old"))).map(drop)?)
    }
}
