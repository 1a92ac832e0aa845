//! What operators can ask about the registry: its health, its size and its audit log.

use mcpdepot_manifests::api::{Change, ChangeFilter};

use crate::access::Caller;
use crate::error::Result;
use crate::rules::Depot;

const DEFAULT_AUDIT_ROWS: u32 = 100;
const MAX_AUDIT_ROWS: u32 = 1000;

impl Depot {
    /// Fails if the database or the blob store cannot be reached.
    pub(crate) async fn check_ready(&self) -> Result<()> {
        self.db.read(async |sql| sql.ping().await).await?;
        Ok(self.store.ping().await?)
    }

    /// The number of blobs and their total size, or `None` if the caller is not an administrator.
    /// Anyone who could watch the totals would learn the size of each private blob as it arrived.
    pub(crate) async fn blob_totals(&self, caller: &Caller) -> Result<Option<(i64, i64)>> {
        if !caller.account.as_ref().is_some_and(|account| account.admin) {
            return Ok(None);
        }
        self.db.read(async |sql| sql.blob_totals().await).await.map(Some)
    }

    /// The changes that match `filter`, newest first, for an administrator.
    pub(crate) async fn audit_log(
        &self,
        caller: &Caller,
        filter: &ChangeFilter,
    ) -> Result<Vec<Change>> {
        caller.admin()?;
        let limit = filter.limit.unwrap_or(DEFAULT_AUDIT_ROWS).min(MAX_AUDIT_ROWS).into();
        self.db.read(async |sql| sql.changes(filter, limit).await).await
    }
}
