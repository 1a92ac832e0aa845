//! Scrubbing: hashing all stored content again, to find what the disk has lost or corrupted.

use std::collections::BTreeSet;

use mcpdepot_manifests::api::{Damage, Scrubbed};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Repository, Selector};

use crate::access::Caller;
use crate::db::{Actor, BlobRow, Change, PartKind, Sql};
use crate::error::Result;
use crate::rules::Depot;

impl Depot {
    /// Checks every blob and manifest, for an administrator. Damaged blobs are quarantined, so that
    /// the next push uploads them again and repairs them. The report also lists damage from earlier
    /// scrubs that has not been repaired.
    pub(crate) async fn scrub(&self, caller: &Caller) -> Result<Scrubbed> {
        let actor = caller.admin()?.actor();
        self.with_maintenance_lease(self.scrub_all(actor)).await
    }

    async fn scrub_all(&self, actor: Actor<'_>) -> Result<Scrubbed> {
        let mut report = Scrubbed::default();
        let mut batch = Vec::new();
        loop {
            batch = self.db.read(async |sql| sql.linked_blobs(batch.last()).await).await?;
            if batch.is_empty() {
                break;
            }
            for blob in &batch {
                report.blobs += 1;
                report.bytes += blob.size;
                if !self.scrub_blob(actor, blob).await? {
                    report
                        .damaged
                        .extend(self.db.read(async |sql| blob_damage(sql, blob).await).await?);
                }
            }
        }
        for repository in self.db.read(async |sql| sql.repositories().await).await? {
            self.db.read(async |sql| scrub_manifests(sql, &repository, &mut report).await).await?;
        }
        Ok(report)
    }

    /// Returns whether the blob is intact.
    async fn scrub_blob(&self, actor: Actor<'_>, blob: &BlobRow) -> Result<bool> {
        match (self.store.is_intact(&blob.digest, blob.size).await?, blob.damaged) {
            // An operator has put the file back.
            (true, true) => {
                let restore = async |sql: &mut Sql<'_>| {
                    sql.record(Change::new("blob.restored", &blob.digest));
                    sql.mark_stored(&blob.digest).await
                };
                self.db.write(actor, restore).await.map(|()| true)
            }
            (true, false) => Ok(true),
            (false, true) => Ok(false),
            // The blob cannot be quarantined while an upload of it is finishing. That upload may
            // have repaired it or may have crashed, so check the file again.
            (false, false) => Ok(!self.quarantine(actor, blob).await?
                && self.store.is_intact(&blob.digest, blob.size).await?),
        }
    }

    async fn quarantine(&self, actor: Actor<'_>, blob: &BlobRow) -> Result<bool> {
        let quarantine = async |sql: &mut Sql<'_>| {
            let marked = sql.mark_damaged(blob).await?;
            if marked {
                tracing::error!(digest = %blob.digest, "a blob is damaged, and will not be served until it is pushed again");
                self.store.quarantine(&blob.digest).await?;
            }
            Ok(marked)
        };
        self.db.write(actor, quarantine).await
    }
}

async fn scrub_manifests(
    sql: &mut Sql<'_>,
    repository: &Repository,
    report: &mut Scrubbed,
) -> Result<()> {
    for digest in sql.manifest_digests(repository).await? {
        let selector = Selector::Digest(digest.clone());
        let Some(stored) = sql.manifest(repository, &selector).await? else { continue };
        report.manifests += 1;
        if Verifier::for_digest(&digest).check(stored.content.as_bytes()).is_err() {
            let affected = names(sql, repository, vec![digest.clone()]).await?;
            report.damaged.push(Damage { digest, affected });
        }
    }
    Ok(())
}

/// Reports what a damaged blob affects. Returns `None` if it was not damaged after all, but was
/// garbage collected during the scrub.
async fn blob_damage(sql: &mut Sql<'_>, blob: &BlobRow) -> Result<Option<Damage>> {
    let (repositories_with_blob, mut affected) =
        (sql.repositories_with_blob(&blob.digest, u64::MAX).await?, Vec::new());
    for repository in &repositories_with_blob {
        let manifests = sql.parents(repository, PartKind::Blob, &blob.digest).await?;
        affected.extend(names(sql, repository, manifests).await?);
    }
    Ok((!repositories_with_blob.is_empty())
        .then(|| Damage { digest: blob.digest.clone(), affected }))
}

/// The references that users would pull to reach `manifests`, directly or through an index.
async fn names(
    sql: &mut Sql<'_>,
    repository: &Repository,
    mut manifests: Vec<Digest>,
) -> Result<Vec<String>> {
    let (mut names, mut seen) = (BTreeSet::new(), BTreeSet::new());
    while let Some(digest) = manifests.pop() {
        if !seen.insert(digest.clone()) {
            continue;
        }
        let tags = sql.tags_of(repository, &digest).await?;
        let indexes = sql.parents(repository, PartKind::Manifest, &digest).await?;
        if tags.is_empty() && indexes.is_empty() {
            names.insert(format!("{repository}@{digest}"));
        }
        names.extend(tags.iter().map(|tag| format!("{repository}:{tag}")));
        manifests.extend(indexes);
    }
    Ok(names.into_iter().collect())
}
