//! Signs values that the server hands out, such as grants, so that it can trust them when they come
//! back without having stored them.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

use crate::db::{Database, Dialect};
use crate::error::Result;
use crate::sys::random_hex;

const KEY_NAME: &str = "signing";

pub(crate) struct Signer(Hmac<Sha256>);

impl Signer {
    /// Loads the registry's signing key, which the first start makes.
    pub(crate) async fn load(db: &Database) -> Result<Self> {
        let key = match db.read(async |sql| sql.secret(KEY_NAME).await).await? {
            Some(key) => key,
            None => {
                let key = random_hex::<32>();
                db.write("(server)", async |sql| sql.add_secret(KEY_NAME, &key).await).await?;
                key
            }
        };
        Ok(Self(Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length")))
    }

    /// A unique id for this registry, shared by all its servers. Migrating to another kind of
    /// database changes the id, because the old database still exists and must count as a different
    /// registry.
    pub(crate) fn registry_id(&self, dialect: Dialect) -> String {
        let salt = match dialect {
            Dialect::Sqlite => -1,
            Dialect::Postgres => -2,
        };
        format!("{:016x}", self.mask(salt))
    }

    /// Encodes and signs `value`. The `prefix` says what the value is for, and the signature covers
    /// it too.
    pub(crate) fn seal(&self, prefix: &str, value: &impl Serialize) -> String {
        let json = serde_json::to_vec(value).expect("our own values have only string keys");
        let body = format!("{prefix}{}", BASE64.encode(json));
        let signature = self.0.clone().chain_update(&body).finalize().into_bytes();
        format!("{body}.{}", BASE64.encode(signature))
    }

    /// Derives 64 bits from `salt`. They cannot be computed without the signing key.
    pub(crate) fn mask(&self, salt: i64) -> u64 {
        let hash = self.0.clone().chain_update(format!("mask_{salt}")).finalize().into_bytes();
        hash.iter().take(8).fold(0, |bits, byte| bits << 8 | u64::from(*byte))
    }

    /// Returns the value in `sealed`, if its signature is ours and it has this `prefix`.
    pub(crate) fn open<T: DeserializeOwned>(&self, prefix: &str, sealed: &str) -> Option<T> {
        let (body, signature) = sealed.rsplit_once('.')?;
        self.0.clone().chain_update(body).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&BASE64.decode(body.strip_prefix(prefix)?).ok()?).ok()
    }
}
