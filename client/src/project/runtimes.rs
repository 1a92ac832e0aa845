//! The runtimes that a project pins, so that everyone starts its connectors with the same Node and
//! Python.

use std::collections::BTreeSet;

use mcpdepot_manifests::{Reference, Tag};

use super::error::{ProjectError, Result};
use super::{Consent, Dialog, Lock, Project, Projects};
use crate::oci::FromRegistry;
use crate::pull::PullOptions;
use crate::runtime::RuntimeSpec;
use crate::trust::TrustStore;

impl Project {
    /// Returns the runtimes for which the lockfile does not match the manifest.
    pub(super) fn stale_runtimes(&self) -> impl Iterator<Item = String> {
        let specs = &self.manifest.runtimes;
        let unmet = specs
            .iter()
            .filter(|(_, spec)| !is_met(spec, &self.lock))
            .map(|(language, _)| language);
        let unwanted = self.lock.runtimes.keys().filter(|language| !specs.contains_key(language));
        unmet.chain(unwanted).map(|language| format!("the runtime {}", language.name()))
    }
}

fn is_met(spec: &RuntimeSpec, lock: &Lock) -> bool {
    let version =
        lock.runtimes.get(&spec.language).and_then(|locked| locked.tag.as_ref()?.version());
    version.is_some_and(|version| spec.matches(&version))
}

impl Projects {
    /// Returns a copy of `self` that starts connectors with the runtimes in `pins`.
    pub(crate) fn with_runtimes(&self, pins: impl IntoIterator<Item = Reference>) -> Self {
        Self { puller: self.puller.with_runtimes(pins), ..self.clone() }
    }

    /// Adds a runtime to the manifest, locks its newest version, and returns that.
    pub(crate) async fn pin_runtime(
        &self,
        project: &mut Project,
        spec: &RuntimeSpec,
        dialog: &Dialog<'_>,
    ) -> Result<Reference> {
        self.require_writable(project, dialog)?;
        let (pinned, mut lock) =
            (self.for_project(project)?.newest_runtime(project, spec).await?, project.lock.clone());
        lock.runtimes.insert(spec.language, pinned.clone());
        project.record_runtime(spec)?;
        let typed = Lock { runtimes: [(spec.language, pinned.clone())].into(), ..lock.clone() };
        self.accept(project, &self.runtime_consents(&typed)?)?;
        project.save_lock(lock).map(|()| pinned)
    }

    /// Returns a consent for each runtime in `lock` that may start a connector which the user's own
    /// rules require to be signed. A pin takes the place of a signature, and a project must not
    /// loosen those rules unseen.
    pub(super) fn runtime_consents(&self, lock: &Lock) -> Result<Vec<Consent>> {
        let mut guarded = BTreeSet::new();
        for connector in lock.connectors.values() {
            let rule = TrustStore(&self.config.home).rule(&connector.repository.namespace())?;
            guarded.extend((!rule.keys.is_empty()).then_some(&connector.registry));
        }
        let pins = lock.runtimes.values().filter(|pin| guarded.contains(&pin.registry));
        let consent = |pin| {
            Consent(format!("start signed connectors with {pin}, whose signature is not checked"))
        };
        Ok(pins.map(consent).collect())
    }

    /// Makes `lock` pin each of the project's runtimes. One that it pins already is moved to the
    /// newest version only if `refresh` is set.
    pub(super) async fn lock_runtimes(
        &self,
        project: &Project,
        lock: &mut Lock,
        refresh: bool,
    ) -> Result<()> {
        for spec in project.manifest.runtimes.values() {
            if refresh || !is_met(spec, lock) {
                let newest = self.newest_runtime(project, spec).await?;
                if lock
                    .runtimes
                    .insert(spec.language, newest.clone())
                    .is_none_or(|old| old != newest)
                {
                    self.config.reporter.note(&format!("The runtime {spec} resolves to {newest}."));
                }
            }
        }
        Ok(())
    }

    async fn newest_runtime(&self, project: &Project, spec: &RuntimeSpec) -> Result<Reference> {
        let locked =
            project.lock.runtimes.get(&spec.language).and_then(|locked| locked.registry.as_ref());
        let named = project.manifest.registry.as_ref().filter(|_| !self.config.has_registry_flag);
        let mut reference = spec.language.repository(&self.config.registry(named.or(locked)));
        let versions = match self.puller.versions(&reference).await {
            Err(error) if error.is_not_found() => Default::default(),
            versions => versions?,
        };
        let matching = versions
            .usable()
            .filter(|tag| tag.version().is_some_and(|version| spec.matches(&version)));
        let newest = Tag::highest_stable(matching)
            .ok_or_else(|| ProjectError::NoRuntime(spec.to_string()))?;
        reference.tag = Some(newest.clone());
        let pinned = self.pin(&reference, None, None).await?;
        let lacks = self.puller.show(&pinned, &PullOptions::default()).await?.lacks;
        self.warn_of_platforms(&format!("the runtime {spec}"), &lacks);
        Ok(pinned)
    }

    /// Returns everything that `mirror --locked` copies: the locked connectors, and their runtimes.
    pub(crate) async fn locked_content(&self, project: &Project) -> Result<Vec<Reference>> {
        project.require_fresh()?;
        let (puller, Lock { connectors, runtimes }) =
            (self.for_project(project)?.puller, &project.lock);
        let mut all: Vec<_> = connectors.values().chain(runtimes.values()).cloned().collect();
        for (name, connector) in connectors {
            match puller.runtimes_of(connector).await {
                Ok(runtimes) => all.extend(runtimes),
                // Copying the connector will fail too, and say why.
                Err(error) => self
                    .config
                    .reporter
                    .warn(&format!("cannot find the runtime of {name}: {error}")),
            }
        }
        let mut seen = BTreeSet::new();
        all.retain(|reference| seen.insert(reference.clone()));
        Ok(all)
    }
}
