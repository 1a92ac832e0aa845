//! Listing and copying folders on disk, and comparing them with an inventory.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata};
use mcpdepot_manifests::Hasher;
use mcpdepot_manifests::archive::{self, Entry, Item, Kind};

use super::{HAS_UNIX_FILES, atomic, canonicalize, native, with_slashes};

/// Opens a folder as a handle through which no path can escape from that folder.
pub(crate) fn open(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority()).map_err(at(path))
}

/// Returns a function that adds `path` to an error, because cap-std's errors do not name the path.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Calls `visit` for every entry under `root`, without following symbolic links. The walk descends
/// into a folder only if `visit` returns true for it.
pub(crate) fn walk(
    root: &Dir,
    mut visit: impl FnMut(&str, &Metadata) -> io::Result<bool>,
) -> io::Result<()> {
    let mut folders = vec![String::new()];
    while let Some(prefix) = folders.pop() {
        for entry in root.read_dir(if prefix.is_empty() { "." } else { &prefix })? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            // A listing on Windows has an outdated size and time for a file that was changed through
            // another hard link.
            let metadata =
                if cfg!(windows) { root.symlink_metadata(&path) } else { entry.metadata() };
            let Some(metadata) = atomic::unless_missing(metadata)? else { continue };
            if visit(&path, &metadata)? && metadata.is_dir() {
                folders.push(format!("{path}/"));
            }
        }
    }
    Ok(())
}

/// Lists everything under `folder` as archive entries, sorted by path.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<Entry>> {
    let (root, mut entries) = (open(folder)?, Vec::new());
    walk(&root, |path, metadata| {
        let kind = if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_symlink() {
            Kind::Link { target: with_slashes(&root.read_link_contents(path)?) }
        } else {
            file_kind(&folder.join(path), metadata.len(), native::is_executable_in_dir(metadata))?
        };
        entries.push(Entry { path: path.to_owned(), kind });
        Ok(true)
    })?;
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// Describes the regular file at `path`. On a system with no execute bits, `executable` is `None`,
/// and the file counts as executable if it is a script or a program.
pub(crate) fn file_kind(path: &Path, size: u64, executable: Option<bool>) -> io::Result<Kind> {
    let from_content = || {
        let mut head = Vec::new();
        fs_err::File::open(path)?.take(4).read_to_end(&mut head)?;
        io::Result::Ok(archive::looks_executable(&head))
    };
    Ok(Kind::File { size, executable: executable.map_or_else(from_content, Ok)? })
}

/// Copies `entries` from the folder `from` into the folder `to`. Each parent must be listed before
/// its children. The copies are writable. On Windows, links are left out.
pub(crate) fn copy(from: &Path, entries: &[Entry], to: &Path) -> io::Result<()> {
    fs_err::create_dir_all(to)?;
    entries.iter().try_for_each(|Entry { path, kind }| match kind {
        Kind::Folder => fs_err::create_dir(to.join(path)),
        Kind::Link { .. } if !HAS_UNIX_FILES => Ok(()),
        Kind::Link { target } => native::symlink(target, &to.join(path)),
        Kind::File { executable, .. } => {
            fs_err::copy(from.join(path), to.join(path))?;
            native::make_ordinary(&to.join(path), *executable)
        }
    })
}

/// Removes a file or a folder, if it exists.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match atomic::unless_missing(fs_err::symlink_metadata(path))? {
        // This removes a link itself, and not what it leads to. Windows does not let a link to a
        // folder be removed as a file.
        Some(metadata) if metadata.is_dir() || (metadata.is_symlink() && path.is_dir()) => {
            fs_err::remove_dir_all(path)
        }
        Some(_) => fs_err::remove_file(path),
        None => Ok(()),
    }
}

/// Whether the entry at `path` matches `item`. A file is not hashed if it has not been modified
/// since `verified_at`.
pub(crate) fn matches(
    root: &Dir,
    path: &str,
    metadata: &Metadata,
    item: &Item,
    verified_at: Option<SystemTime>,
) -> io::Result<bool> {
    Ok(match item {
        Item::Folder => metadata.is_dir(),
        Item::Link { target } => {
            metadata.is_symlink() && root.read_link_contents(path)?.as_os_str() == &**target
        }
        Item::File { size, executable, digest } => {
            metadata.is_file()
                && metadata.len() == *size
                && native::is_executable_in_dir(metadata).is_none_or(|found| found == *executable)
                && (verified_at
                    .is_some_and(|time| metadata.modified().is_ok_and(|at| at.into_std() <= time))
                    || Hasher::copy(root.open(path)?, io::sink())?.0 == *digest)
        }
    })
}

/// Resolves the symbolic links in `path`. Trailing components that do not exist are left unchanged.
pub(crate) fn real(path: &Path) -> PathBuf {
    match (canonicalize(path), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (_, Some((parent, name))) => real(parent).join(name),
        _ => path.to_owned(),
    }
}
