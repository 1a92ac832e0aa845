//! The JSON files in which the client keeps its state. Each file records the version of its format.

use std::io;
use std::path::Path;

use mcpdepot_manifests::text::Diagnostic;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::{ConfigFileError, Result};
use crate::sys::{atomic, unless_missing};

/// The format version of every JSON file that the client keeps.
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Serializes `content` as JSON, and adds the format version.
pub(crate) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Versioned { format: FORMAT, content })?)
}

/// Parses the output of [`encode`]. `path` is used only in error messages.
pub(crate) fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct FormatOnly {
        format: u32,
    }
    // Leave out serde's own error message, because it could quote a secret.
    let damaged = |error: serde_json::Error| {
        Diagnostic::new(path, "this file is damaged")
            .on_line(error.line())
            .suggest("repair or remove the file")
    };
    if serde_json::from_slice::<FormatOnly>(bytes).map_err(damaged)?.format > FORMAT {
        return Err(ConfigFileError::Newer(path.to_owned()));
    }
    Ok(serde_json::from_slice(bytes).map_err(damaged)?)
}

/// Reads a state file, or returns `None` if it does not exist.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    unless_missing(fs_err::read(path))?.map(|bytes| decode(path, &bytes)).transpose()
}

/// Reads a state file, applies `change` and writes the file back. A lock keeps other processes from
/// updating the file at the same time.
pub(crate) fn update<F, T>(path: &Path, change: impl FnOnce(&mut F) -> T) -> Result<T>
where
    F: Default + Serialize + DeserializeOwned,
{
    let lock = atomic::lock_file(&path.with_extension("lock"))?;
    lock.lock()?;
    let mut content = read(path)?.unwrap_or_default();
    let outcome = change(&mut content);
    atomic::write(path, &encode(&content)?)?;
    Ok(outcome)
}
