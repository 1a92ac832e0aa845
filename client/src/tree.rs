//! Comparing a folder on disk with the inventory of what should be in it.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, PermissionsExt};
use mcpdepot_manifests::Hasher;
use mcpdepot_manifests::archive::Item;

/// Opens a folder so that no path can lead out of it.
pub(crate) fn open(path: &Path) -> io::Result<Dir> {
    Dir::open_ambient_dir(path, cap_std::ambient_authority()).map_err(at(path))
}

/// Adds the path to an error of cap-std's, which names none.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// Calls `visit` with everything in `root`, never following a link. It looks inside a folder
/// only if `visit` returns true.
pub(crate) fn walk(
    root: &Dir,
    mut visit: impl FnMut(&str, &Metadata) -> io::Result<bool>,
) -> io::Result<()> {
    let mut folders = vec![String::new()];
    while let Some(prefix) = folders.pop() {
        for entry in root.read_dir(if prefix.is_empty() { "." } else { &prefix })? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let Some(metadata) = crate::atomic::unless_missing(entry.metadata())? else { continue };
            if visit(&path, &metadata)? && metadata.is_dir() {
                folders.push(format!("{path}/"));
            }
        }
    }
    Ok(())
}

/// Whether what is at `path` is `item`. A file that has not been written to since `trusted` is
/// not hashed.
pub(crate) fn matches(
    root: &Dir,
    path: &str,
    found: &Metadata,
    item: &Item,
    trusted: Option<SystemTime>,
) -> io::Result<bool> {
    Ok(match item {
        Item::Folder => found.is_dir(),
        Item::Link { target } => {
            found.is_symlink() && root.read_link_contents(path)?.as_os_str() == &**target
        }
        Item::File { size, executable, digest } => {
            found.is_file()
                && found.len() == *size
                && (found.permissions().mode() & 0o111 != 0) == *executable
                && (trusted
                    .is_some_and(|time| found.modified().is_ok_and(|at| at.into_std() <= time))
                    || Hasher::copy(root.open(path)?, io::sink())?.0 == *digest)
        }
    })
}
