//! The vault: each connector's secrets and OAuth tokens, sealed with AES-256-GCM.
//!
//! Whose entries there are is not secret, so a connector that has none starts without the key. An
//! entry is sealed together with its holder's name, and cannot be moved to another.

mod key;
mod leftovers;

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcpdepot_manifests::connector::{Connector, origin};
use serde::{Deserialize, Serialize};

use self::key::{Key, KeyName};
pub(crate) use self::key::{KeyStorage, VARIABLE};
use crate::client::Client;
use crate::config::{Identity, Secret, state_file};
use crate::error::{Fault, Result};
use crate::run::Authorization;
use crate::sys::{atomic, blocking};

#[derive(Debug, thiserror::Error)]
pub(crate) enum VaultError {
    #[error("{0} is not 32 bytes in base64")]
    NotAKey(&'static str),
    #[error("the key in {0} is not the one that the vault was sealed with")]
    WrongKey(String),
    #[error("the vault's key is kept in {place}, {why}")]
    NoKey { place: String, why: String },
    #[error("{} is damaged", .0.display())]
    Damaged(PathBuf),
    #[error("with {VARIABLE} set, the new key has to be given in {}", key::NEXT)]
    NoNextKey,
}

impl VaultError {
    pub(crate) fn hint(&self) -> &'static str {
        match self {
            Self::NotAKey(_) | Self::NoNextKey => "`openssl rand -base64 32` makes a key",
            Self::WrongKey(_) | Self::NoKey { .. } => {
                "nothing was changed; if the key is lost, move vault.json away and set the secrets again"
            }
            Self::Damaged(_) => {
                "nothing was changed; restore the file, or move it away and set the secrets again"
            }
        }
    }
}

/// Whom an entry belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SecretOwner {
    /// A connector's identity.
    pub connector: String,
    /// Where its credentials go, if it is remote. A version that sends them elsewhere is a stranger.
    pub origin: Option<String>,
}

impl SecretOwner {
    pub(crate) fn of(identity: &Identity, connector: &Connector) -> Self {
        Self { connector: identity.to_string(), origin: connector.origin() }
    }

