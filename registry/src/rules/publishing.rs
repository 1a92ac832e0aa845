//! Accepting a manifest.

use std::collections::BTreeMap;

use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, Tag, archive, artifact};

use super::versions;
use crate::access::Writable;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

impl Depot {
    /// Stores a manifest, its list of parts and its tag in one transaction. Every part must already
    /// be in the repository, and every archive must pass the archive rules.
    pub(crate) async fn put_manifest(
        &self,
        permit: &Writable,
        manifest: &Manifest,
        tag: Option<&Tag>,
    ) -> Result<()> {
        let repository = &permit.repository;
        if let Some(config) = manifest.config().filter(|_| artifact::is_connector(manifest)) {
            let limit = self.settings.limits.document_size();
            limit.check(config.size).map_err(|exceeded| Error::TooLarge("config", exceeded))?;
        }
        let unchecked =
            self.db.read(async |sql| unchecked_archives(sql, repository, manifest).await);
        let unchecked = unchecked.await?;
        for (digest, size) in &unchecked {
            self.check_archive(digest, *size).await?;
        }

        let store = async |sql: &mut Sql<'_>| {
            let connector = check_parts(sql, repository, manifest).await?;
            for digest in unchecked.keys() {
                sql.mark_checked(digest).await?;
            }
            let add =
                async |sql: &mut Sql<'_>| sql.add_manifest(repository, manifest, connector).await;
            self.within_quota(sql, &repository.namespace(), add).await?;
            match tag {
                Some(tag) => {
                    versions::tag(sql, repository, tag, manifest.digest(), connector).await
                }
                None => Ok(()),
            }
        };
        self.access.write(permit, store).await
    }

    async fn check_archive(&self, digest: &Digest, size: u64) -> Result<()> {
        let _slot = self.archive_checks.acquire().await;
        let blob = self.store.blob(digest, size).await?;
        let blob = blob.ok_or_else(|| Error::PartMissing(digest.clone()))?;
        let limits = self.settings.limits;
        let checked = blob.read_with(move |layer| archive::check(layer, &limits)).await?;
        checked.map_err(|cause| Error::BadLayer { digest: digest.clone(), cause })
    }
}

/// The manifest's archives that have not been checked against the archive rules yet, with their
/// sizes.
async fn unchecked_archives(
    sql: &mut Sql<'_>,
    repository: &Repository,
    manifest: &Manifest,
) -> Result<BTreeMap<Digest, u64>> {
    let mut unchecked = BTreeMap::new();
    for layer in artifact::archives(manifest) {
        let link = sql.link(repository, &layer.digest).await?;
        check_part(layer, link.as_ref().map(|link| link.size))?;
        if link.is_some_and(|link| !link.checked) {
            unchecked.insert(layer.digest.clone(), layer.size);
        }
    }
    Ok(unchecked)
}

/// Checks that every part of the manifest is in the repository, and returns whether the manifest
/// holds a connector.
async fn check_parts(
    sql: &mut Sql<'_>,
    repository: &Repository,
    manifest: &Manifest,
) -> Result<bool> {
    for blob in manifest.blobs() {
        check_part(blob, sql.link(repository, &blob.digest).await?.map(|link| link.size))?;
    }
    let mut connector = artifact::is_connector(manifest);
    for child in manifest.children() {
        let summary = sql.manifest_summary(repository, &child.digest).await?;
        check_part(child, summary.map(|(size, _)| size))?;
        connector |= summary.is_some_and(|(_, connector)| connector);
    }
    Ok(connector)
}

fn check_part(part: &Descriptor, stored_size: Option<u64>) -> Result<()> {
    let digest = part.digest.clone();
    match stored_size {
        Some(actual) if actual == part.size => Ok(()),
        Some(actual) => Err(Error::PartSize { digest, claimed: part.size, actual }),
        None => Err(Error::PartMissing(digest)),
    }
}
