//! Clients' requests to log in, which wait until a person confirms them in a browser.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::Time;

use super::Sql;
use super::query::{parse_optional, unsigned};
use crate::error::Result;
use crate::token::HashedToken;

impl Sql<'_> {
    /// Deletes the requests that have expired. Returns how many are left in all, and how many of
    /// those came from `address`.
    pub(crate) async fn count_device_logins(&mut self, address: &str) -> Result<[u64; 2]> {
        self.send("DELETE FROM device_logins WHERE expires_at <= $1", &[&Time::now()]).await?;
        let query = "SELECT COUNT(*), COUNT(CASE WHEN address = $1 THEN 1 END) FROM device_logins";
        let counts: (i64, i64) = self.first(query, &[&address]).await?.unwrap_or_default();
        Ok([counts.0, counts.1].map(unsigned))
    }

    /// Returns false if the code is in use.
    pub(crate) async fn add_device_login(
        &mut self,
        hash: &HashedToken,
        user_code: &str,
        address: &str,
        expires_at: Time,
    ) -> Result<bool> {
        let insert = "INSERT INTO device_logins (hash, user_code, address, expires_at)
                      VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.execute(insert, &[&hash.as_str(), &user_code, &address, &expires_at]).await
    }

    /// Whether a request with this code waits, and came from `address`.
    pub(crate) async fn is_device_login_from(
        &mut self,
        user_code: &str,
        address: &str,
    ) -> Result<bool> {
        let query = "SELECT 1 FROM device_logins WHERE user_code = $1 AND address = $2";
        self.exists(query, &[&user_code, &address]).await
    }

    /// Returns false if no request with this code waits.
    pub(crate) async fn confirm_device_login(
        &mut self,
        user_code: &str,
        user: &Username,
    ) -> Result<bool> {
        let update = "UPDATE device_logins SET username = $2
                      WHERE user_code = $1 AND username IS NULL AND expires_at > $3";
        self.execute(update, &[&user_code, user, &Time::now()]).await
    }

    /// Returns `None` if there is no such request, and otherwise who has confirmed it, if anyone.
    pub(crate) async fn device_login(
        &mut self,
        hash: &HashedToken,
    ) -> Result<Option<Option<Username>>> {
        let query = "SELECT username FROM device_logins WHERE hash = $1 AND expires_at > $2";
        let row = self.first(query, &[&hash.as_str(), &Time::now()]).await?;
        row.map(|(user,)| parse_optional(user)).transpose()
    }

    pub(crate) async fn remove_device_login(&mut self, hash: &HashedToken) -> Result<bool> {
        self.execute("DELETE FROM device_logins WHERE hash = $1", &[&hash.as_str()]).await
    }
}
