//! Linking a stored blob to a repository, either after an upload or by mounting it from another
//! repository.

use mcpdepot_manifests::{Digest, Repository};

use crate::access::{Caller, Writable};
use crate::db::Sql;
use crate::error::Result;
use crate::rules::Depot;

impl Depot {
    /// Links a blob from another repository that the caller may read. Returns false if no such
    /// repository has it.
    pub(crate) async fn mount(
        &self,
        caller: &Caller,
        permit: &Writable,
        digest: &Digest,
        from: Option<Repository>,
    ) -> Result<bool> {
        let sources = match from {
            Some(from) => vec![from],
            None => self.db.read(async |sql| sql.repositories_with_blob(digest, 100).await).await?,
        };
        for source in sources {
            let Ok(source) = self.access.readable(caller, source).await else { continue };
            let link = async |sql: &mut Sql<'_>| sql.link(&source.repository, digest).await;
            let Some(found) = self.db.read(&link).await? else { continue };
            if self.require_blob_served(&source, digest).await.is_err() {
                continue;
            }
            let mount = async |sql: &mut Sql<'_>| match link(sql).await? {
                Some(_) => self.link_within_quota(sql, permit, digest).await.map(|()| true),
                None => Ok(false),
            };
            if self.store.blob(digest, found.size).await?.is_some()
                && self.access.write(permit, mount).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn link_within_quota(
        &self,
        sql: &mut Sql<'_>,
        permit: &Writable,
        digest: &Digest,
    ) -> Result<()> {
        // A pull-through cache gets a connector's layers only after its tag.
        if permit.is_for_caching() {
            sql.reexamine(&permit.repository).await?;
        }
        let usage = sql.add_link(&permit.repository, digest).await?;
        usage.map_or(Ok(()), |usage| self.quota_at(&permit.repository.namespace(), usage).check(0))
    }
}
