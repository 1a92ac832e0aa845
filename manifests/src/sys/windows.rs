//! The file operations of Windows. None of them needs an administrator or Developer Mode.

#[path = "windows_acl.rs"]
mod acl;

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::windows::fs::FileExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use cap_std::fs::{Dir, OpenOptions};
use fs_err::os::windows::fs::OpenOptionsExt;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION,
};
use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, LockFile};

use super::{FOLDER_LOCK, Readers};

/// How long to keep trying to rename something that another program has open.
const RENAME_TIMEOUT: Duration = Duration::from_secs(10);

fn has_code(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent()
        .filter(|parent| *parent != Path::new(""))
        .map_or(Ok(()), create_private_folder)?;
    match std::fs::create_dir(path) {
        Err(_) if path.is_dir() => Ok(()),
        created => created.and_then(|()| acl::restrict_to_user(path)),
    }
}

/// Creates a file that must not exist yet, and opens it for writing. Close the file before renaming
/// it.
pub fn create_file(path: &Path, readers: Readers) -> io::Result<File> {
    // The file is not shared, so nobody can open it before it has its access list.
    let file = fs_err::File::options().write(true).create_new(true).share_mode(0).open(path)?;
    if readers == Readers::Owner {
        acl::restrict_to_user(path)?;
    }
    Ok(file.into_file())
}

/// Creates a file in `folder` that must not exist yet. The mode is ignored. In particular the file
/// is not made read-only, because on Windows that also stops many programs from deleting it.
pub fn create_in(folder: &Dir, path: &str, _mode: u32) -> io::Result<File> {
    Ok(folder.open_with(path, OpenOptions::new().write(true).create_new(true))?.into_std())
}

/// Always fails. Callers check [`HAS_UNIX_FILES`](super::HAS_UNIX_FILES), and make a copy instead.
pub fn symlink_in(_: &Dir, _target: &str, _path: &str) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Returns `None`, because Windows has no execute bits.
pub fn is_executable(_: &Metadata) -> Option<bool> {
    None
}

/// Calls `rename` until the file is no longer busy, or until the time is up. Virus scanners and the
/// search indexer open new files for a moment, and a rename fails while they do.
pub fn retry_while_busy(rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_secs(1))
        .with_total_delay(Some(RENAME_TIMEOUT))
        .without_max_times();
    let is_busy =
        |error: &io::Error| has_code(error, &[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION]);
    rename.retry(delays).when(is_busy).call()
}

/// Makes `folder` private, because the log files that SQLite creates inherit its access list.
pub fn protect_sqlite_files(folder: &Path) -> io::Result<()> {
    acl::restrict_to_user(folder)
}

/// Syncs a folder, so that the files created or renamed in it survive a crash. Nothing is done if
/// the folder cannot be opened for writing, or if its file system cannot sync folders.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    let mut options = fs_err::File::options();
    let folder = options.write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path);
    match folder.and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StorageFull) => {
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Opens the file whose lock stands for the whole `folder`. This does not take the lock.
pub fn folder_lock(folder: &Path) -> io::Result<File> {
    let mut options = fs_err::File::options();
    Ok(options.read(true).write(true).create(true).open(folder.join(FOLDER_LOCK))?.into_file())
}

/// Takes a lock that excludes other callers of this function, but does not stop anyone from reading
/// the file. The lock lasts until the file is closed.
#[allow(unsafe_code, reason = "the standard library can lock only a whole file")]
pub fn try_lock_writer(file: &File) -> Result<(), TryLockError> {
    // Windows refuses to read locked bytes, so lock one byte far beyond the end of the file.
    // SAFETY: the handle stays open for the duration of the call.
    if unsafe { LockFile(file.as_raw_handle(), 0, u32::MAX >> 2, 1, 0) } != 0 {
        return Ok(());
    }
    Err(match io::Error::last_os_error() {
        error if has_code(&error, &[ERROR_LOCK_VIOLATION]) => TryLockError::WouldBlock,
        error => TryLockError::Error(error),
    })
}

/// Whether `path` still names the open `file`.
pub fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(same_file::Handle::from_file(file.try_clone()?)? == same_file::Handle::from_path(path)?)
}

/// Fills `buffer` from the position `offset`.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.seek_read(&mut buffer[filled..], offset + filled as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            length => filled += length,
        }
    }
    Ok(())
}
