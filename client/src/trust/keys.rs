//! The files that hold signing keys.

use std::io::Write;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::signature::{PrivateKey, PublicKey};
use mcpdepot_manifests::text::{Diagnostic, TextFile};

use super::error::{Result, TrustError};
use crate::sys::{Readers, create_file};

pub(crate) fn read_private_key(path: &Path) -> Result<PrivateKey> {
    let diagnostic =
        |error| Diagnostic::new(path, error).suggest("create a key pair with `mcpdepot keygen`");
    Ok(PrivateKey::from_pem(&TextFile::required(path)?.text).map_err(diagnostic)?)
}

pub(crate) fn read_public_key(path: &Path) -> Result<PublicKey> {
    Ok(PublicKey::from_pem(&TextFile::required(path)?.text)
        .map_err(|error| Diagnostic::new(path, error))?)
}

/// Generates a key pair, and writes it to `NAME.key` and `NAME.pub`. Fails if either file exists.
pub(crate) fn generate_keys(name: &Path) -> Result<([PathBuf; 2], PublicKey)> {
    let (key, paths) =
        (PrivateKey::generate(), ["key", "pub"].map(|end| name.with_added_extension(end)));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(TrustError::Exists(taken.clone()));
    }
    for (path, (text, readers)) in paths
        .iter()
        .zip([(key.to_pem(), Readers::Owner), (key.public().to_pem(), Readers::Everyone)])
    {
        let mut file = create_file(path, readers)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
    }
    Ok((paths, key.public()))
}
