//! Blobs, and their links to repositories.

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Namespace, Repository};

use super::namespaces::usage;
use super::query::{parse, unsigned};
use super::{Change, Sql, Usage};
use crate::error::Result;

/// A blob's link to one repository.
pub(crate) struct Link {
    pub size: u64,
    /// Whether it has passed the archive rules.
    pub checked: bool,
    pub touched_at: Time,
}

/// A stored blob, regardless of which repositories link to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BlobRow {
    pub digest: Digest,
    pub size: u64,
    pub damaged: bool,
    generation: i64,
}

impl Sql<'_> {
    /// Returns the link, or `None` if there is none. A damaged blob also gives `None`, so that the
    /// next push uploads it again.
    pub(crate) async fn link(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Link>> {
        let query = "SELECT size, checked, touched_at FROM links JOIN blobs USING (digest)
                     WHERE repository = $1 AND digest = $2 AND damaged = 0";
        let row: Option<(i64, i64, i64)> = self.first(query, &[repository, digest]).await?;
        Ok(row.map(|(size, checked, touched_at)| Link {
            size: unsigned(size),
            checked: checked != 0,
            touched_at: Time::from_millis(touched_at),
        }))
    }

    /// Up to `limit` of the repositories that have a blob.
    pub(crate) async fn repositories_with_blob(
        &mut self,
        digest: &Digest,
        limit: u64,
    ) -> Result<Vec<Repository>> {
        self.column("SELECT repository FROM links WHERE digest = $1 LIMIT $2", &[digest, &limit])
            .await
    }

    pub(crate) async fn namespace_has_blob(
        &mut self,
        namespace: &Namespace,
        digest: &Digest,
    ) -> Result<bool> {
        let query = "SELECT 1 FROM links WHERE digest = $1 AND namespace = $2 LIMIT 1";
        self.exists(query, &[digest, namespace]).await
    }

    /// Links a blob to a repository. The blob counts once against the namespace's quota, however
    /// many of its repositories link to it. Returns the namespace's usage if that has grown.
    pub(crate) async fn add_link(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Usage>> {
        let usage = self.charge_for_blob(repository, digest, 1).await?;
        self.record(Change::to_content("blob.push", repository, digest));
        let insert = "INSERT INTO links (repository, digest, namespace, touched_at)
                      VALUES ($1, $2, $3, $4)
                      ON CONFLICT (repository, digest) DO UPDATE SET touched_at = $4";
        let namespace = repository.namespace();
        self.send(insert, &[repository, digest, &namespace, &Time::now()]).await.map(|()| usage)
    }

    /// Returns false if the repository did not have the blob.
    pub(crate) async fn remove_link(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<bool> {
        let delete = "DELETE FROM links WHERE repository = $1 AND digest = $2";
        let removed = self.execute(delete, &[repository, digest]).await?;
        if removed {
            self.charge_for_blob(repository, digest, -1).await?;
            self.record(Change::to_content("blob.delete", repository, digest));
        }
        Ok(removed)
    }

    /// Adds the blob's size to the namespace's usage (`sign` 1) or subtracts it (`sign` -1). Does
    /// nothing if the namespace currently has a link to the blob.
    async fn charge_for_blob(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        sign: i64,
    ) -> Result<Option<Usage>> {
        let update = "UPDATE namespaces SET used_bytes = used_bytes + $3 * (SELECT size FROM blobs WHERE digest = $2)
                      WHERE name = $1 AND NOT EXISTS (SELECT 1 FROM links WHERE digest = $2 AND namespace = $1)
                      RETURNING used_bytes, quota_bytes";
        Ok(self.first(update, &[&repository.namespace(), digest, &sign]).await?.map(usage))
    }

    /// Restarts the grace period during which garbage collection keeps an unreferenced blob or
    /// manifest.
    pub(crate) async fn touch(&mut self, repository: &Repository, digest: &Digest) -> Result<()> {
        for update in [
            "UPDATE links SET touched_at = $3 WHERE repository = $1 AND digest = $2",
            "UPDATE manifests SET touched_at = $3 WHERE repository = $1 AND digest = $2",
        ] {
            self.send(update, &[repository, digest, &Time::now()]).await?;
        }
        Ok(())
    }

    /// Records that an intact file has just been stored for the blob.
    pub(crate) async fn mark_stored(&mut self, digest: &Digest) -> Result<()> {
        let update = "UPDATE blobs SET damaged = 0, generation = generation + 1 WHERE digest = $1";
        self.send(update, &[digest]).await
    }

    pub(crate) async fn mark_checked(&mut self, digest: &Digest) -> Result<()> {
        self.send("UPDATE blobs SET checked = 1 WHERE digest = $1", &[digest]).await
    }

    /// Returns false if the blob has been collected or replaced since `blob` was read, or is
    /// being replaced now.
    pub(crate) async fn mark_damaged(&mut self, blob: &BlobRow) -> Result<bool> {
        let update = "UPDATE blobs SET damaged = 1 WHERE digest = $1 AND generation = $2
                      AND NOT EXISTS (SELECT 1 FROM uploads WHERE uploads.digest = $1)";
        let marked = self.execute(update, &[&blob.digest, &blob.generation]).await?;
        if marked {
            self.record(Change::new("blob.damaged", &blob.digest));
        }
        Ok(marked)
    }

    /// The next page of blobs that are linked to any repository, in order of digest.
    pub(crate) async fn linked_blobs(&mut self, after: Option<&BlobRow>) -> Result<Vec<BlobRow>> {
        let query = "SELECT digest, size, damaged, generation FROM blobs WHERE digest > $1
                     AND EXISTS (SELECT 1 FROM links WHERE links.digest = blobs.digest)
                     ORDER BY digest LIMIT 500";
        let rows = self.all(query, &[&after.map_or("", |blob| blob.digest.as_str())]).await?;
        let blob = |(digest, size, damaged, generation): (String, i64, i64, i64)| {
            let (digest, size) = (parse(&digest)?, unsigned(size));
            Ok(BlobRow { digest, size, damaged: damaged != 0, generation })
        };
        rows.into_iter().map(blob).collect()
    }

    /// How many blobs there are, and their total size.
    pub(crate) async fn blob_totals(&mut self) -> Result<(i64, i64)> {
        let query = "SELECT COUNT(*), CAST(COALESCE(SUM(size), 0) AS BIGINT) FROM blobs
                     WHERE size > 0 OR damaged = 0";
        Ok(self.first(query, &[]).await?.unwrap_or_default())
    }
}
