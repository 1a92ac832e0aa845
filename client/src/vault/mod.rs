//! The vault, which holds each connector's secrets and OAuth tokens, encrypted with AES-256-GCM.
//!
//! The names of the entries' owners are not encrypted, so a connector that has no entry can start
//! without the key. Each entry is encrypted with its owner's name as associated data, so it cannot
//! be moved to another owner.

mod authorization;
mod error;
mod key;
mod leftovers;
mod secrets;

use std::collections::BTreeMap;

use mcpdepot_manifests::connector::{Connector, origin};
use serde::{Deserialize, Serialize};

pub(crate) use self::authorization::Authorization;
use self::error::Result;
pub(crate) use self::error::VaultError;
use self::key::{Key, KeyName};
pub(crate) use self::key::{KeyStorage, VARIABLE};
pub(crate) use self::secrets::SecretName;
use crate::config::{ConfigFileError, Home, Identity, Reporter, Secret, state_file};
use crate::sys::{atomic, blocking};

/// The connector that a vault entry belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct SecretOwner {
    /// A connector's identity.
    pub connector: String,
    /// For a remote connector, the origin that its credentials are sent to. A version with a
    /// different origin is a different owner, and does not get these secrets.
    pub origin: Option<String>,
}

impl SecretOwner {
    pub(crate) fn of(identity: &Identity, connector: &Connector) -> Self {
        Self { connector: identity.to_string(), origin: connector.origin() }
    }

    /// The owner of the editors' entries that `import` has replaced. No connector has this name.
    pub(crate) fn import() -> Self {
        Self { connector: "(import)".to_owned(), origin: None }
    }

    /// Returns this owner with its origin normalized. Vaults that the first release wrote have each
    /// origin as the publisher spelled it.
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

/// The content of `vault.json`.
#[derive(Serialize, Deserialize)]
struct VaultFile {
    key: KeyName,
    entries: Vec<Sealed>,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    #[serde(flatten)]
    owner: SecretOwner,
    sealed: String,
}

#[derive(Clone)]
pub(crate) struct Vault {
    home: Home,
    reporter: Reporter,
}

impl Vault {
    pub(crate) fn new(home: &Home, reporter: &Reporter) -> Self {
        Self { home: home.clone(), reporter: reporter.clone() }
    }

    /// Decrypts and returns the entries of the owners for which `wanted` returns true.
    pub(crate) async fn read(
        &self,
        wanted: impl Fn(&SecretOwner) -> bool + Send + 'static,
    ) -> Result<VaultEntries> {
        let this = self.clone();
        if !self.home.vault().try_exists()? {
            return Ok(VaultEntries::new());
        }
        blocking(move || {
            // Without this lock, the key could be rotated after we read the vault and before we
            // read the key.
            let lock = this.lock_file()?;
            lock.lock_shared()?;
            let Some(mut vault) = this.read_file()? else {
                return Ok(VaultEntries::new());
            };
            vault.entries.retain(|entry| wanted(&entry.owner.normalized()));
            if vault.entries.is_empty() {
                return Ok(VaultEntries::new());
            }
            this.unseal(&Key::find(&this.home, &vault.key)?, vault)
        })
        .await
    }

    pub(crate) async fn entry(&self, owner: &SecretOwner) -> Result<VaultEntry> {
        let wanted = owner.clone();
        let mut entries = self.read(move |owner| *owner == wanted).await?;
        Ok(entries.remove(owner).unwrap_or_default())
    }

    /// Applies `change` to the vault's entries and saves them. A lock keeps other processes from
    /// changing the vault at the same time.
    pub(crate) async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut VaultEntries) -> T + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || {
            let (_lock, opened) = this.open_exclusive()?;
            let (key, mut entries) =
                opened.map_or((None, VaultEntries::new()), |(k, e)| (Some(k), e));
            let outcome = change(&mut entries);
            entries.retain(|_, entry| !entry.secrets.is_empty() || entry.authorization.is_some());
            match key {
                Some(key) => this.write(&key, &entries)?,
                None if entries.is_empty() => {}
                None => this.write(&Key::for_new_vault(&this.home, &this.reporter)?, &entries)?,
            }
            Ok(outcome)
        })
        .await
    }

    /// Encrypts the vault with a new key, and returns where that key is stored. Returns `None` if
    /// there is no vault.
    pub(crate) async fn rotate_key(&self) -> Result<Option<KeyStorage>> {
        let this = self.clone();
        blocking(move || {
            let (_lock, Some((old, entries))) = this.open_exclusive()? else { return Ok(None) };
            // Store the new key, then write the vault, and only then delete the old key. After a
            // crash at any point, the key that the vault needs still exists.
            let new = Key::for_rotation(&this.home, &this.reporter)?;
            old.name.mark_if_in_keyring(&this.home)?;
            this.write(&new, &entries)?;

            Ok(Some(new.name.kept_in))
        })
        .await
    }

    /// Takes the exclusive lock and decrypts every entry. This fails if any entry is damaged, so a
    /// damaged vault is never overwritten.
    fn open_exclusive(&self) -> Result<(std::fs::File, Option<(Key, VaultEntries)>)> {
        let lock = self.lock_file()?;
        lock.lock()?;
        let open = |vault: VaultFile| {
            let key = Key::find(&self.home, &vault.key)?;
            self.unseal(&key, vault).map(|entries| (key, entries))
        };
        Ok((lock, self.read_file()?.map(open).transpose()?))
    }

    fn read_file(&self) -> Result<Option<VaultFile>> {
        match state_file::read(&self.home.vault()) {
            Err(ConfigFileError::Diagnostic(_)) => Err(VaultError::Damaged(self.home.vault())),
            read => Ok(read?),
        }
    }

    fn lock_file(&self) -> std::io::Result<std::fs::File> {
        atomic::lock_file(&self.home.vault().with_extension("lock"))
    }

    fn unseal(&self, key: &Key, vault: VaultFile) -> Result<VaultEntries> {
        let mut entries = VaultEntries::new();
        for Sealed { owner, sealed } in vault.entries {
            let plain = key.open(&sealed, &associated_data(&owner));
            let entry = plain.and_then(|plain| serde_json::from_slice(&plain).ok());
            let VaultEntry { secrets, authorization } =
                entry.ok_or_else(|| VaultError::Damaged(self.home.vault()))?;
            // Merge entries whose origins differ only in spelling.
            let merged = entries.entry(owner.normalized()).or_default();
            merged.secrets.extend(secrets);
            merged.authorization = authorization.or(merged.authorization.take());
        }
        Ok(entries)
    }

    fn write(&self, key: &Key, entries: &VaultEntries) -> Result<()> {
        let seal = |(owner, entry): (&SecretOwner, &VaultEntry)| {
            let sealed = key.seal(&serde_json::to_vec(entry)?, &associated_data(owner))?;
            Ok(Sealed { owner: owner.clone(), sealed })
        };
        let entries = entries.iter().map(seal).collect::<std::io::Result<_>>()?;
        let vault = VaultFile { key: key.name.clone(), entries };
        atomic::write(&self.home.vault(), &state_file::encode(&vault)?)?;
        leftovers::remove(&self.home, &key.name)
            .iter()
            .for_each(|failure| self.reporter.warn(failure));
        Ok(())
    }
}

/// Returns the associated data for AES-GCM, which binds an entry to its owner.
fn associated_data(SecretOwner { connector, origin }: &SecretOwner) -> Vec<u8> {
    format!("{connector}\0{}", origin.as_deref().unwrap_or_default()).into_bytes()
}
