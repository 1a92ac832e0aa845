//! Finding installed programs. The `PATH` of a desktop editor lacks most of the folders that are
//! searched here.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::archive::System;

use crate::sys::find_program;

/// The folders in which installers put programs. A relative path is under the user's home folder.
const COMMON_FOLDERS: [&str; 8] = [
    ".local/bin",
    ".cargo/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/bin",
    "/bin",
    "/snap/bin",
];

const WINDOWS_COMMON_FOLDERS: [&str; 6] = [
    ".local/bin",
    ".cargo/bin",
    "scoop/shims",
    "$ProgramFiles/nodejs",
    "$ProgramFiles/Git/cmd",
    "$LOCALAPPDATA/Microsoft/WinGet/Links",
];

/// Returns the absolute folders in `PATH`. Relative ones are skipped, because they would resolve
/// differently in the connector's working directory.
pub(crate) fn path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// Expands `patterns` into folders. A pattern is absolute, relative to the user's home folder, or
/// relative to the `$VARIABLE` that it starts with. A `*` matches every version in that folder,
/// with the highest first.
pub(super) fn expand(patterns: &[&str]) -> Vec<PathBuf> {
    let expand = |pattern: &&str| {
        let (base, rest) = match pattern.strip_prefix('$') {
            Some(rest) => {
                rest.split_once('/').map(|(name, rest)| (std::env::var_os(name), rest))?
            }
            None => (Some(std::env::home_dir().unwrap_or("/".into()).into()), *pattern),
        };
        let base = PathBuf::from(base?);
        let Some((parent, inside)) = rest.split_once("/*/") else {
            return Some(vec![base.join(rest).components().collect()]);
        };
        Some(
            highest_first(&base.join(parent))
                .iter()
                .map(|version| version.join(inside).components().collect())
                .collect(),
        )
    };
    patterns.iter().filter_map(expand).flatten().collect()
}

pub(super) fn common_folders() -> Vec<PathBuf> {
    expand(if System::current() == System::Windows {
        &WINDOWS_COMMON_FOLDERS
    } else {
        &COMMON_FOLDERS
    })
}

/// Lists the entries of `folder`, sorted by the numbers in their names, with the highest first.
pub(super) fn highest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u64>>())
    });
    paths
}

/// Finds the program `name`. This searches `PATH`, then the folder `also`, then the common
/// installation folders.
pub(crate) fn program(name: impl AsRef<Path>, also: Option<&Path>) -> Option<PathBuf> {
    let folders = path().into_iter().chain(also.map(Path::to_owned)).chain(common_folders());
    // Each candidate is an absolute path, so a name such as `bin/x` is never resolved against the
    // current folder.
    folders.map(|folder| folder.join(&name)).find_map(|path| find_program(&path))
}

/// Whether `program` is in a folder of `PATH`, or in one of the common installation folders.
pub(crate) fn is_installed(program: &Path) -> bool {
    path().into_iter().chain(common_folders()).any(|folder| program.parent() == Some(&folder))
}
