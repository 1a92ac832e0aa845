//! Folders for temporary files, which are removed however the process ends: when they are dropped,
//! after a signal, or else by a later process that finds them unlocked.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{folder_lock, tree, unless_missing};

/// The scratch folders that this process has.
static LIVE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn live() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Scratch {
    path: PathBuf,
    lock: Option<File>,
}

impl Scratch {
    /// Creates a folder in `parent` whose name starts with `prefix`.
    pub(crate) fn new(parent: &Path, prefix: &str) -> io::Result<Self> {
        let (path, lock) = create_locked(parent, prefix)?;
        live().insert(path.clone());
        Ok(Self { path, lock: Some(lock) })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // On Windows, the lock is a file in the folder.
        self.lock = None;
        drop(tree::remove(&self.path));
        live().remove(&self.path);
    }
}

/// Creates a folder that [`remove_abandoned`] leaves alone for as long as its lock is open.
pub(crate) fn create_locked(parent: &Path, prefix: &str) -> io::Result<(PathBuf, File)> {
    loop {
        let path = tempfile::Builder::new().prefix(prefix).tempdir_in(parent)?.keep();
        // Until it is locked, another process may take the folder for an abandoned one.
        if let Some(lock) = unless_missing(folder_lock(&path))? {
            lock.lock()?;
            if path.exists() {
                return Ok((path, lock));
            }
        }
    }
}

/// Removes the folders in `parent` that start with `prefix`, and that no process has locked. A
/// failure is ignored, since it must not stop the command.
pub(crate) fn remove_abandoned(parent: &Path, prefix: &str) {
    let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)) {
        let path = entry.path();
        if let Some(lock) = folder_lock(&path).ok().filter(|lock| lock.try_lock().is_ok())
            && tree::remove(&path).is_err()
        {
            // Some versions of Windows cannot remove a folder while its lock is open.
            drop(lock);
            drop(tree::remove(&path));
        }
    }
}

/// Removes this process's scratch folders, even those that other threads still use. Call this just
/// before the process exits.
#[cfg(feature = "cli")]
pub(crate) fn remove_all() {
    for path in live().clone() {
        // A thread may add files meanwhile, but only until the folder that it writes in has gone.
        (0..10).any(|_| tree::remove(&path).is_ok());
    }
}
