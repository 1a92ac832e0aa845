//! Leases, which let only one server do a job at a time. A lease expires by itself if its holder
//! crashes.

use std::time::Duration;

use mcpdepot_manifests::api::Time;

use super::Sql;
use crate::error::Result;

impl Sql<'_> {
    /// Takes or renews a lease. Returns false if another server holds it.
    pub(crate) async fn lease(&mut self, name: &str, holder: &str, time: Duration) -> Result<bool> {
        let upsert = "INSERT INTO leases VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE
                      SET holder = $2, expires_at = $3 WHERE leases.holder = $2 OR leases.expires_at <= $4";
        self.execute(upsert, &[&name, &holder, &Time::now().plus(time), &Time::now()]).await
    }

    /// Returns false if another server has taken the lease since, even if that has ended it again.
    pub(crate) async fn renew_lease(
        &mut self,
        name: &str,
        holder: &str,
        time: Duration,
    ) -> Result<bool> {
        let update = "UPDATE leases SET expires_at = $3 WHERE name = $1 AND holder = $2";
        self.execute(update, &[&name, &holder, &Time::now().plus(time)]).await
    }

    pub(crate) async fn end_lease(&mut self, name: &str, holder: &str) -> Result<()> {
        self.send("DELETE FROM leases WHERE name = $1 AND holder = $2", &[&name, &holder]).await
    }

    /// Clears the leases and deletion marks that a crash left behind. Only a server that knows that
    /// it is the only one may call this.
    pub(crate) async fn end_all_leases(&mut self) -> Result<()> {
        self.send("DELETE FROM leases", &[]).await?;
        self.send("UPDATE blobs SET doomed_until = 0 WHERE doomed_until > 0", &[]).await
    }
}
