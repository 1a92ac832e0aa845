//! Deleting tags, manifests and blobs. A manifest or blob cannot be deleted while another manifest
//! names it as a part.

use mcpdepot_manifests::{Digest, Repository, Selector};

use super::versions;
use crate::access::Writable;
use crate::db::{PartKind, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;

impl Depot {
    /// Deletes a tag alone, or a manifest with all its tags.
    pub(crate) async fn delete_manifest(
        &self,
        permit: &Writable,
        selector: &Selector,
    ) -> Result<()> {
        let repository = &permit.repository;
        let delete = async |sql: &mut Sql<'_>| {
            let unknown = || Error::ManifestUnknown(selector.to_string());
            let digest = sql.manifest(repository, selector).await?.ok_or_else(unknown)?.digest;
            if let Selector::Tag(tag) = selector {
                return versions::untag(sql, repository, tag).await;
            }
            refuse_if_in_use(sql, repository, PartKind::Manifest, &digest).await?;
            // Query the tags again each time: removing one version can move `latest` to another
            // version of this same manifest.
            while let Some(tag) = sql.tags_of(repository, &digest).await?.pop() {
                versions::untag(sql, repository, &tag).await?;
            }
            for part in sql.parts(repository, &digest).await? {
                sql.touch(repository, &part).await?;
            }
            sql.remove_manifest(repository, &digest).await
        };
        self.with_disk_reserve(async || self.access.write(permit, delete).await).await
    }

    /// Takes a blob out of a repository. Its file is left for garbage collection.
    pub(crate) async fn delete_blob(&self, permit: &Writable, digest: &Digest) -> Result<()> {
        let delete = async |sql: &mut Sql<'_>| {
            if !sql.remove_link(&permit.repository, digest).await? {
                return Err(Error::BlobUnknown(digest.clone()));
            }
            refuse_if_in_use(sql, &permit.repository, PartKind::Blob, digest).await
        };
        self.with_disk_reserve(async || self.access.write(permit, delete).await).await
    }
}

async fn refuse_if_in_use(
    sql: &mut Sql<'_>,
    repository: &Repository,
    kind: PartKind,
    part: &Digest,
) -> Result<()> {
    match sql.parents(repository, kind, part).await?.pop() {
        Some(parent) => Err(Error::InUse { part: part.clone(), parent }),
        None => Ok(()),
    }
}
