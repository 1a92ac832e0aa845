//! Execute bits and symbolic links on Windows, whose files cannot hold them.
//!
//! They are part of a connector's digest, so they are taken from wherever they were recorded: git's
//! index, or the archive that the files came from.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use mcpdepot_manifests::archive::{Entry, Kind};

use crate::runtime::search;
use crate::sys::HAS_UNIX_FILES;

/// Applies the modes in git's index to the `entries` of `folder`. Nothing changes on a system whose
/// files have modes, or if the folder is not in a git checkout.
pub(super) fn apply_git_index(folder: &Path, entries: &mut [Entry]) -> io::Result<()> {
    if HAS_UNIX_FILES || !folder.ancestors().any(|above| above.join(".git").exists()) {
        return Ok(());
    }
    let git = search::program("git", None).ok_or(io::Error::other("git is not installed"))?;
    // A repository's settings can name a program as its file system monitor, so turn that off.
    let mut list = Command::new(git);
    list.args(["-c", "core.fsmonitor=false", "ls-files", "--stage", "--recurse-submodules", "-z"]);
    let output = list.current_dir(folder).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    apply_listing(&String::from_utf8_lossy(&output.stdout), folder, entries)
}

/// Applies the output of `git ls-files --stage -z`, whose records are `MODE HASH STAGE\tPATH`.
fn apply_listing(listing: &str, folder: &Path, entries: &mut [Entry]) -> io::Result<()> {
    let modes: BTreeMap<&str, &str> = listing
        .split('\0')
        .filter_map(|record| Some((record.split_once('\t')?.1, record.split_once(' ')?.0)))
        .collect();
    for Entry { path, kind } in entries {
        match (&mut *kind, modes.get(path.as_str()).copied()) {
            // Where git may not create links, it writes a file that holds the link's target.
            (Kind::File { size: ..=4096, .. }, Some("120000")) => {
                *kind = Kind::Link { target: fs_err::read_to_string(folder.join(path))? };
            }
            (Kind::File { executable, .. }, Some(mode)) => *executable = mode == "100755",
            _ => {}
        }
    }
    Ok(())
}

/// Gives the `entries` of a staging folder the execute bits and links that were lost when the
/// `originals` were copied into it. Nothing changes on a system that keeps them.
pub(super) fn restore(entries: Vec<Entry>, originals: &[Entry]) -> Vec<Entry> {
    if HAS_UNIX_FILES {
        return entries;
    }
    let mut kinds: BTreeMap<_, _> =
        entries.into_iter().map(|entry| (entry.path, entry.kind)).collect();
    for Entry { path, kind } in originals {
        match (kinds.get_mut(path), kind) {
            (Some(Kind::File { executable, .. }), Kind::File { executable: original, .. }) => {
                *executable = *original;
            }
            (None, Kind::Link { .. }) => drop(kinds.insert(path.clone(), kind.clone())),
            _ => {}
        }
    }
    kinds.into_iter().map(|(path, kind)| Entry { path, kind }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_decides_for_tracked_files_and_leaves_the_others() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("link"), "bin/a tool").unwrap();
        let file = |executable| Kind::File { size: 10, executable };
        let mut entries = [("bin/a tool", false), ("script", true), ("link", false), ("new", true)]
            .map(|(path, executable)| Entry { path: path.into(), kind: file(executable) });
        let listing = "100755 e6 0\tbin/a tool\x00100644 e6 0\tscript\x00120000 e6 0\tlink\0";
        apply_listing(listing, folder.path(), &mut entries).unwrap();
        let link = Kind::Link { target: "bin/a tool".into() };
        assert_eq!(entries.map(|entry| entry.kind), [file(true), file(false), link, file(true)]);
    }
}
