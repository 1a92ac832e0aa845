//! Downloading a backup of a registry to this machine.

use std::io;
use std::path::Path;

use mcpdepot_manifests::api::BACKUP_MISSING;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::Account;
use super::error::{AccountError, Result};
use crate::sys::scratch::{self, Scratch};
use crate::sys::{self, blocking, tree};

/// How the name of the folder that a backup is downloaded into starts.
const UNFINISHED: &str = ".mcpdepot-unfinished-backup-";

#[derive(Default)]
pub(crate) struct Backup {
    pub files: u64,
    pub bytes: u64,
    /// The digests of the blobs that were left out of the backup because they are damaged.
    pub missing: Vec<String>,
}

impl Account {
    /// Downloads a backup into `folder`, which must be new or empty. `serve` can use the result
    /// directly as its data folder. The backup is moved into place only after it is complete and
    /// synced to disk.
    pub(crate) async fn back_up(&self, folder: &Path) -> Result<Backup> {
        let folder = std::path::absolute(folder)?;
        if folder.exists() && fs_err::read_dir(&folder)?.next().is_some() {
            return Err(AccountError::Exists(folder));
        }
        let tar = Box::pin(self.connection.download("admin/backup").await?);
        let tar = SyncIoBridge::new(StreamReader::new(tar));
        blocking(move || {
            let parent = folder.parent().unwrap_or(&folder);
            fs_err::create_dir_all(parent)?;
            scratch::remove_abandoned(parent, UNFINISHED);
            let work = Scratch::new(parent, UNFINISHED)?;
            let new = work.path().join("new");
            sys::create_private_folder(&new)?;
            let backup = unpack(tar, &new).map_err(AccountError::BackupIncomplete)?;
            // Windows cannot rename a folder over an empty one.
            sys::unless_missing(fs_err::remove_dir(&folder))?;
            sys::rename(new, &folder)?;
            sys::sync_folder(parent)?;
            Ok(backup)
        })
        .await
    }
}

fn unpack(tar: impl io::Read, into: &Path) -> io::Result<Backup> {
    let root = tree::open(into)?;
    let mut backup = Backup::default();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        path.parent().map_or(Ok(()), |folder| root.create_dir_all(folder))?;
        backup.bytes += io::copy(&mut entry, &mut root.create(path)?)?;
        backup.files += 1;
    }
    // The server sends this file last, so the backup is incomplete if it is missing.
    root.metadata("format")?;
    if root.exists(BACKUP_MISSING) {
        backup.missing = root.read_to_string(BACKUP_MISSING)?.lines().map(str::to_owned).collect();
    }
    tree::walk(&root, |path, found| {
        // Windows syncs only a file that is open for writing.
        let sync_file = || fs_err::File::options().write(true).open(into.join(path))?.sync_all();
        if found.is_dir() { sys::sync_folder(&into.join(path)) } else { sync_file() }.map(|()| true)
    })?;
    sys::sync_folder(into).map(|()| backup)
}
