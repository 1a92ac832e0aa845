//! Our own small files: replaced whole or not at all, and marked with their format.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use mcpdepot_manifests::text::Mistake;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Fault, Result};

/// The format of every JSON file that the client keeps.
const FORMAT: u32 = 1;

/// How the name of a file starts while it is being written.
pub(crate) const TEMPORARY_PREFIX: &str = ".tmp";

#[derive(Serialize, Deserialize)]
struct Marked<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// Replaces `path` with `bytes`, durably, as a file that only its owner can read.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, 0o600, None)
}

/// Likewise, as a file that others can read as far as the umask lets them.
pub(crate) fn write_shared(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, 0o666, None)
}

/// The umask applies to `mode`, and not to a mode that is `kept`.
pub(crate) fn replace(path: &Path, bytes: &[u8], mode: u32, kept: Option<u32>) -> io::Result<()> {
    // A link, as dotfile managers make, stays a link.
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .permissions(PermissionsExt::from_mode(mode))
        .tempfile_in(folder)?;
    kept.map_or(Ok(()), |mode| file.as_file().set_permissions(PermissionsExt::from_mode(mode)))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    fs_err::rename(file.into_temp_path().keep()?, &path)?;
    fs_err::File::open(folder)?.sync_all()
}

/// `content` as JSON, with the format's version.
pub(crate) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Marked { format: FORMAT, content })?)
}

/// Reads what [`encode`] made. `path` is only for errors.
pub(crate) fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    #[derive(Deserialize)]
    struct Mark {
        format: u32,
    }
    // serde's own message could quote a secret.
    let damaged = |error: serde_json::Error| {
        Mistake::new(path, "this file is damaged")
            .on_line(error.line())
            .suggest("mend or remove it")
    };
    if serde_json::from_slice::<Mark>(bytes).map_err(damaged)?.format > FORMAT {
        return Err(Fault::Newer(path.to_owned()));
    }
    Ok(serde_json::from_slice(bytes).map_err(damaged)?)
}

/// Reads a file that [`encode`] made, if it is there.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    unless_missing(fs_err::read(path))?.map(|bytes| decode(path, &bytes)).transpose()
}

/// Changes such a file, in turn with any other process that does.
pub(crate) fn update<F, T>(path: &Path, change: impl FnOnce(&mut F) -> T) -> Result<T>
where
    F: Default + Serialize + DeserializeOwned,
{
    let lock = lock_file(&path.with_extension("lock"))?;
    lock.lock()?;
    let mut content = read(path)?.unwrap_or_default();
    let outcome = change(&mut content);
    write(path, &encode(&content)?)?;
    Ok(outcome)
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Opens a file whose only use is to be locked.
pub(crate) fn lock_file(path: &Path) -> io::Result<std::fs::File> {
    path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    Ok(fs_err::File::options().read(true).write(true).create(true).open(path)?.into_parts().0)
}
