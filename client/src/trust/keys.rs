//! The files that hold signing keys.

use std::io::Write;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::signature::{PrivateKey, PublicKey};
use mcpdepot_manifests::text::{Diagnostic, TextFile};
use toml::Spanned;

use super::TrustedKey;
use super::error::{Result, TrustError};
use crate::sys::{Readers, create_file};

/// A file that should hold a private key.
pub(crate) struct PrivateKeyFile(TextFile);

impl PrivateKeyFile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Ok(Self(TextFile::required(path)?))
    }

    pub(crate) fn has_passphrase(&self) -> bool {
        PrivateKey::needs_passphrase(&self.0.text)
    }

    pub(crate) fn key(&self, passphrase: Option<&str>) -> Result<PrivateKey> {
        let TextFile { path, text } = &self.0;
        Ok(match passphrase {
            Some(passphrase) => PrivateKey::from_encrypted_pem(text, passphrase)
                .map_err(|error| Diagnostic::new(path, error)),
            None => PrivateKey::from_pem(text).map_err(|error| {
                Diagnostic::new(path, error).suggest("create a key pair with `mcpdepot keygen`")
            }),
        }?)
    }
}

pub(crate) fn read_public_key(path: &Path) -> Result<PublicKey, Diagnostic> {
    PublicKey::from_pem(&TextFile::required(path)?.text)
        .map_err(|error| Diagnostic::new(path, error))
}

/// Reads a key that `file` lists, either in PEM form or as a path from the file's folder.
pub(crate) fn listed_key(
    file: &TextFile,
    written: &Spanned<String>,
) -> Result<TrustedKey, Diagnostic> {
    let (key, path) = match written.get_ref() {
        pem if pem.contains("-----") => {
            (PublicKey::from_pem(pem).map_err(|why| file.diagnostic(written.span(), why))?, None)
        }
        path => (read_public_key(&file.path.with_file_name("").join(path))?, Some(path.clone())),
    };
    Ok(TrustedKey { key, allow_unnamed: false, path })
}

/// Generates a key pair, and writes it to `NAME.key` and `NAME.pub`. Fails if either file exists.
pub(crate) fn generate_keys(
    name: &Path,
    passphrase: Option<&str>,
) -> Result<([PathBuf; 2], PublicKey)> {
    let (key, paths) =
        (PrivateKey::generate(), ["key", "pub"].map(|end| name.with_added_extension(end)));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(TrustError::Exists(taken.clone()));
    }
    let private = passphrase.map_or_else(|| key.to_pem(), |words| key.to_encrypted_pem(words));
    for (path, (text, readers)) in
        paths.iter().zip([(private, Readers::Owner), (key.public().to_pem(), Readers::Everyone)])
    {
        let mut file = create_file(path, readers)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
    }
    Ok((paths, key.public()))
}
