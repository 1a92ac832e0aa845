//! The file operations of Linux and macOS.

use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt as _};
use fs_err::os::unix::fs::OpenOptionsExt as _;

use super::Readers;

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a file that must not exist yet, and opens it for writing.
pub fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
    let mode = match readers {
        Readers::Owner => 0o600,
        Readers::Everyone => 0o644,
        Readers::Default => 0o666,
    };
    Ok(fs_err::File::options().write(true).create_new(true).mode(mode).open(path)?.into_file())
}

/// Creates a file in `folder` that must not exist yet, with the permission bits `mode`.
pub fn create_in(folder: &Dir, path: &str, mode: u32) -> io::Result<File> {
    Ok(folder
        .open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?
        .into_std())
}

/// Creates the symbolic link `path` in `folder`.
pub fn symlink_in(folder: &Dir, target: &str, path: &str) -> io::Result<()> {
    folder.symlink(target, path)
}

/// Whether a file has an execute bit.
pub fn is_executable(metadata: &Metadata) -> Option<bool> {
    Some(metadata.mode() & 0o111 != 0)
}

/// Calls `rename` once, because Unix can rename a file that is open.
pub fn retry_while_busy(mut rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    rename()
}

/// Does nothing, because SQLite gives its log files the same mode as the database.
pub fn protect_sqlite_files(_folder: &Path) -> io::Result<()> {
    Ok(())
}

/// Syncs a folder, so that the files created or renamed in it survive a crash.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    fs_err::File::open(path)?.sync_all()
}

/// Opens the file whose lock stands for the whole `folder`. This does not take the lock.
pub fn folder_lock(folder: &Path) -> io::Result<File> {
    Ok(fs_err::File::open(folder)?.into_file())
}

/// Takes a lock that excludes other callers of this function, but does not stop anyone from reading
/// the file. The lock lasts until the file is closed.
pub fn try_lock_writer(file: &File) -> Result<(), TryLockError> {
    file.try_lock()
}

/// Whether `path` still names the open `file`.
pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(fs_err::metadata(path)?.ino() == file.metadata()?.ino())
}

/// Fills `buffer` from the position `offset`.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}
