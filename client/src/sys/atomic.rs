//! Atomic file replacement, and lock files.

use std::io::{self, Write};
use std::path::Path;

use super::read_only::is_read_only;
use super::{Readers, canonicalize, create_file, native, rename_temporary, sync_folder};

/// The prefix of a temporary file's name, while the file is being written.
pub(crate) const TEMPORARY_PREFIX: &str = ".tmp";

/// Replaces `path` with `bytes`, atomically and durably. Only the file's owner can read it.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, Readers::Owner, None)
}

/// Replaces `path` with `bytes`, atomically and durably. Other users can read the file if the umask
/// allows that.
pub(crate) fn write_shared(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, Readers::Default, None)
}

/// Replaces `path` with `bytes`, atomically and durably. The file gets `permissions` if there are
/// any, regardless of the umask. Otherwise `readers` decides.
pub(crate) fn replace(
    path: &Path,
    bytes: &[u8],
    readers: Readers,
    permissions: Option<std::fs::Permissions>,
) -> io::Result<()> {
    // If `path` is a symbolic link, such as dotfile managers create, replace its target so that the
    // link survives.
    let path = canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .make_in(folder, |path| create_file(path, readers))?;
    permissions.map_or(Ok(()), |exact| file.as_file().set_permissions(exact))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    rename_temporary(file.into_temp_path(), &path)?;
    sync_folder(folder)
}

/// Turns a "not found" error into `None`.
pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Opens or creates a lock file. This does not take the lock. In a read-only folder the file must
/// exist, and can be locked all the same.
pub(crate) fn lock_file(path: &Path) -> io::Result<std::fs::File> {
    path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    match fs_err::File::options().read(true).write(true).create(true).open(path) {
        Err(error) if is_read_only(&error) => std::fs::File::open(path).map_err(|_| error),
        opened => Ok(opened?.into_parts().0),
    }
}

/// Waits for an exclusive lock on `file` without blocking the runtime. The lock lasts until the
/// file that is returned is dropped.
pub(crate) async fn lock_exclusive(file: std::fs::File) -> io::Result<std::fs::File> {
    super::blocking(move || file.lock().map(|()| file)).await
}

/// Renames a finished temporary file to `path`, and lets every user read it.
pub(crate) fn persist_readable(file: tempfile::NamedTempFile, path: &Path) -> io::Result<()> {
    native::make_ordinary(file.path(), false)?;
    rename_temporary(file.into_temp_path(), path)
}
