//! The vault's master key, and the three places where it can be kept.

use std::io;
use std::path::PathBuf;

use aes_gcm::aead::{Aead, Payload};
use aes_gcm::{Aes256Gcm, KeyInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use mcpdepot_manifests::Digest;
use serde::{Deserialize, Serialize};

use super::VaultError;
use super::error::Result;
use crate::config::{Home, Reporter};
use crate::sys::{atomic, unless_missing, variable};

pub(crate) const VARIABLE: &str = "MCPDEPOT_VAULT_KEY";
pub(super) const NEW_KEY_VARIABLE: &str = "MCPDEPOT_NEW_VAULT_KEY";
/// The extension of an empty marker file, which records that a key is in the keyring.
pub(super) const KEYRING_MARKER: &str = "keyring";
const NO_KEYRING: &str = "MCPDEPOT_NO_KEYRING";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyStorage {
    Environment,
    Keyring,
    File,
}

/// The vault file's record of which key it uses, and where that key is stored. The hash makes it
/// possible to distinguish a wrong key from a damaged vault.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeyName {
    hash: Digest,
    pub kept_in: KeyStorage,
}

impl KeyName {
    /// Returns the name of the key's file or keyring entry. Each key has a different name, so the
    /// old and the new key can both exist during a rotation.
    pub(super) fn label(&self) -> String {
        format!("vault-{}", &self.hash.hex()[..16])
    }

    /// Writes a marker file if this key is in the keyring. A keyring cannot be listed, so the
    /// marker is how a later write finds the key and deletes it if it has become stale.
    pub(super) fn mark_if_in_keyring(&self, home: &Home) -> io::Result<()> {
        match self.kept_in {
            KeyStorage::Keyring => atomic::write(&self.keyring_marker(home), b""),
            _ => Ok(()),
        }
    }

    fn keyring_marker(&self, home: &Home) -> PathBuf {
        home.vault_key(&self.label()).with_extension(KEYRING_MARKER)
    }
}

pub(super) fn is_label(text: &str) -> bool {
    let hash = text.strip_prefix("vault-").unwrap_or_default();
    hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_key(text: &str) -> bool {
    Key::parse(text, KeyStorage::File).is_some()
}

fn keyring_entry(label: &str) -> Result<keyring::Entry, String> {
    if variable(NO_KEYRING).is_some() {
        return Err(format!("{NO_KEYRING} is set"));
    }
    keyring::Entry::new("mcpdepot", label).map_err(|error| error.to_string())
}

pub(super) fn remove_from_keyring(label: &str) -> Result<(), String> {
    match keyring_entry(label)?.delete_credential() {
        Ok(()) | Err(keyring::Error::NoEntry) => Ok(()),
        Err(error) => Err(error.to_string()),
    }
}

pub(super) struct Key {
    bytes: [u8; 32],
    pub name: KeyName,
}

impl Key {
    fn new(bytes: [u8; 32], kept_in: KeyStorage) -> Self {
        Self { bytes, name: KeyName { hash: Digest::of(&bytes), kept_in } }
    }

    fn parse(text: &str, kept_in: KeyStorage) -> Option<Self> {
        Some(Self::new(BASE64_STANDARD.decode(text.trim()).ok()?.try_into().ok()?, kept_in))
    }

    fn from_variable(name: &'static str) -> Result<Option<Self>, VaultError> {
        let parse = |text: String| {
            Self::parse(&text, KeyStorage::Environment).ok_or(VaultError::NotAKey(name))
        };
        variable(name).map(parse).transpose()
    }

    /// Loads the vault's key from `MCPDEPOT_VAULT_KEY` if that is set, and otherwise from the
    /// storage that `name` records.
    pub(super) fn find(home: &Home, name: &KeyName) -> Result<Self, VaultError> {
        let file = home.vault_key(&name.label());
        let (place, text) = match (Self::from_variable(VARIABLE)?, name.kept_in) {
            (Some(key), _) => (VARIABLE.to_owned(), Ok(BASE64_STANDARD.encode(key.bytes))),
            (_, KeyStorage::Environment) => {
                (VARIABLE.to_owned(), Err("which is not set".to_owned()))
            }
            (_, KeyStorage::Keyring) => {
                let text = keyring_entry(&name.label())
                    .and_then(|entry| entry.get_password().map_err(|e| e.to_string()));
                (
                    "the keyring".to_owned(),
                    text.map_err(|why| format!("which did not return it: {why}")),
                )
            }
            (_, KeyStorage::File) => {
                let text = std::fs::read_to_string(&file);
                (
                    file.display().to_string(),
                    text.map_err(|why| format!("which cannot be read: {why}")),
                )
            }
        };
        let text = text.map_err(|why| VaultError::NoKey { place: place.clone(), why })?;
        let key = Self::parse(&text, name.kept_in).filter(|key| key.name.hash == name.hash);
        key.ok_or(VaultError::WrongKey(place))
    }

    /// Returns the key in `MCPDEPOT_VAULT_KEY`, or else generates and stores a key.
    pub(super) fn for_new_vault(home: &Home, reporter: &Reporter) -> Result<Self> {
        Self::from_variable(VARIABLE)?.map_or_else(|| Self::generate(home, reporter), Ok)
    }

    /// Returns the key in `MCPDEPOT_NEW_VAULT_KEY`. If that variable is not set, this generates and
    /// stores a key, or fails if the old key came from `MCPDEPOT_VAULT_KEY`.
    pub(super) fn for_rotation(home: &Home, reporter: &Reporter) -> Result<Self> {
        match Self::from_variable(NEW_KEY_VARIABLE)? {
            Some(key) => Ok(key),
            None if variable(VARIABLE).is_some() => Err(VaultError::NoNewKey),
            None => Self::generate(home, reporter),
        }
    }

    fn generate(home: &Home, reporter: &Reporter) -> Result<Self> {
        let mut key = Self::new(random()?, KeyStorage::Keyring);
        let text = BASE64_STANDARD.encode(key.bytes);
        let stored = match keyring_entry(&key.name.label()) {
            Ok(entry) => {
                key.name.mark_if_in_keyring(home)?;
                entry.set_password(&text).map_err(|error| error.to_string())
            }
            Err(why) => Err(why),
        };
        if let Err(why) = stored {
            unless_missing(fs_err::remove_file(key.name.keyring_marker(home)))?;
            let file = home.vault_key(&key.name.label());
            atomic::write(&file, text.as_bytes())?;
            key.name.kept_in = KeyStorage::File;
            reporter.warn(&format!(
                "no keyring is available ({why}), so the vault's key is in {}, \
                 a file that only you can read",
                file.display()
            ));
        }
        Ok(key)
    }

    /// Encrypts `msg`, and returns a random nonce followed by the ciphertext, in base64.
    pub(super) fn seal(&self, msg: &[u8], aad: &[u8]) -> io::Result<String> {
        let nonce: [u8; 12] = random()?;
        let sealed = self.cipher().encrypt(&nonce.into(), Payload { msg, aad });
        let sealed = sealed.map_err(|_| io::Error::other("the secrets are too long to encrypt"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &sealed].concat()))
    }

    /// Decrypts the output of [`seal`](Self::seal). Returns `None` if it is malformed or fails
    /// authentication.
    pub(super) fn open(&self, sealed: &str, aad: &[u8]) -> Option<Vec<u8>> {
        let bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<12>()?;
        self.cipher().decrypt(nonce.into(), Payload { msg, aad }).ok()
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.bytes.into())
    }
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(io::Error::other)?;
    Ok(bytes)
}
