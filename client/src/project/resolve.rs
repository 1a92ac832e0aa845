//! Resolving a manifest's requirements to exact versions, and working out how they differ from the
//! versions that are locked.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::connector::{Connector, Platform};
use mcpdepot_manifests::diff::Change;
use mcpdepot_manifests::version::{Requirement, Versions};
use mcpdepot_manifests::{Access, Reference, Tag};
use serde::Serialize;

use super::error::{ProjectError, Result};
use super::manifest::ConnectorSpec;
use super::{Lock, Project, Projects};
use crate::cache::Cache;
use crate::config::Identity;
use crate::oci::FromRegistry;
use crate::pull::{ConnectorInfo, PullOptions, compare_unpacked};

pub(super) const CONCURRENCY: usize = 4;

/// A change to one connector's lockfile entry. The code also calls this a step.
#[derive(Serialize)]
pub(crate) struct LockChange {
    pub name: String,
    pub from: Option<Reference>,
    pub to: Reference,
    pub changes: Vec<Change>,
    /// The reasons why the user has to accept this change. Empty if it needs no acceptance.
    pub concerns: Vec<&'static str>,
    /// The connector that `to` refers to.
    #[serde(skip)]
    pub(super) connector: Connector,
    /// The connector that `from` refers to, if it is a version of the same connector and can still
    /// be read.
    #[serde(skip)]
    pub(super) previous: Option<Connector>,
}

pub(super) fn with_name<T>(name: &str, result: Result<T, impl Into<ProjectError>>) -> Result<T> {
    result.map_err(|cause| ProjectError::ForConnector {
        name: name.to_owned(),
        source: Box::new(cause.into()),
    })
}

fn no_version(
    reference: &Reference,
    requirement: &Requirement,
    versions: &Versions,
) -> ProjectError {
    let available = versions.newest_first().into_iter().take(10).collect::<Vec<_>>().join(", ");
    ProjectError::NoVersion {
        reference: reference.to_string(),
        requirement: requirement.to_string(),
        available: if available.is_empty() { "none".to_owned() } else { available },
    }
}

impl Project {
    /// Returns the names of the connectors and runtimes for which the lockfile does not match the
    /// manifest.
    pub(super) fn stale(&self) -> Vec<String> {
        let spec = &self.manifest.connectors;
        let unmet = spec.iter().filter(|(name, spec)| {
            !self.lock.connectors.get(*name).is_some_and(|locked| spec.allows(locked))
        });
        unmet
            .map(|(name, _)| name)
            .chain(self.lock.connectors.keys().filter(|name| !spec.contains_key(*name)))
            .cloned()
            .chain(self.stale_runtimes())
            .collect()
    }

    pub(crate) fn require_fresh(&self) -> Result<()> {
        let stale = self.stale();
        if stale.is_empty() { Ok(()) } else { Err(ProjectError::Stale(stale)) }
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.manifest.connectors.keys().cloned().collect()
    }

    /// Returns the lockfile with `steps` applied, and without the connectors that are no longer in
    /// the manifest.
    pub(super) fn lock_after(&self, steps: &[LockChange]) -> Lock {
        let mut lock = self.lock.clone();
        lock.connectors.retain(|name, _| self.manifest.connectors.contains_key(name));
        lock.runtimes.retain(|language, _| self.manifest.runtimes.contains_key(language));
        lock.connectors.extend(steps.iter().map(|step| (step.name.clone(), step.to.clone())));
        lock
    }

    pub(super) fn save_lock(&mut self, lock: Lock) -> Result<()> {
        if lock != self.lock || !self.folder.join(super::LOCK).exists() {
            lock.write(&self.folder)?;
        }
        self.lock = lock;
        Ok(())
    }

    /// Returns the manifest's spec for `name`. If the manifest names no registry, the spec gets the
    /// registry that is in the lockfile.
    pub(super) fn spec(&self, name: &str) -> Option<ConnectorSpec> {
        let mut spec = self.manifest.connectors.get(name)?.clone();
        let locked = self
            .lock
            .connectors
            .get(name)
            .filter(|locked| locked.repository == spec.reference.repository);
        spec.reference.registry = spec.reference.registry.or_else(|| locked?.registry.clone());
        Some(spec)
    }
}

impl Projects {
    /// Returns a copy of `self` that pulls with the project's settings:
    /// - The project's `[trust]` keys are required in addition to the user's own.
    /// - The project's mirrors are used only once the user has accepted them.
    /// - The runtimes that the project locks are used.
    /// - The project's registry never becomes the default registry, because the user's token would
    ///   then be sent to it.
    pub(super) fn for_project(&self, project: &Project) -> Result<Self> {
        let unaccepted = self.unaccepted(project, project.transport_consents())?;
        let none = BTreeMap::new();
        let mirrors = if unaccepted.is_empty() { &project.manifest.mirrors } else { &none };
        let puller = self.puller.with_project(&project.manifest.trust, mirrors);
        Ok(Self { puller, ..self.clone() }.with_runtimes(project.lock.runtimes.values().cloned()))
    }