    /// The first release stored an origin as the publisher had spelled it.
    fn normalized(&self) -> Self {
        Self { origin: self.origin.as_deref().map(origin::normalize), ..self.clone() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct VaultEntry {
    pub secrets: BTreeMap<String, Secret>,
    pub authorization: Option<Authorization>,
}

pub(crate) type VaultEntries = BTreeMap<SecretOwner, VaultEntry>;

/// The file.
#[derive(Serialize, Deserialize)]
struct Vault {
    key: KeyName,
    entries: Vec<Sealed>,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    #[serde(flatten)]
    holder: SecretOwner,
    sealed: String,
}

impl Client {
    /// The entries of the holders that are `wanted`.
    pub(crate) async fn read_vault(
        &self,
        wanted: impl Fn(&SecretOwner) -> bool + Send + 'static,
    ) -> Result<VaultEntries> {
        let client = self.clone();
        if !self.home.vault().try_exists()? {
            return Ok(VaultEntries::new());
        }
        blocking(move || {
            // Or its key could be rotated away between reading the one and the other.
            let lock = client.vault_lock()?;
            lock.lock_shared()?;
            let Some(mut vault) = client.vault_file()? else {
                return Ok(VaultEntries::new());
            };
            vault.entries.retain(|entry| wanted(&entry.holder.normalized()));
            if vault.entries.is_empty() {
                return Ok(VaultEntries::new());
            }
            client.unseal(&Key::find(&client.home, &vault.key)?, vault)
        })
        .await
    }

    pub(crate) async fn vault_entry(&self, holder: &SecretOwner) -> Result<VaultEntry> {
        let wanted = holder.clone();
        let mut entries = self.read_vault(move |holder| *holder == wanted).await?;
        Ok(entries.remove(holder).unwrap_or_default())
    }

    /// Changes the vault, in turn with any other process that does.
    pub(crate) async fn change_vault<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut VaultEntries) -> T + Send + 'static,
    ) -> Result<T> {
        let client = self.clone();
        blocking(move || {
            let (_lock, opened) = client.open_vault()?;
            let (key, mut entries) =
                opened.map_or((None, VaultEntries::new()), |(k, e)| (Some(k), e));
            let outcome = change(&mut entries);
            entries.retain(|_, entry| !entry.secrets.is_empty() || entry.authorization.is_some());
            match key {
                Some(key) => client.write_vault(&key, &entries)?,
                None if entries.is_empty() => {}
                None => client.write_vault(&Key::first(&client)?, &entries)?,
            }
            Ok(outcome)
        })
        .await
    }

    /// Seals the vault with a new key, and says where that is kept; `None` if there is no vault.
    pub(crate) async fn rotate_vault_key(&self) -> Result<Option<KeyStorage>> {
        let client = self.clone();
        blocking(move || {
            let (_lock, Some((old, entries))) = client.open_vault()? else { return Ok(None) };
            // In this order, a crash leaves the vault with a key that is still kept.
            let new = Key::next(&client)?;
            old.name.note_if_in_keyring(&client.home)?;
            client.write_vault(&new, &entries)?;

            Ok(Some(new.name.kept_in))
        })
        .await
    }

    /// All of it is opened, so that what is damaged is never written over.
    fn open_vault(&self) -> Result<(std::fs::File, Option<(Key, VaultEntries)>)> {
        let lock = self.vault_lock()?;
        lock.lock()?;
        let open = |vault: Vault| {
            let key = Key::find(&self.home, &vault.key)?;
            self.unseal(&key, vault).map(|entries| (key, entries))
        };
        Ok((lock, self.vault_file()?.map(open).transpose()?))
    }

    fn vault_file(&self) -> Result<Option<Vault>> {
        match state_file::read(&self.home.vault()) {
            Err(Fault::Diagnostic(_)) => Err(VaultError::Damaged(self.home.vault()).into()),
            read => read,
        }
    }

    fn vault_lock(&self) -> std::io::Result<std::fs::File> {
        atomic::lock_file(&self.home.vault().with_extension("lock"))
    }

    fn unseal(&self, key: &Key, vault: Vault) -> Result<VaultEntries> {
        let mut entries = VaultEntries::new();
        for Sealed { holder, sealed } in vault.entries {
            let plain = key.open(&sealed, &context(&holder));
            let entry = plain.and_then(|plain| serde_json::from_slice(&plain).ok());
            let VaultEntry { secrets, authorization } =
                entry.ok_or_else(|| VaultError::Damaged(self.home.vault()))?;
            // Two spellings of one origin become one entry.
            let merged = entries.entry(holder.normalized()).or_default();
            merged.secrets.extend(secrets);
            merged.authorization = authorization.or(merged.authorization.take());
        }
        Ok(entries)
    }

    fn write_vault(&self, key: &Key, entries: &VaultEntries) -> Result<()> {
        let seal = |(holder, entry): (&SecretOwner, &VaultEntry)| {
            let sealed = key.seal(&serde_json::to_vec(entry)?, &context(holder))?;
            Ok(Sealed { holder: holder.clone(), sealed })
        };
        let entries = entries.iter().map(seal).collect::<std::io::Result<_>>()?;
        let vault = Vault { key: key.name.clone(), entries };
        atomic::write(&self.home.vault(), &state_file::encode(&vault)?)?;
        leftovers::remove(&self.home, &key.name).iter().for_each(|failure| self.warn(failure));
        Ok(())
    }
}

/// What an entry is authenticated with, beside its content.
fn context(SecretOwner { connector, origin }: &SecretOwner) -> Vec<u8> {
    format!("{connector}\0{}", origin.as_deref().unwrap_or_default()).into_bytes()
}
