//! Pulls a Node or a Python for a connector, if the project pins one or this machine has none that
//! fits. A runtime always comes from the connector's own registry, where only an administrator can
//! publish one.

use std::collections::BTreeSet;
use std::path::PathBuf;

use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Reference, Tag, artifact};
use tokio::time::Instant;

use super::error::{PullError, Result};
use super::{PullOptions, Pulled, Puller};
use crate::cache::Cache;
use crate::config::{ErrorKind, Explain, Identity};
use crate::runtime::{Interpreter, Language, RuntimeRequirement, Runtimes, this_machine};
use crate::trust::{Knowledge, TrustRule, TrustStore};

/// The runtime that a connector starts with.
#[derive(Clone, Debug)]
pub(crate) struct ChosenRuntime {
    pub interpreter: Interpreter,
    /// Its folder in the cache, if it was pulled.
    pub folder: Option<PathBuf>,
}

/// Whether the runtime in `index` meets `wanted` on `machine`, or on any machine if that is `None`.
fn fits(index: &Manifest, wanted: &RuntimeRequirement, machine: Option<&Platform>) -> bool {
    let variants =
        if index.is_index() { index.children().to_vec() } else { vec![index.descriptor()] };
    variants.iter().any(|variant| {
        artifact::platform(variant).zip(artifact::version(variant)).is_some_and(
            |(platform, version)| {
                machine.is_none_or(|machine| machine.same_machine(&platform))
                    && (wanted.abi.is_none() || wanted.abi == platform.abi)
                    && wanted
                        .allows(&format!("{}.{}.{}", version.major, version.minor, version.patch))
                        != Some(false)
            },
        )
    })
}

impl Puller {
    /// Returns a puller that starts connectors with these runtimes, each of which has a digest.
    pub(crate) fn with_runtimes(&self, pins: impl IntoIterator<Item = Reference>) -> Self {
        Self { runtime_pins: pins.into_iter().collect(), ..self.clone() }
    }

    /// Returns the repository of `language` in the registry of `connector`, and its pin if it has
    /// one.
    fn runtime_for(
        &self,
        connector: &Reference,
        language: Language,
    ) -> (Reference, Option<Reference>) {
        let repository = language.repository(&self.config.registry(connector.registry.as_ref()));
        let is_same = |pin: &&Reference| Identity::of(pin) == Identity::of(&repository);
        let pin = self.runtime_pins.iter().find(is_same).cloned();
        (repository, pin)
    }

    /// Whether `connector` could start with a runtime that meets `wanted`. Unless `may_pull` is
    /// set, a runtime that is neither pinned nor installed does not count.
    pub(super) async fn has_runtime(
        &self,
        connector: &Reference,
        wanted: &RuntimeRequirement,
        may_pull: bool,
    ) -> bool {
        match self.runtime_for(connector, wanted.language) {
            (_, Some(pin)) => {
                self.root(&pin).await.is_ok_and(|index| fits(&index, wanted, Some(this_machine())))
            }
            (repository, None) if may_pull => self.offered(&repository, wanted).await.is_some(),
            _ => Runtimes::new(&self.config.home).find(wanted).await.is_ok(),
        }
    }

    /// Chooses the runtime of `pulled`, and pulls that if need be. If there is none, the start will
    /// say so, along with anything else that is missing.
    pub(super) async fn add_runtime(
        &self,
        pulled: &mut Pulled,
        options: &PullOptions,
        start_deadline: Instant,
    ) -> Result<()> {
        let Some(language) = Language::of(&pulled.connector) else { return Ok(()) };
        let (wanted, runtimes) =
            (RuntimeRequirement::by(&pulled.connector, language), Runtimes::new(&self.config.home));
        let (repository, pin) = self.runtime_for(&pulled.reference, language);
        let (reference, signed_by) = match &pin {
            Some(pin) => (pin.clone(), Vec::new()),
            None if let Ok(interpreter) = runtimes.find(&wanted).await => {
                pulled.runtime = Some(ChosenRuntime { interpreter, folder: None });
                return Ok(());
            }
            None => match self.offered(&repository, &wanted).await {
                Some(offered) => (offered, self.rules_for_runtime(&pulled.reference, &repository)?),
                None => return Ok(()),
            },
        };
        let options = PullOptions {
            prefer_cached: true,
            is_start: options.is_start,
            check: options.check,
            signed_by,
            ..PullOptions::default()
        };
        let runtime = self.pull_one(&reference, &options, start_deadline).await;
        let failed = |cause| PullError::Runtime {
            reference: reference.to_string(),
            source: Box::new(cause),
        };
        let Pulled { path, connector, locks, .. } = runtime.map_err(failed)?;
        let found = Interpreter::pulled(language, &connector, &path);
        let interpreter = found.filter(|found| wanted.accepts(found));
        let interpreter =
            interpreter.ok_or_else(|| failed(PullError::Unfit(wanted.to_string())))?;
        pulled.locks.extend(locks);
        pulled.runtime = Some(ChosenRuntime { interpreter, folder: Some(path) });
        Ok(())
    }

