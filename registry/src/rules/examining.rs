//! Listing the packages in each stored connector, and comparing them with the advisories.
//!
//! A connector is examined when it gets a tag, and again when an advisory about one of its packages
//! arrives. Examining it twice changes nothing, so servers need not take turns.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpdepot_manifests::api::{Dependent, Dependents};
use mcpdepot_manifests::packages::{Package, PackageQuery, Scan};
use mcpdepot_manifests::{Digest, Repository};

use super::admission::all_archives;
use super::reading::Page;
use crate::access::{Caller, Readable};
use crate::db::{Sql, Withholding};
use crate::error::{Error, Result};
use crate::rules::Depot;

/// How long a search waits for connectors to be examined.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DEPENDENTS: usize = 5000;

/// The archives of one connector.
#[derive(Default)]
struct Layers {
    stored: BTreeSet<Digest>,
    /// Those that its repository does not have, as in a pull-through cache.
    absent: Vec<Digest>,
}

impl Depot {
    /// Examines every connector that is due.
    pub(crate) async fn examine_all(&self) -> Result<()> {
        let (_guard, mut batch) = (self.examining.lock().await, Vec::new());
        loop {
            batch = self.db.read(async |sql| sql.unexamined(batch.last()).await).await?;
            if batch.is_empty() {
                return Ok(());
            }
            let mut scanned = Vec::new();
            for connector in &batch {
                scanned.push((connector, self.scan_layers(connector).await?));
            }
            let write = async |sql: &mut Sql<'_>| {
                for (connector, layers) in &scanned {
                    record_findings(sql, connector, layers).await?;
                }
                Ok(())
            };
            self.db.write_under("(examining)", "(advisories)", write).await?;
        }
    }

    /// Scans the archives that were not scanned when they were pushed: those that an earlier
    /// release stored, and those from the upstream.
    async fn scan_layers(&self, (repository, digest): &(Repository, Digest)) -> Result<Layers> {
        let find = async |sql: &mut Sql<'_>| {
            let all = match sql.parsed_manifest(repository, digest).await? {
                Some(root) => all_archives(sql, repository, &root).await?,
                None => BTreeSet::new(),
            };
            let (mut layers, mut unscanned) = (Layers::default(), Vec::new());
            for layer in all {
                let Some(link) = sql.link(repository, &layer).await? else {
                    layers.absent.push(layer);
                    continue;
                };
                if !sql.is_scanned(&layer).await? {
                    unscanned.push((layer.clone(), link.size));
                }
                layers.stored.insert(layer);
            }
            Ok((layers, unscanned))
        };
        let (layers, unscanned) = self.db.read(find).await?;
        for (layer, size) in unscanned {
            match self.scan_archive(&layer, size).await {
                Ok(scan) => {
                    self.db.write("(server)", async |sql| sql.add_scan(&layer, &scan).await).await?
                }
                Err(error @ (Error::BadLayer { .. } | Error::PartMissing(_))) => {
                    tracing::warn!(%repository, %layer, %error, "cannot list the packages in a layer");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(layers)
    }

    /// What a layer contains, if it has been scanned.
    pub(crate) async fn layer_scan(&self, permit: &Readable, layer: &Digest) -> Result<Scan> {
        self.require_blob_served(permit, layer).await?;
        let find = async |sql: &mut Sql<'_>| sql.linked_scan(&permit.repository, layer).await;
        self.db
            .read(find)
            .await?
            .ok_or_else(|| Error::NotFound("list of that layer's packages".to_owned()))
    }

    /// The connectors that contain a package, among those that the caller may read.
    pub(crate) async fn dependents(
        &self,
        caller: &Caller,
        asked: &PackageQuery,
    ) -> Result<Dependents> {
        self.access.require_catalog(caller)?;
        let caught_up = tokio::time::timeout(CATCH_UP_TIMEOUT, self.examine_all()).await;
        let read = async |sql: &mut Sql<'_>| {
            let (mut found, mut more) = (Vec::new(), false);
            for package in stored_versions(sql, asked).await? {
                let room = (MAX_DEPENDENTS + 1).saturating_sub(found.len());
                let rows = sql.dependents(caller.viewer(), &package, room as u64).await?;
                more |= rows.len() == room;
                for (repository, digest) in
                    self.access.readable_among(caller, rows, |(name, _)| name)
                {
                    let withholding = sql.withholding(&repository, &digest).await?;
                    found.push(Dependent {
                        tags: sql.tags_of(&repository, &digest).await?.into_iter().collect(),
                        revoked: matches!(withholding, Some(Withholding::Revocation(_))),
                        package: package.clone(),
                        repository,
                        digest,
                    });
                }
            }
            Ok((found, more))
        };
        let (mut found, more) = self.db.read(read).await?;
        found.sort_by_cached_key(|one| {
            (one.repository.clone(), one.tags.iter().find_map(|tag| tag.version()))
        });
        let results = Page::cut(found, MAX_DEPENDENTS).items;
        Ok(Dependents { results, more, incomplete: !matches!(caught_up, Ok(Ok(()))) })
    }
}

/// The stored versions of a package that match what was `asked` for.
async fn stored_versions(sql: &mut Sql<'_>, asked: &PackageQuery) -> Result<Vec<Package>> {
    let mut packages = Vec::new();
    for ecosystem in &asked.ecosystems {
        let key = ecosystem.key(&asked.name);
        let mut versions = sql.package_versions(&key).await?;
        if let Some(wanted) = &asked.version {
            versions.retain(|version| ecosystem.is_same_version(version, wanted));
        }
        packages.extend(versions.iter().filter_map(|version| Package::from_key(&key, version)));
    }
    Ok(packages)
}

/// This compares inside the transaction, so that an advisory which arrives meanwhile is not missed.
async fn record_findings(
    sql: &mut Sql<'_>,
    connector: &(Repository, Digest),
    layers: &Layers,
) -> Result<()> {
    for layer in &layers.absent {
        if sql.link(&connector.0, layer).await?.is_some() {
            // The layer has just arrived, so the connector stays due.
            return Ok(());
        }
    }
    if sql.set_examined(connector, &layers.stored).await? {
        for finding in sql.findings_in(connector).await? {
            sql.announce(connector, &finding).await?;
        }
    }
    Ok(())
}
