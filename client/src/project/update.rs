//! Finding newer versions of a project's connectors, and updating its lockfile to them.

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::version::{REVOKED, Requirement, is_newer};
use mcpdepot_manifests::{Reference, Tag};
use serde::Serialize;

use super::error::{ProjectError, Result};
use super::resolve::{CONCURRENCY, with_name};
use super::{Dialog, LockChange, Project, Projects, Proposal};

#[derive(Serialize)]
pub(crate) struct Outdated {
    pub name: String,
    pub locked: Reference,
    /// The version that `update` would lock.
    pub matching: Option<Reference>,
    /// The highest version, even if the manifest does not allow it.
    pub newest: Option<Tag>,
    /// Why the locked version was yanked, if it was.
    pub yanked: Option<String>,
    pub revoked: bool,
}

impl Projects {
    /// Locks the newest matching versions of the connectors that `typed` names, or of all of them
    /// and of the runtimes.
    pub(crate) async fn update(
        &self,
        project: &mut Project,
        typed: &[String],
        dry_run: bool,
        dialog: &Dialog<'_>,
    ) -> Result<Vec<LockChange>> {
        let names = if typed.is_empty() { project.names() } else { project.find_names(typed)? };
        let projects = self.for_project(project)?;
        let steps = projects.steps(project, &names).await?;
        let mut lock = project.lock_after(&steps);
        projects.lock_runtimes(project, &mut lock, typed.is_empty()).await?;
        if dry_run {
            (dialog.show)(Proposal::Changes { steps: &steps, reviews: &[] });
            return Ok(steps);
        }
        self.require_writable(project, dialog)?;
        dialog.require_changes_accepted(&steps, &[])?;
        project.save_lock(lock)?;
        for step in &steps {
            if self.starts_from_accepted(project, step).await? == Some(true) {
                self.accept_step(project, step).await?;
            }
        }
        Ok(steps)
    }

    /// Returns the connectors that have a newer version, that `update` would change, or whose
    /// locked version is yanked or revoked.
    pub(crate) async fn outdated(&self, project: &Project) -> Result<Vec<Outdated>> {
        project.require_fresh()?;
        let projects = self.for_project(project)?;
        let check = async |name: &String, locked: &Reference| {
            let Some(spec) = project.spec(name) else { return Result::<_>::Ok(None) };
            let versions = projects.puller.versions(locked).await?;
            let matching =
                match projects.pin(&spec.reference, spec.version.as_ref(), Some(locked)).await {
                    Err(ProjectError::NoVersion { .. }) => None,
                    pinned => Some(pinned?),
                };
            let newest =
                Requirement::default().best(versions.usable(), locked.tag.as_ref()).cloned();
            let yanked =
                locked.tag.as_ref().and_then(|tag| versions.yank_reason(tag)).map(str::to_owned);
            let is_behind = newest
                .as_ref()
                .zip(locked.tag.as_ref())
                .is_some_and(|(newest, current)| is_newer(newest, current));
            let revoked =
                locked.tag.as_ref().is_some_and(|tag| versions.refused.get(tag) == Some(&REVOKED));
            let is_outdated =
                is_behind || revoked || yanked.is_some() || matching.as_ref() != Some(locked);
            Ok(is_outdated.then(|| Outdated {
                name: name.clone(),
                locked: locked.clone(),
                matching,
                newest,
                yanked,
                revoked,
            }))
        };
        let found = stream::iter(&project.lock.connectors)
            .map(async |(name, locked)| with_name(name, check(name, locked).await))
            .buffered(CONCURRENCY);
        Ok(found.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }
}
