//! Gets the advisories about some packages, from files or from a registry.

use std::collections::BTreeSet;
use std::path::Path;

use mcpdepot_manifests::advisory;
use mcpdepot_manifests::api::{AdvisoryQuery, KnownAdvisories, Time};
use mcpdepot_manifests::packages::Ecosystem;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::{Reference, Registry};
use reqwest::Method;
use serde::Serialize;

use super::Auditor;
use super::error::{AuditError, Result};
use crate::config::Explain;
use crate::oci::{OciError, unless_absent};
use crate::sys::blocking;
use crate::trust::Policy;

/// The number of packages that one request asks about.
const QUERY_SIZE: usize = 2000;

/// Where the advisories came from, and what they cover.
#[derive(Clone, Serialize)]
pub(crate) struct Coverage {
    /// A path or a registry.
    pub source: String,
    pub ecosystems: BTreeSet<Ecosystem>,
    /// When the newest record was modified.
    pub newest: Option<Time>,
}

pub(super) struct Advisories {
    pub coverage: Coverage,
    pub records: Vec<advisory::Advisory>,
}

impl Advisories {
    /// Returns `None` if the source has no advisory about any npm or PyPI package.
    fn new(
        source: String,
        KnownAdvisories { advisories, ecosystems, newest }: KnownAdvisories,
    ) -> Option<Self> {
        let coverage = Coverage { source, ecosystems, newest };
        (!coverage.ecosystems.is_empty()).then_some(Self { coverage, records: advisories })
    }
}

impl Auditor {
    /// Reads the records under `path`, and keeps those about the packages with these `keys`.
    pub(super) async fn read_advisories(
        &self,
        path: &Path,
        keys: BTreeSet<String>,
    ) -> Result<Option<Advisories>> {
        let (path, limits) = (path.to_owned(), self.config.settings.limits);
        blocking(move || {
            let mut known = KnownAdvisories::default();
            let report = advisory::read_all(&path, &limits, |record| {
                known.ecosystems.extend(record.affected.iter().map(|affected| affected.ecosystem));
                known.newest = known.newest.max(Some(record.modified));
                known
                    .advisories
                    .extend(Some(record).filter(|record| !record.keys().is_disjoint(&keys)));
                Ok::<_, Diagnostic>(())
            });
            report?.require_valid()?;
            Ok::<_, AuditError>(Advisories::new(path.display().to_string(), known))
        })
        .await
    }

    /// Asks the registry of `connector` for advisories. If that has none, this asks its mirrors,
    /// and then the default registry, if the user has chosen one.
    pub(super) async fn fetch_advisories(
        &self,
        connector: &Reference,
        keys: &BTreeSet<String>,
    ) -> Result<Option<Advisories>> {
        let mut sources = vec![self.config.registry(connector.registry.as_ref())];
        sources.extend(self.puller.allowed_mirrors(connector, &Policy::load()?));
        let default = &self.config.default_registry;
        sources.extend(
            (*default != Registry::default() && !sources.contains(default))
                .then(|| default.clone()),
        );
        for registry in sources.iter().filter(|_| !self.config.offline) {
            match self.ask(registry, keys).await {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(error) => self
                    .config
                    .reporter
                    .warn(&format!("cannot get advisories: {}", error.full_message())),
            }
        }
        Ok(None)
    }

    async fn ask(
        &self,
        registry: &Registry,
        keys: &BTreeSet<String>,
    ) -> Result<Option<Advisories>, OciError> {
        let connection = self.puller.registries().connect(registry).await?;
        if !connection.is_ours() {
            return Ok(None);
        }
        let (mut rest, mut all) = (keys.iter().cloned().peekable(), KnownAdvisories::default());
        loop {
            let query = AdvisoryQuery { packages: rest.by_ref().take(QUERY_SIZE).collect() };
            let answer = connection.call(Method::POST, "advisories/query", &query).await;
            let Some::<KnownAdvisories>(mut known) = unless_absent(answer)? else {
                return Ok(None);
            };
            known.advisories.append(&mut all.advisories);
            all = known;
            if rest.peek().is_none() {
                return Ok(Advisories::new(registry.to_string(), all));
            }
        }
    }
}
