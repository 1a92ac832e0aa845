//! Removing the old keys and the copies of the vault that a killed write leaves behind. Together
//! they would reveal a secret long after the user has removed it.

use std::io::{self, Read};
use std::path::Path;

use super::key::{self, KeyName, KeyStorage};
use crate::config::Home;
use crate::sys::{TEMPORARY_PREFIX, tree};

/// The first bytes of the vault's file. No other file of mcpdepot's starts with them.
const VAULT_START: &str = r#"{"format":1,"key":"#;

/// Removes every key except `current`, and every temporary copy of a key or of the vault. The
/// caller must hold the vault's lock, so that none of those files is being written. Returns a
/// message for each failure.
pub(super) fn remove(home: &Home, current: &KeyName) -> Vec<String> {
    let vault = tree::real(&home.vault());
    let folders = [home.config()].into_iter().chain(vault.parent());
    let entries = folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let failure = |path: &Path| {
        let why = remove_if_stale(path, current).err()?;
        Some(format!("an old key or copy of the vault could not be removed: {why}"))
    };
    entries.filter_map(|entry| failure(&entry.path())).collect()
}

fn remove_if_stale(path: &Path, current: &KeyName) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_current = |label, storage| current.label() == label && current.kept_in == storage;
    let is_stale = match name.split_once('.') {
        Some((label, "key")) if key::is_label(label) => !is_current(label, KeyStorage::File),
        Some((label, key::KEYRING_MARKER)) if key::is_label(label) => {
            if !is_current(label, KeyStorage::Keyring) {
                key::remove_from_keyring(label).map_err(io::Error::other)?;
            }
            true
        }
        _ => name.starts_with(TEMPORARY_PREFIX) && holds_key_or_vault(path),
    };
    if is_stale { fs_err::remove_file(path) } else { Ok(()) }
}

/// Whether a temporary file contains a key or a vault. The name does not show that, because other
/// processes write temporary files with the same prefix in the same folders.
fn holds_key_or_vault(path: &Path) -> bool {
    let start = std::fs::File::open(path).and_then(|file| io::read_to_string(file.take(64)));
    start.is_ok_and(|start| start.starts_with(VAULT_START) || key::is_key(&start))
}
