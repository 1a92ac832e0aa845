//! The SSH key with which `login --key` signs in.

use std::path::{Path, PathBuf};

use mcpdepot_manifests::api::Challenge;
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey};

use super::error::{OciError, Result};
use crate::sys::atomic;

/// An ed25519 key in OpenSSH's format.
pub(crate) struct LoginKey {
    pub(super) path: PathBuf,
    key: PrivateKey,
}

impl LoginKey {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let path = std::path::absolute(path)?;
        let text = fs_err::read_to_string(&path)?;
        match PrivateKey::from_openssh(text.trim()) {
            Ok(key) if key.algorithm() == Algorithm::Ed25519 => Ok(Self { path, key }),
            Ok(key) => {
                Err(OciError::Key { file: path, cause: format!("its type is {}", key.algorithm()) })
            }
            Err(_) if text.starts_with("ssh-") => Err(OciError::Key {
                file: path,
                cause: "it is a public key, but the private key is needed".to_owned(),
            }),
            Err(error) => Err(OciError::Key { file: path, cause: error.to_string() }),
        }
    }

    /// Reads the key at `path`. If the file does not exist, this first generates a key there.
    pub(crate) fn read_or_generate(path: &Path) -> Result<Self> {
        if !path.exists() {
            let key = PrivateKey::random(&mut ssh_key::rand_core::OsRng, Algorithm::Ed25519);
            let text = key.and_then(|key| key.to_openssh(LineEnding::LF));
            atomic::write(path, text.map_err(std::io::Error::other)?.as_bytes())?;
        }
        Self::read(path)
    }

    pub(crate) fn has_passphrase(&self) -> bool {
        self.key.is_encrypted()
    }

    pub(crate) fn unlock(self, passphrase: &str) -> Result<Self> {
        let key =
            self.key.decrypt(passphrase).map_err(|_| self.unusable("the passphrase is wrong"))?;
        Ok(Self { key, ..self })
    }

    pub(super) fn sign(&self, challenge: &str) -> Result<String> {
        let signature = self.key.sign(Challenge::PURPOSE, HashAlg::Sha512, challenge.as_bytes());
        signature.and_then(|signed| signed.to_pem(LineEnding::LF)).map_err(|e| self.unusable(e))
    }

    fn unusable(&self, cause: impl ToString) -> OciError {
        OciError::Key { file: self.path.clone(), cause: cause.to_string() }
    }
}
