//! The lease that lets only one garbage collection or scrub run at a time, across all servers.

use std::time::Duration;

use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

const MAINTENANCE_LEASE: &str = "upkeep";
const LEASE_LIFETIME: Duration = Duration::from_secs(30);

impl Depot {
    /// Runs `work` while holding and renewing the lease. If the lease is lost, `work` is cancelled.
    pub(super) async fn with_maintenance_lease<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // Runs within one server wait on a mutex, and share the server's id as the lease's holder.
        // A cancelled run therefore does not block the next one on this server.
        let (_guard, holder) = (self.maintenance.lock().await, &self.id);
        let busy = || {
            Error::Conflict(
                "garbage collection or a scrub is already running; try again when it has finished"
                    .to_owned(),
            )
        };
        let take = async |sql: &mut Sql<'_>| {
            sql.lease(MAINTENANCE_LEASE, holder, LEASE_LIFETIME)
                .await?
                .then_some(())
                .ok_or_else(busy)
        };
        self.db.write("(server)", &take).await?;
        let renew = async {
            loop {
                tokio::time::sleep(LEASE_LIFETIME / 3).await;
                self.db.write("(server)", &take).await?;
            }
        };
        let done = tokio::select! {
            done = work => done,
            lost = renew => lost,
        };
        let ended = self
            .db
            .write("(server)", async |sql| sql.end_lease(MAINTENANCE_LEASE, holder).await)
            .await;
        done.and_then(|done| ended.map(|()| done))
    }
}
