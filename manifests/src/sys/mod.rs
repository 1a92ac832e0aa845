//! The file operations that differ between Unix and Windows. They are in this crate because the
//! archive code, the registry and the client all need them.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub use self::native::{
    create_file, create_in, folder_lock, is_executable, is_same_file, protect_sqlite_files,
    read_exact_at, retry_while_busy, symlink_in, sync_folder, try_lock_writer,
};

/// Whether this system's files have execute bits, and any user may create symbolic links. Windows
/// has no execute bits, and a link there needs an administrator or Developer Mode.
pub const HAS_UNIX_FILES: bool = cfg!(unix);

/// The file that [`folder_lock`] creates in a folder on Windows, where a folder cannot be locked.
pub const FOLDER_LOCK: &str = ".mcpdepot-lock";

/// Who may read a new file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readers {
    /// Only the current user.
    Owner,
    /// Like `Default`, but on Unix only the owner may write to it, whatever the umask is.
    Everyone,
    /// Whoever the umask allows, or on Windows, whoever the folder's access list allows.
    Default,
}

/// Creates a folder that only the current user can enter, unless the folder already exists.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    native::create_private_folder(path).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot make {}: {error}", path.display()))
    })
}

/// Makes `path` absolute and resolves its links. On Windows, the result has the usual `C:\` form
/// where possible, because Node and `cmd.exe` do not accept the `\\?\C:\` form.
pub fn canonicalize(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    Ok(dunce::simplified(&fs_err::canonicalize(path.as_ref())?).to_owned())
}

/// Renames a file or a folder. A file replaces any file at `to`.
pub fn rename(from: impl AsRef<Path>, to: impl AsRef<Path>) -> io::Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    let once = || std::fs::rename(from, to);
    // Windows also denies access if `to` is a folder, and waiting does not help then.
    let renamed = if cfg!(windows) && to.is_dir() { once() } else { retry_while_busy(once) };
    renamed.map_err(|error| {
        let (from, to) = (from.display(), to.display());
        io::Error::new(error.kind(), format!("cannot rename {from} to {to}: {error}"))
    })
}

/// Renames a temporary file to `to`, or deletes it if that fails.
pub fn rename_temporary(file: TempPath, to: impl AsRef<Path>) -> io::Result<()> {
    // On Windows, this clears the attribute that makes backup programs skip a temporary file.
    let path = file.keep()?;
    rename(&path, to).inspect_err(|_| drop(std::fs::remove_file(&path)))
}
