//! Listing and copying folders on disk, and comparing them with an inventory.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, PermissionsExt};
use mcpdepot_manifests::Hasher;
use mcpdepot_manifests::archive::{Entry, Item, Kind};

use super::atomic;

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
            let Some(metadata) = atomic::unless_missing(entry.metadata())? else { continue };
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
            Kind::Link { target: root.read_link_contents(path)?.to_string_lossy().into() }
        } else {
            Kind::file(metadata.len(), metadata.permissions().mode())
        };
        entries.push(Entry { path: path.to_owned(), kind });
        Ok(true)
    })?;
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(entries)
}

/// Copies `entries` from the folder `from` into the folder `to`. Each parent must be listed before
/// its children. The copies are writable.
pub(crate) fn copy(from: &Path, entries: &[Entry], to: &Path) -> io::Result<()> {
    fs_err::create_dir_all(to)?;
    entries.iter().try_for_each(|Entry { path, kind }| match kind {
        Kind::Folder => fs_err::create_dir(to.join(path)),
        Kind::Link { target } => fs_err::os::unix::fs::symlink(target, to.join(path)),
        Kind::File { executable, .. } => {
            fs_err::copy(from.join(path), to.join(path))?;
            let mode = if *executable { 0o755 } else { 0o644 };
            fs_err::set_permissions(
                to.join(path),
                std::os::unix::fs::PermissionsExt::from_mode(mode),
            )
        }
    })
}

/// Removes a file or a folder, if it exists.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match atomic::unless_missing(fs_err::symlink_metadata(path))? {
        Some(metadata) if metadata.is_dir() => fs_err::remove_dir_all(path),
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
                && (metadata.permissions().mode() & 0o111 != 0) == *executable
                && (verified_at
                    .is_some_and(|time| metadata.modified().is_ok_and(|at| at.into_std() <= time))
                    || Hasher::copy(root.open(path)?, io::sink())?.0 == *digest)
        }
    })
}

/// Creates a folder that only its owner can enter, unless the folder already exists.
pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::DirBuilderExt;
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at(folder))
}

/// Resolves the symbolic links in `path`. Trailing components that do not exist are left unchanged.
pub(crate) fn real(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (_, Some((parent, name))) => real(parent).join(name),
        _ => path.to_owned(),
    }
}
