//! Leases, which let only one of a registry's servers do a job at a time.

use std::time::{Duration, Instant};

use crate::db::{Dialect, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;

const MAINTENANCE_LEASE: &str = "upkeep";
const LEASE_LIFETIME: Duration = Duration::from_secs(20);

impl Depot {
    /// Runs `work` while holding and renewing the lease `name`, however long that takes. If the
    /// lease is lost, `work` is cancelled. Returns `None` if another server holds it.
    ///
    /// All of a server's tasks hold a lease under its id, so they must exclude each other first.
    pub(crate) async fn with_lease<T>(
        &self,
        name: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        // SQLite has only one server.
        if self.db.dialect == Dialect::Sqlite {
            return work.await.map(Some);
        }
        let take = async |sql: &mut Sql<'_>| sql.lease(name, &self.id, LEASE_LIFETIME).await;
        if !self.db.write_under(name, "(server)", take).await? {
            return Ok(None);
        }
        let done = tokio::select! {
            done = work => done,
            lost = self.keep_lease(name) => Err(lost),
        };
        let end = async |sql: &mut Sql<'_>| sql.end_lease(name, &self.id).await;
        let ended = self.db.write_under(name, "(server)", end).await;
        done.and_then(|done| ended.map(|()| Some(done)))
    }

    /// Renews a lease until that fails. One failed write is not enough, since the lease lasts longer.
    async fn keep_lease(&self, name: &str) -> Error {
        let mut renewed_at = Instant::now();
        loop {
            tokio::time::sleep(LEASE_LIFETIME / 4).await;
            match self.write_with_lease(name, async |_| Ok(())).await {
                Ok(()) => renewed_at = Instant::now(),
                Err(error) if error.is_failure() && renewed_at.elapsed() < LEASE_LIFETIME / 2 => {}
                Err(error) => return error,
            }
        }
    }

    /// Runs `work` in a transaction that also renews the lease `name`. A server that has lost the
    /// lease, as after a long pause, therefore cannot overwrite what its successor wrote.
    pub(crate) async fn write_with_lease<T>(
        &self,
        name: &str,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let write = async |sql: &mut Sql<'_>| {
            if self.db.dialect == Dialect::Postgres
                && !sql.renew_lease(name, &self.id, LEASE_LIFETIME).await?
            {
                return Err(Error::Conflict("another server has taken over this job".to_owned()));
            }
            work(sql).await
        };
        self.db.write_under(name, "(server)", write).await
    }

    /// Runs `work` unless garbage collection or a scrub is running on another server.
    pub(super) async fn with_maintenance_lease<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let _guard = self.maintenance.lock().await;
        let busy =
            "garbage collection or a scrub is already running; try again when it has finished";
        self.with_lease(MAINTENANCE_LEASE, work)
            .await?
            .ok_or_else(|| Error::Conflict(busy.to_owned()))
    }
}
