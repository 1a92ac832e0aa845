//! Keeping a pull-through cache within its size. Only blobs are evicted. Their manifests, tags and
//! revocations stay, and a blob is fetched again when it is next asked for.

use std::time::Duration;

use mcpdepot_manifests::api::{Collected, Time};
use mcpdepot_manifests::{Digest, Repository};

use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

const ACTOR: &str = "(eviction)";
/// A blob that has just arrived is kept for this long, so that those who wait for it can open it.
const MIN_AGE: Duration = Duration::from_secs(2);

impl Depot {
    /// Removes the least recently used copies of the upstream's blobs, until the rest fit in the
    /// setting `upstream_cache_size`.
    pub(crate) async fn evict(&self) -> Result<()> {
        let limit = self.settings.upstream_cache_size.as_u64();
        let victims = async || {
            let cutoff = Time::now().minus(MIN_AGE);
            self.db.read(async |sql| sql.links_to_evict(limit, cutoff).await).await
        };
        if self.settings.upstream.is_none() || victims().await?.is_empty() {
            return Ok(());
        }
        let evict = async || {
            let unlink = async |sql: &mut Sql<'_>, (repository, blob): &(Repository, Digest)| {
                sql.remove_link(repository, blob).await
            };
            while !self.write_in_batches(ACTOR.into(), &victims().await?, unlink).await?.is_empty()
            {
            }
            self.sweep(ACTOR.into(), &mut Collected::default()).await
        };
        match self.with_disk_reserve(async || self.with_maintenance_lease(evict()).await).await {
            // Another server has the lease, so the next run will try again.
            Err(Error::Conflict(_)) => Ok(()),
            done => done,
        }
    }
}
