//! The packages in a version, and what the advisories say about them.

use std::ops::ControlFlow;

use mcpdepot_manifests::advisory::{Finding, findings};
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::packages::{Package, PackageInventory, without_advisories};

use super::Catalogue;
use super::artifact::Artifact;
use crate::db::{Release, Sql};
use crate::error::Result;

/// How many versions' packages are in memory at once. A version may have tens of thousands.
pub(super) const CONCURRENT_INVENTORIES: usize = 2;

pub(crate) struct Audit {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// In a review, the findings that the earlier version had.
    earlier: Option<Vec<Finding>>,
    /// When the newest advisory was modified. This is `None` if the registry has no advisories.
    pub newest_advisory: Option<Time>,
    /// What could not be compared with the advisories.
    pub unchecked: Vec<String>,
}

impl Audit {
    /// Whether there is an earlier version, and that did not have this finding.
    pub(crate) fn is_new(&self, finding: &Finding) -> bool {
        self.earlier.as_ref().is_some_and(|all| !all.iter().any(|old| old.is_same_problem(finding)))
    }
}

impl Catalogue {
    /// Audits a version, and notes which findings it shares with an `earlier` one.
    pub(crate) async fn audit(
        &self,
        earlier: Option<&Release>,
        release: &Release,
    ) -> Result<Audit> {
        let mut audit = self.with_dependencies(release, |_, audit| audit).await?;
        if let Some(earlier) = earlier {
            audit.earlier = Some(self.with_dependencies(earlier, |_, audit| audit.findings).await?);
        }
        Ok(audit)
    }

    /// Passes the packages of all a version's variants to `render`, with their audit.
    pub(crate) async fn with_dependencies<T>(
        &self,
        Release { repository, digest, .. }: &Release,
        render: impl FnOnce(&PackageInventory, Audit) -> T,
    ) -> Result<T> {
        let (_slot, mut inventory) =
            (self.inventories.acquire().await, PackageInventory::default());
        let add = async |artifact: Artifact<'_>| {
            self.add_packages(&artifact, &mut inventory).await.map(|_| ControlFlow::Continue(()))
        };
        if !self.each_variant(repository, digest, add).await? {
            inventory.gaps.insert("some of its variants could not be read".to_owned());
        }
        let keys = inventory.packages.keys().map(Package::key).collect();
        let known = self.db.read(async |sql| sql.known_advisories(&keys).await).await?;
        let mut unchecked = Vec::from_iter(inventory.gaps.iter().cloned());
        if known.newest.is_some() {
            unchecked.extend(without_advisories(inventory.packages.keys(), &known.ecosystems));
        }
        let findings = worst_first(findings(inventory.packages.keys(), &known.advisories));
        Ok(render(
            &inventory,
            Audit { findings, earlier: None, newest_advisory: known.newest, unchecked },
        ))
    }

    /// Adds the packages of one variant to `inventory`. Returns false if some of its layers have not
    /// been examined, as in a pull-through cache that has not fetched them.
    pub(super) async fn add_packages(
        &self,
        variant: &Artifact<'_>,
        inventory: &mut PackageInventory,
    ) -> Result<bool> {
        let (mut scans, mut has_all) = (Vec::new(), true);
        for layer in PackageInventory::layers_of(&variant.manifest) {
            let read =
                async |sql: &mut Sql<'_>| sql.linked_scan(variant.repository, &layer.digest).await;
            let scan = self.db.read(read).await?;
            has_all &= scan.is_some();
            scans.extend(scan.map(|scan| (layer.digest.clone(), scan)));
        }
        inventory.add_variant(scans);
        inventory
            .gaps
            .extend((!has_all).then(|| "not all its layers have been examined".to_owned()));
        Ok(has_all)
    }

    /// The findings in a version that has been examined. This is much cheaper than an [`Audit`], but
    /// an empty result does not mean that the version is clean.
    pub(super) async fn known_findings(&self, release: &Release) -> Result<Vec<Finding>> {
        let connector = (release.repository.clone(), release.digest.clone());
        let read = async |sql: &mut Sql<'_>| sql.findings_in(&connector).await;
        self.db.read(read).await.map(worst_first)
    }
}

fn worst_first(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| std::cmp::Reverse((finding.malware, finding.severity)));
    findings
}
