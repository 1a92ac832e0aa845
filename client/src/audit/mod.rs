//! What is inside a connector: its bill of materials, the advisories that apply to it, and what an
//! approver needs to see.

mod acceptance;
mod advisories;
mod error;
mod review;
mod sbom;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use mcpdepot_manifests::advisory::{self, Finding, Severity};
use mcpdepot_manifests::packages::{Package, without_advisories};
use mcpdepot_manifests::{Digest, Reference};
use serde::Serialize;

pub(crate) use self::acceptance::Acceptance;
use self::advisories::Advisories;
pub(crate) use self::advisories::Coverage;
pub(crate) use self::error::AuditError;
use self::error::Result;
pub(crate) use self::review::Review;
pub(crate) use self::sbom::cyclonedx;
use crate::config::{Config, ErrorKind, Explain};
use crate::pull::{PackageList, PackageSource, Puller};

const CONCURRENCY: usize = 8;

#[derive(Default)]
pub(crate) struct AuditOptions<'a> {
    /// A folder, a zip or a file of OSV records, to use in place of the registry's copy.
    pub advisories: Option<&'a Path>,
    /// The lowest severity that fails the audit. By default, any does.
    pub fail_on: Option<Severity>,
}

/// The audit of one connector.
#[derive(Serialize)]
pub(crate) struct Audited {
    pub name: String,
    pub reference: Reference,
    pub digest: Option<Digest>,
    /// The reason, and the nearest good version.
    pub revoked: Option<String>,
    /// The reason, which may be empty.
    pub yanked: Option<String>,
    pub packages: usize,
    /// This is `None` if there were no advisories at hand.
    pub advisories: Option<Coverage>,
    pub findings: Vec<Judged>,
    /// What could not be checked, although the rest was.
    pub unchecked: BTreeSet<String>,
    /// Why the connector's packages could not be listed.
    pub error: Option<String>,
    #[serde(skip)]
    contents: BTreeSet<Package>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Judged {
    #[serde(flatten)]
    pub finding: Finding,
    /// The project's acceptance of this finding, even if that has expired or does not apply.
    pub accepted: Option<Acceptance>,
    pub fails: bool,
}

impl Audited {
    /// A connector passes only if there were advisories for each of its ecosystems.
    pub(crate) fn passes(&self) -> bool {
        let covers = |coverage: &Coverage| {
            self.contents.iter().all(|package| coverage.ecosystems.contains(&package.ecosystem))
        };
        self.advisories.as_ref().is_some_and(covers) && !self.has_problem()
    }

    fn has_problem(&self) -> bool {
        [&self.revoked, &self.yanked, &self.error].into_iter().any(Option::is_some)
            || self.findings.iter().any(|judged| judged.fails)
    }
}

/// Compares connectors with advisories. Use one for one command, since it reuses its connections.
pub(crate) struct Auditor {
    config: Arc<Config>,
    puller: Puller,
    /// Keyed by any of a finding's ids.
    accepted: BTreeMap<String, Acceptance>,
}

impl Auditor {
    pub(crate) fn new(config: &Arc<Config>, puller: &Puller) -> Self {
        Self { config: Arc::clone(config), puller: puller.reusing(), accepted: BTreeMap::new() }
    }

    pub(crate) fn accepting(self, accepted: BTreeMap<String, Acceptance>) -> Self {
        Self { accepted, ..self }
    }

    /// Audits named connectors. A failure to read one of them is part of its result.
    pub(crate) async fn audit(
        &self,
        connectors: Vec<(String, Reference)>,
        options: &AuditOptions<'_>,
    ) -> Result<Vec<Audited>> {
        let examined =
            stream::iter(connectors).map(|(name, reference)| self.examine(name, reference));
        let mut all: Vec<Audited> = examined.buffered(CONCURRENCY).collect().await;

        // The files are read once for all connectors, and each registry is asked once.
        let mut groups: BTreeMap<_, Vec<&mut Audited>> = BTreeMap::new();
        for audited in &mut all {
            let registry =
                audited.reference.registry.clone().filter(|_| options.advisories.is_none());
            groups.entry(registry).or_default().push(audited);
        }
        for group in groups.into_values() {
            let keys =
                group.iter().flat_map(|audited| &audited.contents).map(Package::key).collect();
            let advisories = match options.advisories {
                Some(path) => self.read_advisories(path, keys).await?,
                None => self.fetch_advisories(&group[0].reference, &keys).await?,
            };
            if let Some(advisories) = &advisories {
                group
                    .into_iter()
                    .for_each(|audited| self.compare(audited, advisories, options.fail_on));
            }
        }
        Ok(all)
    }

    /// Finds out everything about a connector that needs no advisories.
    async fn examine(&self, name: String, reference: Reference) -> Audited {
        let mut audited = Audited {
            name,
            digest: reference.digest.clone(),
            reference,
            revoked: None,
            yanked: None,
            packages: 0,
            advisories: None,
            findings: Vec::new(),
            unchecked: BTreeSet::new(),
            error: None,
            contents: BTreeSet::new(),
        };
        match self.fill(&mut audited).await {
            Ok(()) => {}
            Err(error)
                if error.explain().kind == ErrorKind::Revoked || audited.revoked.is_some() =>
            {
                audited.revoked.get_or_insert(error.full_message());
                audited.unchecked.insert("the registry no longer serves its packages".to_owned());
            }
            Err(error) => audited.error = Some(error.full_message()),
        }
        audited
    }

    async fn fill(&self, audited: &mut Audited) -> Result<()> {
        let known = self.puller.status(&audited.reference).await?;
        let revocation = |digest: &Digest| {
            known.status.revocation_of(digest).map(|(revoked, record)| record.describe(revoked))
        };
        audited.revoked = audited.digest.as_ref().and_then(revocation);

        let listed = self.puller.packages(&audited.reference, PackageSource::Registry).await;
        let PackageList { digest, variants, packages, gaps, .. } = listed?;
        let variants = variants.iter().map(|variant| variant.digest());
        audited.revoked = [&digest].into_iter().chain(variants).find_map(revocation);
        (audited.packages, audited.unchecked) = (packages.len(), gaps);
        audited.contents = packages.into_keys().collect();

        let yanked = self.puller.yank_reason(&audited.reference, &digest).await;
        if known.answered.is_empty() || yanked.is_err() {
            let why = "its registry was not reached, so a recent yank or revocation is not known";
            audited.unchecked.insert(why.to_owned());
        }
        (audited.yanked, audited.digest) = (yanked.unwrap_or_default(), Some(digest));
        Ok(())
    }

    fn compare(
        &self,
        audited: &mut Audited,
        Advisories { coverage, records }: &Advisories,
        fail_on: Option<Severity>,
    ) {
        audited.unchecked.extend(without_advisories(&audited.contents, &coverage.ecosystems));
        let judge = |finding: Finding| {
            let is_for_it =
                |(id, _): &(&String, _)| finding.ids().any(|own| own.eq_ignore_ascii_case(id));
            let accepted = self.accepted.iter().filter(is_for_it).map(|(_, acceptance)| acceptance);
            let accepted = accepted.max_by_key(|acceptance| acceptance.expires).cloned();
            // A finding with no severity may be of any, so it always reaches the threshold.
            let is_serious = finding.severity.is_none_or(|severity| Some(severity) >= fail_on);
            let fails = finding.malware
                || (is_serious && accepted.as_ref().is_none_or(Acceptance::has_expired));
            Judged { finding, accepted, fails }
        };
        audited.findings =
            advisory::findings(&audited.contents, records).into_iter().map(judge).collect();
        audited.advisories = Some(coverage.clone());
    }
}
