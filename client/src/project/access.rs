//! The access that the user has accepted on this machine for each connector of a project. A
//! teammate can change the lockfile, so the lockfile alone does not say what the user has agreed
//! to.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::{Access, Reference};
use serde::{Deserialize, Serialize};

use super::consent::ProjectRecords;
use super::error::Result;
use super::resolve::{CONCURRENCY, with_name};
use super::{Lock, LockChange, Project, Projects};
use crate::cache::Cache;
use crate::config::{Identity, state_file};
use crate::pull::PullOptions;

#[derive(Serialize, Deserialize)]
pub(super) struct AcceptedAccess {
    /// The connector's identity, which is used to find this record if the project renames the
    /// connector.
    pub connector: String,
    access: Access,
    /// Whether `sync` has printed this access. `add` and `update` accept access without a sync.
    is_synced: bool,
}

/// A locked connector's access, compared with what the user accepted before on this machine.
pub(crate) struct Review {
    pub name: String,
    identity: Identity,
    pub access: Access,
    /// Each way in which `access` allows more than before. The user has to accept these.
    pub widenings: Vec<String>,
    /// Whether `sync` has not yet printed this access.
    pub is_new: bool,
    /// The desktop platforms on which it does not run.
    pub(super) lacks: Vec<Platform>,
}

impl Projects {
    /// Returns the access that the user has accepted in `project`, keyed by connector name.
    pub(super) fn accepted_access(
        &self,
        project: &Project,
    ) -> Result<BTreeMap<String, AcceptedAccess>> {
        Ok(self.records()?.access.remove(&project.folder).unwrap_or_default())
    }

    /// Reviews the access that `connector` has with the setup of the project's entry `name`.
    async fn review(
        &self,
        project: &Project,
        name: &str,
        reference: &Reference,
        connector: &Connector,
    ) -> Result<Review> {
        let (all, identity, setup) =
            (self.accepted_access(project)?, Identity::of(reference), project.setup(name));
        let is_same = |accepted: &&AcceptedAccess| accepted.connector == identity.to_string();
        let before =
            all.get(name).filter(is_same).or_else(|| all.values().find(is_same)).or(all.get(name));
        let access = setup.applied_to(Access::of(connector));
        let baselines = match before {
            Some(before) => vec![before.access.clone()],
            None => self.accepted_elsewhere(&identity).await?,
        };
        let widenings = |baseline: Access| match baseline.permissions {
            // The user accepts the project's own grants and variables separately, as a `Consent`.
            Some(_) => access.beyond(&setup.applied_to(baseline)),
            None => access.beyond(&baseline),
        };
        Ok(Review {
            name: name.to_owned(),
            widenings: baselines
                .into_iter()
                .map(widenings)
                .min_by_key(Vec::len)
                .unwrap_or_default(),
            is_new: !before
                .filter(is_same)
                .is_some_and(|before| before.is_synced && before.access == access),
            identity,
            access,
            lacks: Vec::new(),
        })
    }

    /// Returns the baselines to compare a connector with when its project has no record of it.
    ///
    /// The baselines are the access that the user accepted in other projects, such as another
    /// clone. There may be no such records, because the first release did not keep them. In that
    /// case the baselines come from the cached versions that were pulled by digest, which is how
    /// `sync` pulls.
    async fn accepted_elsewhere(&self, identity: &Identity) -> Result<Vec<Access>> {
        let accepted = self.records()?.access.into_values().flat_map(BTreeMap::into_values);
        let accepted = accepted.filter(|accepted| accepted.connector == identity.to_string());
        let accepted: Vec<Access> = accepted.map(|accepted| accepted.access).collect();
        if !accepted.is_empty() {
            return Ok(accepted);
        }
        let cache = Cache::open(&self.config).await?;
        let mut records = cache.records()?;
        records.retain(|record| {
            record.reference.digest.is_some() && Identity::of(&record.reference) == *identity
        });
        Ok(records.into_iter().filter_map(|record| cache.access_of(record)).collect())
    }

    /// Reviews one locked connector. This needs only its config, and not its files.
    pub(super) async fn review_locked(
        &self,
        project: &Project,
        name: &str,
        reference: &Reference,
    ) -> Result<Review> {
        let shown = self
            .puller
            .show(reference, &PullOptions { hide_warnings: true, ..PullOptions::default() })
            .await?;
        Ok(Review {
            lacks: shown.lacks,
            ..self.review(project, name, reference, &shown.connector).await?
        })
    }

    /// Reviews every enabled connector of `lock`.
    pub(super) async fn review_lock(&self, project: &Project, lock: &Lock) -> Result<Vec<Review>> {
        let review = async |(name, reference, _): (&String, _, _)| {
            with_name(name, self.review_locked(project, name, reference).await)
        };
        stream::iter(project.enabled(lock)).map(review).buffered(CONCURRENCY).try_collect().await
    }

    /// Returns whether the user has accepted the access of the version that `step` starts from, or
    /// `None` if there is no previous version to check. A step shows only its own changes, so
    /// accepting the step does not accept what a teammate changed before it.
    pub(super) async fn starts_from_accepted(
        &self,
        project: &Project,
        step: &LockChange,
    ) -> Result<Option<bool>> {
        let Some(previous) = &step.previous else { return Ok(None) };
        Ok(Some(self.review(project, &step.name, &step.to, previous).await?.widenings.is_empty()))
    }

    /// Records the access that the user has accepted along with `step`.
    pub(super) async fn accept_step(&self, project: &Project, step: &LockChange) -> Result<()> {
        let review = self.review(project, &step.name, &step.to, &step.connector).await?;
        self.save_access(project, &[review], false)
    }

    /// Records what `sync` has shown and the user has accepted.
    pub(super) fn accept_access(&self, project: &Project, reviews: &[Review]) -> Result<()> {
        self.save_access(project, reviews, true)
    }

    fn save_access(&self, project: &Project, reviews: &[Review], is_synced: bool) -> Result<()> {
        Ok(state_file::update(&self.config.home.projects(), |records: &mut ProjectRecords| {
            let all = records.access.entry(project.folder.clone()).or_default();
            for Review { name, identity, access, .. } in reviews {
                let (connector, access) = (identity.to_string(), access.clone());
                all.insert(name.clone(), AcceptedAccess { connector, access, is_synced });
            }
        })?)
    }
}
