//! A namespace's signing keys. They let the web pages say who signed a version. They do not change
//! which keys any client trusts.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{NewSigningKey, SigningKey};

use crate::access::Caller;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

const MAX_KEYS: usize = 50;

impl Depot {
    pub(crate) async fn signing_keys(
        &self,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<Vec<SigningKey>> {
        self.namespace(caller, namespace.clone()).await?;
        self.db.read(async |sql| sql.signing_keys(namespace).await).await
    }

    /// Registers a key. Repeating that with the same name changes nothing.
    pub(crate) async fn add_signing_key(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        NewSigningKey { name, key }: NewSigningKey,
    ) -> Result<SigningKey> {
        let name =
            SigningKey::parse_name(&name).map_err(|why| Error::BadRequest(why.to_owned()))?;
        let new = SigningKey::new(name, key);
        let add = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            let keys = sql.signing_keys(namespace).await?;
            let why = match keys.iter().find(|old| old.name == new.name || old.key == new.key) {
                Some(old) if old.name != new.name => {
                    format!("that key is already registered as {}", old.name)
                }
                Some(old) if old.key != new.key => {
                    format!("another key already has the name {}", old.name)
                }
                Some(_) => return Ok(()),
                None if keys.len() >= MAX_KEYS => {
                    format!("a namespace can have at most {MAX_KEYS} signing keys")
                }
                None => return sql.add_signing_key(namespace, &new).await,
            };
            Err(Error::Conflict(why))
        };
        self.db.write(caller.account_token()?.actor(), add).await?;
        Ok(new)
    }

    pub(crate) async fn remove_signing_key(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        name: &str,
    ) -> Result<SigningKey> {
        let remove = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            let key = sql.signing_keys(namespace).await?.into_iter().find(|key| key.name == name);
            let key = key.ok_or_else(|| Error::NotFound("such signing key".to_owned()))?;
            sql.remove_signing_key(namespace, &key).await.map(|()| key)
        };
        self.db.write(caller.account_token()?.actor(), remove).await
    }
}
