//! Who fetched which manifest. A request only adds to a table in memory, which the catalogue's
//! indexer saves every few seconds.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::PoisonError;

use mcpdepot_manifests::api::{Pulls, Time};
use mcpdepot_manifests::{Digest, Repository};

use super::reading::Page;
use crate::access::Caller;
use crate::db::{PullCount, Puller, Sql};
use crate::error::Result;
use crate::rules::Depot;

const MAX_PULLS: usize = 100_000;

impl Depot {
    pub(crate) fn count_pull(
        &self,
        caller: &Caller,
        address: IpAddr,
        repository: Repository,
        digest: &Digest,
    ) {
        let token = caller.account.as_ref().and_then(|account| account.token.as_ref());
        let (user, token) = (caller.user().cloned(), token.map(|token| token.id.clone()));
        let (who, now) =
            (Puller { repository, digest: digest.clone(), user, token, address }, Time::now());
        self.add_pull_count(who, PullCount { first_at: now, last_at: now, count: 1 });
    }

    fn add_pull_count(&self, who: Puller, new: PullCount) {
        let add = |known: &mut PullCount| {
            known.first_at = known.first_at.min(new.first_at);
            known.last_at = known.last_at.max(new.last_at);
            known.count += new.count;
        };
        let mut pulls = self.pulls.lock().unwrap_or_else(PoisonError::into_inner);
        pulls.entry(who).and_modify(add).or_insert(new);
    }

    /// Saves the pulls that have been counted since the last call, and returns their repositories.
    pub(crate) async fn save_pulls(&self) -> Result<Vec<Repository>> {
        let pulls = std::mem::take(&mut *self.pulls.lock().unwrap_or_else(PoisonError::into_inner));
        if pulls.is_empty() {
            return Ok(Vec::new());
        }
        let save = async |sql: &mut Sql<'_>| {
            for (who, counted) in &pulls {
                sql.add_pulls(&who.repository, &who.digest, counted.count).await?;
                if !self.settings.pull_retention.is_zero() {
                    sql.log_pulls(who, counted).await?;
                }
            }
            Ok(())
        };
        if let Err(error) = self.db.write_under("(pulls)", "(server)", save).await {
            pulls.into_iter().for_each(|(who, counted)| self.add_pull_count(who, counted));
            return Err(error);
        }
        let repositories: BTreeSet<_> = pulls.into_keys().map(|who| who.repository).collect();
        Ok(repositories.into_iter().collect())
    }

    /// Lists who has fetched a manifest, for an administrator.
    pub(crate) async fn pulls(
        &self,
        caller: &Caller,
        repository: &Repository,
        digest: Digest,
    ) -> Result<Pulls> {
        caller.admin()?;
        let (since, limit) = (self.oldest_pull_kept(), MAX_PULLS as u64 + 1);
        let found =
            self.db.read(async |sql| sql.pulls(repository, &digest, since, limit).await).await?;
        let Page { items, more } = Page::cut(found, MAX_PULLS);
        Ok(Pulls { digest, since, pulls: items, more })
    }

    /// Deletes the records that are older than the setting `pull_retention`.
    pub(crate) async fn forget_old_pulls(&self) -> Result<()> {
        let oldest = self.oldest_pull_kept();
        if self.db.read(async |sql| sql.has_pulls_before(oldest).await).await? {
            self.db.write("(server)", async |sql| sql.forget_pulls_before(oldest).await).await?;
        }
        Ok(())
    }

    fn oldest_pull_kept(&self) -> Time {
        Time::now().minus(self.settings.pull_retention)
    }
}