    /// Resolves `reference` to a full reference with a digest. If it has no tag or digest, this
    /// chooses the best version that meets `requirement`. `locked` is the current lockfile entry,
    /// which breaks ties between versions that differ only in build metadata.
    pub(super) async fn pin(
        &self,
        reference: &Reference,
        requirement: Option<&Requirement>,
        locked: Option<&Reference>,
    ) -> Result<Reference> {
        let mut pinned = self.config.qualify(reference);
        if pinned.tag.is_none() && pinned.digest.is_none() {
            let versions = self.puller.versions(&pinned).await?;
            let locked = locked.filter(|locked| Identity::of(locked) == Identity::of(&pinned));
            let current = locked
                .and_then(|locked| locked.tag.as_ref())
                .filter(|tag| versions.all.contains_key(tag));
            let best =
                requirement.unwrap_or(&Requirement::default()).best(versions.usable(), current);
            pinned.tag = match (best, requirement) {
                (None, Some(requirement)) => {
                    return Err(no_version(&pinned, requirement, &versions));
                }
                (best, _) => Some(best.cloned().unwrap_or_else(Tag::latest)),
            };
        }
        pinned.digest = Some(self.puller.digest_of(&pinned).await?);
        Ok(pinned)
    }

    /// Returns the steps that move each of `names` to the best version that the manifest allows.
    pub(super) async fn steps(
        &self,
        project: &Project,
        names: &[String],
    ) -> Result<Vec<LockChange>> {
        let step = async |name: &String| {
            let Some(spec) = project.spec(name) else { return Ok(None) };
            let from = project.lock.connectors.get(name);
            let to = self.pin(&spec.reference, spec.version.as_ref(), from).await?;
            if from == Some(&to) {
                return Ok(None);
            }
            self.step(name, from, to).await.map(Some)
        };
        let steps = stream::iter(names)
            .map(async |name| with_name(name, step(name).await))
            .buffered(CONCURRENCY);
        Ok(steps.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    /// Says which of the desktop platforms a connector `lacks`, since teammates may work on them.
    pub(super) fn warn_of_platforms(&self, name: &str, lacks: &[Platform]) {
        let names: Vec<_> = lacks
            .iter()
            .map(|machine| format!("{}/{}", machine.os, machine.architecture))
            .collect();
        if !names.is_empty() {
            self.config.reporter.warn(&format!(
                "{name} will not start on {}; its author can publish it with --platform desktop",
                names.join(", ")
            ));
        }
    }

    pub(super) async fn step(
        &self,
        name: &str,
        from: Option<&Reference>,
        to: Reference,
    ) -> Result<LockChange> {
        let (mut changes, mut concerns) = (Vec::new(), Vec::new());
        // Check this first, so that only a connector that may be pulled is ever locked.
        self.puller.check(&to).await?;
        let ConnectorInfo { connector, lacks, .. } = self
            .puller
            .show(&to, &PullOptions { hide_warnings: true, ..PullOptions::default() })
            .await?;
        self.warn_of_platforms(name, &lacks);
        let mut previous = from.filter(|from| from.digest == to.digest).map(|_| connector.clone());
        if let Some(from) =
            from.filter(|from| Identity::of(from) == Identity::of(&to) && from.digest != to.digest)
        {
            let new = self.puller.inspect(&to).await?;
            match self.puller.inspect(from).await {
                Err(error) if error.is_not_found() || error.withheld().is_some() => {
                    concerns.push("the locked version is gone, and cannot be compared")
                }
                old => {
                    let old = old?;
                    changes =
                        compare_unpacked(&Cache::open(&self.config).await?, Some(&old), &new)?;
                    concerns.extend(changes.iter().filter_map(concern));
                    concerns.extend(
                        Access::of(&new.connector).changes_from(&Access::of(&old.connector)),
                    );
                    previous = Some(old.connector);
                }
            }
            concerns.extend(
                (from.tag == to.tag && to.tag.as_ref().and_then(Tag::version).is_some())
                    .then_some("the same version has other content"),
            );
            concerns.dedup();
        }
        Ok(LockChange {
            name: name.to_owned(),
            from: from.cloned(),
            to,
            changes,
            concerns,
            connector,
            previous,
        })
    }
}

fn concern(change: &Change) -> Option<&'static str> {
    match (change.kind, &*change.name) {
        ("tool", _) => Some("its tools change"),
        ("setting", "tools known") => Some("its tools cannot be compared"),
        _ => None,
    }
}
