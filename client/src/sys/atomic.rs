//! Atomic file replacement, and lock files.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The prefix of a temporary file's name, while the file is being written.
pub(crate) const TEMPORARY_PREFIX: &str = ".tmp";

/// Replaces `path` with `bytes`, atomically and durably. Only the file's owner can read it.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, 0o600, None)
}

/// Replaces `path` with `bytes`, atomically and durably. Other users can read the file if the umask
/// allows that.
pub(crate) fn write_shared(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, 0o666, None)
}

/// Replaces `path` with `bytes`, atomically and durably. The file gets `exact_mode` if there is
/// one, regardless of the umask. Otherwise it gets `mode`, reduced by the umask.
pub(crate) fn replace(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    exact_mode: Option<u32>,
) -> io::Result<()> {
    // If `path` is a symbolic link, such as dotfile managers create, replace its target so that the
    // link survives.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(PermissionsExt::from_mode(mode))
        .tempfile_in(folder)?;
    exact_mode
        .map_or(Ok(()), |mode| file.as_file().set_permissions(PermissionsExt::from_mode(mode)))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    fs_err::rename(file.into_temp_path().keep()?, &path)?;
    fs_err::File::open(folder)?.sync_all()
}

/// Turns a "not found" error into `None`.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Opens or creates a lock file. This does not take the lock.
pub(crate) fn lock_file(path: &Path) -> io::Result<std::fs::File> {
    path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    Ok(fs_err::File::options().read(true).write(true).create(true).open(path)?.into_parts().0)
}

/// Waits for an exclusive lock on `file` without blocking the runtime. The lock lasts until the
/// file that is returned is dropped.
pub(crate) async fn lock_exclusive(file: std::fs::File) -> io::Result<std::fs::File> {
    super::blocking(move || file.lock().map(|()| file)).await
}

/// Renames a finished temporary file to `path`, and lets every user read it.
pub(crate) fn persist_readable(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    fs_err::rename(file.path(), path)
}
