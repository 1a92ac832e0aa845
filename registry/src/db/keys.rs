//! Login keys, and the values that can be used only once.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{Key, Time};

use super::query::parse_optional;
use super::{Change, Sql};
use crate::error::Result;

type KeyRow = (String, Option<String>, i64, String, i64);

fn key((fingerprint, user, approved, address, created_at): KeyRow) -> Result<Key> {
    let (user, created_at) = (parse_optional(user)?, Time::from_millis(created_at));
    Ok(Key { fingerprint, user, approved: approved != 0, address, created_at })
}

impl Sql<'_> {
    pub(crate) async fn key(&mut self, fingerprint: &str) -> Result<Option<Key>> {
        let query = "SELECT fingerprint, username, approved, address, created_at FROM login_keys
                     WHERE fingerprint = $1";
        self.first(query, &[&fingerprint]).await?.map(key).transpose()
    }

    pub(crate) async fn keys(&mut self) -> Result<Vec<Key>> {
        let query = "SELECT fingerprint, username, approved, address, created_at FROM login_keys
                     ORDER BY created_at";
        self.all(query, &[]).await?.into_iter().map(key).collect()
    }

    /// Deletes the keys that have waited for approval since before `cutoff`, and counts those still
    /// waiting.
    pub(crate) async fn count_pending_keys(&mut self, cutoff: Time) -> Result<u64> {
        let delete = "DELETE FROM login_keys WHERE approved = 0 AND created_at < $1";
        self.send(delete, &[&cutoff]).await?;
        self.number("SELECT COUNT(*) FROM login_keys WHERE approved = 0", &[]).await
    }

    pub(crate) async fn add_pending_key(
        &mut self,
        fingerprint: &str,
        claimed_user: &Option<Username>,
        address: &str,
    ) -> Result<()> {
        self.record(Change::new("key.request", fingerprint).detail(format!("from {address}")));
        let insert = "INSERT INTO login_keys (fingerprint, username, address, created_at)
                      VALUES ($1, $2, $3, $4)";
        self.send(insert, &[&fingerprint, claimed_user, &address, &Time::now()]).await
    }

    pub(crate) async fn approve_key(&mut self, fingerprint: &str, user: &Username) -> Result<()> {
        self.record(Change::new("key.approve", fingerprint).detail(format!("for {user}")));
        let update = "UPDATE login_keys SET approved = 1, username = $2 WHERE fingerprint = $1";
        self.send(update, &[&fingerprint, user]).await
    }

    /// Deletes a key, and revokes the tokens that were issued for its logins.
    pub(crate) async fn remove_key(&mut self, fingerprint: &str) -> Result<()> {
        self.record(Change::new("key.remove", fingerprint).narrowing(true));
        self.send("UPDATE tokens SET revoked = 1 WHERE fingerprint = $1", &[&fingerprint]).await?;
        self.send("DELETE FROM login_keys WHERE fingerprint = $1", &[&fingerprint]).await
    }

    pub(crate) async fn is_nonce_used(&mut self, nonce: &str) -> Result<bool> {
        self.exists("SELECT 1 FROM used_nonces WHERE nonce = $1", &[&nonce]).await
    }

    /// Returns false if the nonce was used before, or has expired.
    pub(crate) async fn use_nonce(&mut self, nonce: &str, expires_at: Time) -> Result<bool> {
        let now = Time::now();
        self.send("DELETE FROM used_nonces WHERE expires_at < $1", &[&now]).await?;
        let insert =
            "INSERT INTO used_nonces (nonce, expires_at) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        Ok(expires_at >= now && self.execute(insert, &[&nonce, &expires_at]).await?)
    }
}