    /// Returns the rules that a runtime must meet if it is not pinned: those of its connector. A
    /// runtime can do all that the connector can. A key that is trusted for `library` counts too.
    fn rules_for_runtime(
        &self,
        connector: &Reference,
        runtime: &Reference,
    ) -> Result<Vec<TrustRule>> {
        let rules_of = |reference: &Reference| -> Result<Vec<TrustRule>> {
            let namespace = reference.repository.namespace();
            let own = TrustStore(&self.config.home).rule(&namespace)?;
            Ok(std::iter::once(own).chain(self.project_rules.get(&namespace).cloned()).collect())
        };
        let (mut rules, for_library) = (rules_of(connector)?, rules_of(runtime)?);
        rules.retain(|rule| !rule.keys.is_empty());
        for rule in &mut rules {
            // A project's keys must not loosen the user's own rule.
            let same_file = for_library.iter().filter(|other| other.file == rule.file);
            rule.keys.extend(same_file.flat_map(|other| other.keys.clone()).collect::<Vec<_>>());
        }
        Ok(rules)
    }

    /// Returns a runtime in `repository` that meets `wanted` here. One that is cached comes first.
    async fn offered(
        &self,
        repository: &Reference,
        wanted: &RuntimeRequirement,
    ) -> Option<Reference> {
        let found = async {
            let (cache, known) =
                (Cache::open(&self.config).await?, Knowledge::load(&self.config.home, repository)?);
            for record in cache.records()?.into_iter().rev() {
                if Identity::of(&record.reference) == Identity::of(repository)
                    && known.status.revocation_of(&record.digest).is_none()
                    && cache
                        .cached_manifest(&record.digest)?
                        .is_some_and(|index| fits(&index, wanted, Some(this_machine())))
                {
                    return Ok(Some(record.reference));
                }
            }
            self.published_runtime(repository, wanted, Some(this_machine())).await
        };
        found.await.unwrap_or_else(|error| {
            self.config.reporter.warn(&format!(
                "cannot look for a runtime in {repository}: {}",
                error.full_message()
            ));
            None
        })
    }

    /// Returns the newest runtime in `repository` that meets `wanted` on `machine`.
    async fn published_runtime(
        &self,
        repository: &Reference,
        wanted: &RuntimeRequirement,
        machine: Option<&Platform>,
    ) -> Result<Option<Reference>> {
        // A registry that has private content answers 401 for a repository that does not exist.
        let absent = [ErrorKind::NotFound, ErrorKind::Offline, ErrorKind::Unauthorized];
        let versions = match self.versions(repository).await {
            Err(error) if absent.contains(&error.explain().kind) => return Ok(None),
            versions => versions?,
        };
        let mut tags: Vec<&Tag> =
            versions.usable().filter(|tag| tag.stable_rank().is_some()).collect();
        tags.sort_by_cached_key(|tag| std::cmp::Reverse(tag.stable_rank()));
        let mut lines = BTreeSet::new();
        tags.retain(|tag| {
            tag.version()
                .is_some_and(|version| lines.insert(wanted.language.release_line(&version)))
        });
        for tag in tags {
            let mut reference = repository.clone();
            reference.tag = Some(tag.clone());
            if fits(&self.root(&reference).await?, wanted, machine) {
                return Ok(Some(reference));
            }
        }
        Ok(None)
    }

    /// Returns the runtimes that some machine may need in order to start `connector`.
    pub(crate) async fn runtimes_of(&self, connector: &Reference) -> Result<Vec<Reference>> {
        let shown = self
            .show(connector, &PullOptions { hide_warnings: true, ..PullOptions::default() })
            .await?;
        let Some(language) = Language::of(&shown.connector) else { return Ok(Vec::new()) };
        let repository = match self.runtime_for(connector, language) {
            (_, Some(pin)) => return Ok(vec![pin]),
            (repository, None) => repository,
        };
        let own = RuntimeRequirement::by(&shown.connector, language);
        let abis: BTreeSet<_> =
            shown.platforms.into_iter().filter_map(|platform| platform.abi).collect();
        let others = abis.into_iter().filter(|abi| Some(abi) != own.abi.as_ref());
        let others = others
            .map(|abi| RuntimeRequirement { abi: Some(abi), ..RuntimeRequirement::any(language) });
        let mut found = Vec::new();
        for wanted in others.chain([own.clone()]) {
            found.extend(self.published_runtime(&repository, &wanted, None).await?);
        }
        Ok(found)
    }

    async fn root(&self, reference: &Reference) -> Result<Manifest> {
        self.via_mirrors(
            reference,
            |origin| async move { origin.root(&PullOptions::default()).await },
        )
        .await
    }
}
