//! Working from a home folder that cannot be written to, as in a container image.

use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::Digest;

use super::native;

pub(super) fn is_read_only(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied)
}

/// Ignores the refusal of a write that the command can do without.
pub(crate) fn unless_read_only(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if is_read_only(&error) { Ok(()) } else { Err(error) })
}

/// Returns `folder` if it can be written to or created. Otherwise returns a substitute for it, in
/// the system's folder for temporary files. Each call gives the same substitute, and does not
/// create it.
pub(crate) fn writable_or_substitute(folder: &Path) -> io::Result<PathBuf> {
    if folder.ancestors().find(|nearest| nearest.exists()).is_none_or(native::is_writable) {
        return Ok(folder.to_owned());
    }
    let substitutes = native::own_temporary_folder();
    native::claim_folder(&substitutes).map_err(|error| {
        let (folder, substitutes) = (folder.display(), substitutes.display());
        let why = format!("cannot write in {folder}, or in {substitutes} in its place (TMPDIR chooses another): {error}");
        io::Error::new(error.kind(), why)
    })?;
    Ok(substitutes.join(&Digest::of(folder.as_os_str().as_encoded_bytes()).hex()[..16]))
}

/// The folder that holds all the substitutes, if there are any.
pub(crate) fn substitutes() -> Option<PathBuf> {
    Some(native::own_temporary_folder()).filter(|folder| folder.exists())
}
