//! The data folder: its format version, and the lock that keeps a second server out.

use std::fs::TryLockError;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::StartError;
use crate::settings::Settings;
use crate::store::Store;
use crate::sys::{
    Readers, create_file, create_private_folder, folder_lock, protect_sqlite_files,
    rename_temporary, sync_folder,
};

/// The file that holds the version of the folder's layout. `FORMAT` is the current version.
pub(crate) const FORMAT_FILE: &str = "format";
pub(crate) const FORMAT: &str = "1\n";
/// The file that marks the backup of a private registry.
pub(crate) const PRIVATE_FILE: &str = "private";
pub(crate) const DATABASE_FILE: &str = "registry.db";

/// An open, locked data folder. The lock is exclusive, unless both the database and the blobs are
/// stored elsewhere. The folder then holds only temporary files, and servers may share it.
pub(crate) struct DataFolder {
    path: PathBuf,
    _lock: std::fs::File,
}

impl DataFolder {
    pub(crate) fn open(path: &Path, settings: &Settings) -> Result<Self, StartError> {
        let path = std::path::absolute(path)?;
        create_private_folder(&path)?;
        let lock = folder_lock(&path)?;
        let is_scratch = settings.database.is_some() && settings.storage.is_some();
        match if is_scratch { lock.try_lock_shared() } else { lock.try_lock() } {
            Err(TryLockError::WouldBlock) => return Err(StartError::Locked(path)),
            locked => locked.map_err(io::Error::from)?,
        }

        match fs_err::read_to_string(path.join(FORMAT_FILE)) {
            Ok(format) if format.trim() == FORMAT.trim() => {}
            Ok(_) => return Err(StartError::Newer(path)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let mut marker = tempfile::NamedTempFile::new_in(&path)?;
                marker.write_all(FORMAT.as_bytes())?;
                marker.as_file().sync_all()?;
                rename_temporary(marker.into_temp_path(), path.join(FORMAT_FILE))?;
                path.ancestors().take(2).try_for_each(sync_folder)?;
            }
            Err(error) => return Err(error.into()),
        }

        let database = path.join(DATABASE_FILE);
        if settings.database.is_none() && !database.metadata().is_ok_and(|file| file.len() > 0) {
            if Store::has_held_blobs(&path) {
                return Err(StartError::DatabaseMissing(path));
            }
            // Create the database as private, since other users may be able to read the folder.
            if !database.exists() {
                protect_sqlite_files(&path)?;
                create_file(&database, Readers::Owner)?;
            }
        }
        Ok(Self { path, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_marked_private(&self) -> io::Result<bool> {
        self.path.join(PRIVATE_FILE).try_exists()
    }

    /// Where search models are downloaded to.
    pub(crate) fn models(&self) -> PathBuf {
        self.path.join("models")
    }

    pub(crate) fn database(&self) -> PathBuf {
        self.path.join(DATABASE_FILE)
    }
}
