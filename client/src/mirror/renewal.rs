//! Tells the target that the origin has revoked nothing new in the repositories that a run did not
//! have to compare. Without this, the target's list of revocations would seem to grow older.

use std::collections::BTreeMap;
use std::time::Duration;

use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::{Count, Freshness, Renewal, Time};
use mcpdepot_manifests::status::Status;
use reqwest::Method;

use super::Run;
use super::error::Result;
use super::progress::Progress;
use super::store::Store;
use crate::oci::{RepositoryAccess, unless_absent};

/// How often `--follow` renews the times.
const FOLLOW_INTERVAL: Duration = Duration::from_mins(1);
/// How often they are renewed on a registry other than mcpdepot, which needs a push for each
/// repository.
const OTHER_REGISTRY_INTERVAL: Duration = Duration::from_mins(10);
const REPOSITORIES_PER_REQUEST: usize = 3000;

impl Run<'_> {
    /// Asks the source for its times, if a renewal is due. Call this before reading the source's
    /// changes, so that those include every revocation up to these times.
    pub(super) async fn freshness(&self, progress: &Progress) -> Result<Option<Freshness>> {
        let interval = match &self.target {
            Store::Registry(target) if !target.is_ours() => OTHER_REGISTRY_INTERVAL,
            _ if self.is_repeat => FOLLOW_INTERVAL,
            _ => Duration::ZERO,
        };
        let is_due =
            progress.renewed_at.is_some_and(|at| !(at..at.plus(interval)).contains(&Time::now()));
        match &self.source {
            Store::Registry(source) if source.is_ours() && is_due && !self.options.dry_run => {
                Ok(unless_absent(source.get("freshness", &()).await)?)
            }
            _ => Ok(None),
        }
    }

    /// Renews the times of repositories, each given by its names on the source and on the target.
    pub(super) async fn renew(
        &self,
        freshness: &Freshness,
        names: Vec<(&Repository, &Repository)>,
    ) -> Result<()> {
        let timed =
            names.into_iter().filter_map(|(from, to)| Some((to.clone(), freshness.of(from)?)));
        let times: Vec<_> = timed.collect();
        if let Store::Registry(target) = &self.target
            && target.is_ours()
        {
            for some in times.chunks(REPOSITORIES_PER_REQUEST) {
                let renewal = Renewal { as_of: BTreeMap::from_iter(some.iter().cloned()) };
                unless_absent(target.call::<Count>(Method::POST, "freshness", &renewal).await)?;
            }
            return Ok(());
        }
        for (name, time) in times {
            let endpoint = self.target.endpoint(&name, RepositoryAccess::Push)?;
            if endpoint.status().await?.is_some() {
                endpoint.merge_status(&Status { as_of: Some(time), ..Status::default() }).await?;
            }
        }
        Ok(())
    }
}
