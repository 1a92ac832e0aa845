//! Deleting tags, manifests, blobs and namespaces. A manifest or blob cannot be deleted while
//! another manifest names it as a part.

use mcpdepot_manifests::api::{Action, Time};
use mcpdepot_manifests::{Digest, Namespace, Repository, Selector, artifact};

use super::versions;
use crate::access::{Caller, Writable};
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
            let is_withheld = sql.withholding(repository, &digest).await?.is_some();
            let parts = sql.parts(repository, &digest).await?;
            sql.remove_manifest(repository, &digest).await?;
            for part in &parts {
                // A blob that no manifest names is served to anyone until it is collected.
                if is_withheld && sql.parents(repository, PartKind::Blob, part).await?.is_empty() {
                    sql.remove_link(repository, part).await?;
                }
                sql.touch(repository, part).await?;
            }
            Ok(())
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

    /// Deletes everything in a namespace, and returns how many repositories had content. Unless
    /// `force` is set, that must be none. The name stays reserved, and the revocations stay.
    pub(crate) async fn delete_namespace(
        &self,
        caller: &Caller,
        name: &Namespace,
        force: bool,
    ) -> Result<u64> {
        let account = caller.account_token()?;
        let delete = async |sql: &mut Sql<'_>| {
            if sql.namespace_access(name, None).await?.is_none()
                || sql.namespace_rules(name).await?.deleted
            {
                return Err(Error::NotFound(format!("namespace {name}")));
            }
            for action in [Action::Delete, Action::Manage] {
                self.access.claim(sql, caller, action, name).await?;
            }
            let mut emptied = 0;
            for repository in sql.repositories_in(name).await? {
                let manifests = sql.manifest_digests(&repository).await?;
                if !manifests.is_empty() && !force {
                    let why = format!(
                        "{name} still has content, such as {repository}; pass --force to delete that too"
                    );
                    return Err(Error::Conflict(why));
                } else if artifact::is_runtime(&repository) {
                    caller.admin()?;
                }
                emptied += u64::from(!manifests.is_empty());
                for manifest in &manifests {
                    for tag in sql.tags_of(&repository, manifest).await? {
                        sql.set_tag(&repository, &tag, None).await?;
                    }
                    sql.remove_manifest(&repository, manifest).await?;
                }
                for blob in sql.old_links(&repository, Time::now()).await? {
                    sql.remove_link(&repository, &blob).await?;
                }
            }
            sql.mark_deleted(name).await.map(|()| emptied)
        };
        self.with_disk_reserve(async || self.db.write(account.actor(), &delete).await).await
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
