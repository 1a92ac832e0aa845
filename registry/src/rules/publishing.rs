//! Accepting a manifest.

use std::collections::BTreeMap;

use mcpdepot_manifests::api::Withheld;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, Tag, artifact};

use super::admission::Restriction;
use super::versions;
use crate::access::Writable;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

impl Depot {
    /// Stores a manifest, its list of parts and its tag in one transaction. Every part must already
    /// be in the repository, and the manifest must pass the admission check.
    ///
    /// If a tag was set on a manifest that is not served to everyone, this returns why.
    pub(crate) async fn put_manifest(
        &self,
        permit: &Writable,
        manifest: &Manifest,
        tag: Option<&Tag>,
    ) -> Result<Option<Withheld>> {
        let (repository, digest) = (&permit.repository, manifest.digest());
        if let Some(config) = manifest.config().filter(|_| artifact::is_connector(manifest)) {
            let limit = self.settings.limits.document_size();
            limit.check(config.size).map_err(|exceeded| Error::TooLarge("config", exceeded))?;
        }
        let unchecked =
            self.db.read(async |sql| unchecked_archives(sql, repository, manifest).await);
        let scans = self.inspect(manifest, &unchecked.await?).await?;

        let store = async |sql: &mut Sql<'_>| {
            let connector = check_parts(sql, repository, manifest).await?;
            for (layer, scan) in &scans {
                sql.mark_checked(layer).await?;
                sql.add_scan(layer, scan).await?;
            }
            self.admit(sql, permit, manifest, connector, tag).await?;
            let is_new = sql.add_manifest(repository, manifest, connector).await?;
            if let Some(build) = permit.account.build().filter(|_| connector) {
                sql.add_build(repository, digest, build).await?;
            }
            let withheld = match tag {
                Some(tag) => set_or_defer_tag(sql, repository, tag, digest, connector).await?,
                None => None,
            };
            if is_new {
                self.charge_for_manifest(sql, &repository.namespace(), manifest).await?;
            }
            Ok(withheld)
        };
        self.access.write_under(repository.as_str(), permit, store).await
    }
}

/// Tags a manifest, and returns why it is withheld, if it is. A tag that is in use keeps its content
/// until the new content is approved.
async fn set_or_defer_tag(
    sql: &mut Sql<'_>,
    repository: &Repository,
    tag: &Tag,
    digest: &Digest,
    connector: bool,
) -> Result<Option<Withheld>> {
    let withheld = Restriction::of(sql, repository, digest).await?.map(|found| found.why);
    let is_deferred = withheld.as_ref().is_some_and(|why| !why.is_revoked)
        && tag.version().is_none()
        && sql.tagged(repository, tag).await?.is_some_and(|current| current != *digest);
    sql.defer_tag(repository, tag, Some(digest).filter(|_| is_deferred)).await?;
    if !is_deferred {
        versions::tag(sql, repository, tag, digest, connector).await?;
    }
    Ok(withheld)
}

/// The manifest's archives that have not been checked and scanned yet, with their sizes.
///
/// This fails unless they and the config are in the repository. A manifest can name any digest, and
/// another repository's blob must not be read for it.
async fn unchecked_archives(
    sql: &mut Sql<'_>,
    repository: &Repository,
    manifest: &Manifest,
) -> Result<BTreeMap<Digest, u64>> {
    if let Some(config) = artifact::own_config(manifest) {
        check_part(config, sql.link(repository, &config.digest).await?.map(|link| link.size))?;
    }
    let mut unchecked = BTreeMap::new();
    for layer in artifact::archives(manifest) {
        let link = sql.link(repository, &layer.digest).await?;
        check_part(layer, link.as_ref().map(|link| link.size))?;
        if link.is_some_and(|link| !link.checked) || !sql.is_scanned(&layer.digest).await? {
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
