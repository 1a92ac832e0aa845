//! Garbage collection. It runs at the same time as writers, and coordinates with them only through
//! the database: each deletion is checked again inside a transaction.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::api::{Collect, Collected, Time};
use mcpdepot_manifests::{Digest, Repository};

use crate::access::Caller;
use crate::db::{Actor, Change, PartKind, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;

const DELETION_MARK_LIFETIME: Duration = Duration::from_mins(2);

type SizedBlob = (Digest, u64);

/// What one repository no longer needs.
struct Garbage {
    manifests: Vec<Digest>,
    links: Vec<Digest>,
}

impl Depot {
    /// Collects garbage at an administrator's request.
    pub(crate) async fn collect_garbage(
        &self,
        caller: &Caller,
        request: Collect,
    ) -> Result<Collected> {
        self.collect_garbage_as(caller.admin()?.actor(), request).await
    }

    /// Collects garbage, and names `actor` in the audit log. The server's schedule calls this.
    pub(crate) async fn collect_garbage_as(
        &self,
        actor: Actor<'_>,
        request: Collect,
    ) -> Result<Collected> {
        let once = || self.collect_once(actor, &request);
        if request.dry_run {
            once().await
        } else {
            self.with_disk_reserve(async || self.with_maintenance_lease(once()).await).await
        }
    }

    async fn collect_once(&self, actor: Actor<'_>, request: &Collect) -> Result<Collected> {
        let dry_run = request.dry_run;
        let cutoff = Time::now().minus(request.grace.unwrap_or(self.settings.gc_grace));
        let mut report = Collected { dry_run, ..Collected::default() };
        report.uploads = self.clear_uploads(actor, cutoff, dry_run).await?;

        let removed = self.remove_garbage(actor, cutoff, &mut report).await;
        // Even after a failure, deleting some files may make room for another attempt.
        self.sweep(actor, &mut report).await?;
        removed.map(|()| report)
    }

    /// Removes each repository's garbage, which leaves its blobs for [`Self::sweep`].
    async fn remove_garbage(
        &self,
        actor: Actor<'_>,
        cutoff: Time,
        report: &mut Collected,
    ) -> Result<()> {
        // In a dry run, this counts how many of each blob's links would have been removed.
        let mut removable_links: HashMap<Digest, u64> = HashMap::new();
        for repository in &self.gc_candidates(cutoff).await? {
            let Garbage { manifests, links } =
                self.db.read(async |sql| find(sql, repository, cutoff).await).await?;
            if report.dry_run {
                report.manifests += manifests.len() as u64;
                links.into_iter().for_each(|blob| *removable_links.entry(blob).or_default() += 1);
                continue;
            }
            report.manifests += self.remove_manifests(actor, repository, manifests, cutoff).await?;
            let unlink = async |sql: &mut Sql<'_>, blob: &Digest| {
                Ok(sql.is_unused_link(repository, blob, cutoff).await?
                    && sql.remove_link(repository, blob).await?)
            };
            self.write_in_batches(actor, &links, unlink).await?;
        }
        for (digest, links) in removable_links {
            let size = self.db.read(async |sql| sql.size_if_linked(&digest, links).await).await?;
            report.blobs += u64::from(size.is_some());
            report.bytes += size.unwrap_or(0);
        }
        Ok(())
    }

    /// Removes those of `manifests` that are still garbage, and returns how many. An index goes
    /// before its children, so that no manifest ever lacks a part. That takes a pass for each level.
    async fn remove_manifests(
        &self,
        actor: Actor<'_>,
        repository: &Repository,
        mut manifests: Vec<Digest>,
        cutoff: Time,
    ) -> Result<u64> {
        let remove = async |sql: &mut Sql<'_>, manifest: &Digest| {
            let is_garbage = is_removable(sql, repository, manifest, cutoff).await?;
            if is_garbage {
                sql.remove_manifest(repository, manifest).await?;
            }
            Ok(is_garbage)
        };
        let total = manifests.len();
        loop {
            let removed = self.write_in_batches(actor, &manifests, remove).await?;
            let removed: HashSet<Digest> = removed.into_iter().cloned().collect();
            if removed.is_empty() {
                return Ok((total - manifests.len()) as u64);
            }
            manifests.retain(|manifest| !removed.contains(manifest));
        }
    }

    /// The repositories that may hold garbage, and need a full check.
    async fn gc_candidates(&self, cutoff: Time) -> Result<Vec<Repository>> {
        let (mut gc_candidates, mut after) = (Vec::new(), String::new());
        loop {
            let batch = self.db.read(async |sql| sql.gc_candidates(&after, cutoff).await).await?;
            let Some((last, _)) = batch.last() else { return Ok(gc_candidates) };
            after = last.to_string();
            gc_candidates.extend(batch.into_iter().filter_map(|(name, is)| is.then_some(name)));
        }
    }

    /// Deletes the files of blobs that no repository has.
    pub(super) async fn sweep(&self, actor: Actor<'_>, report: &mut Collected) -> Result<()> {
        let mut after = String::new();
        loop {
            let mut batch = self.db.read(async |sql| sql.unlinked_blobs(&after).await).await?;
            let Some((last, _)) = batch.last() else { return Ok(()) };
            after = last.to_string();
            if !report.dry_run {
                if self.db.read(async |sql| sql.is_held().await).await? {
                    report.held_by_backup = true;
                    return Ok(());
                }
                batch = self.delete_files(actor, &batch).await?;
            }
            report.blobs += batch.len() as u64;
            report.bytes += batch.iter().map(|(_, size)| size).sum::<u64>();
        }
    }

    /// Marks those of `blobs` for deletion that are still unlinked, deletes their files, and then
    /// deletes their rows. Returns the ones that it deleted.
    ///
    /// A bucket may carry out a deletion late, so the mark lasts much longer than the period in
    /// which deletions are sent. A failure leaves rows with no link, which are never served.
    async fn delete_files(&self, actor: Actor<'_>, blobs: &[SizedBlob]) -> Result<Vec<SizedBlob>> {
        let (until, last_attempt) = (
            Time::now().plus(DELETION_MARK_LIFETIME),
            Time::now().plus(DELETION_MARK_LIFETIME / 4),
        );
        let mark = async |sql: &mut Sql<'_>, (digest, _): &SizedBlob| {
            sql.mark_for_deletion(digest, until).await
        };
        let marked: Vec<_> =
            self.write_in_batches(actor, blobs, mark).await?.into_iter().cloned().collect();
        let delete = async |(digest, _): &SizedBlob| match Time::now() < last_attempt {
            true => Ok(self.store.delete_blob(digest).await?),
            false => Err(Error::Unavailable("deleting blobs took too long".into())),
        };
        stream::iter(&marked).map(delete).buffer_unordered(8).try_collect::<()>().await?;
        let forget = async |sql: &mut Sql<'_>, (digest, size): &SizedBlob| {
            sql.record(Change::new("blob.collect", digest).detail(format!("{size} bytes")));
            sql.remove_blob(digest, until).await.map(|()| true)
        };
        self.write_in_batches(actor, &marked, forget).await?;
        Ok(marked)
    }
}

/// Finds a repository's garbage, which is whatever cannot be reached from its roots. An index keeps
/// its children alive, a subject keeps its referrers, and each live manifest keeps its blobs.
async fn find(sql: &mut Sql<'_>, repository: &Repository, cutoff: Time) -> Result<Garbage> {
    let mut keeps: HashMap<Digest, Vec<Digest>> = HashMap::new();
    let children = sql.part_edges(repository, PartKind::Manifest).await?;
    for (keeper, kept) in children.into_iter().chain(sql.referrer_edges(repository).await?) {
        keeps.entry(keeper).or_default().push(kept);
    }
    let mut live = HashSet::new();
    let mut pending = sql.roots(repository, cutoff).await?;
    while let Some(manifest) = pending.pop() {
        pending.extend(keeps.remove(&manifest).unwrap_or_default());
        live.insert(manifest);
    }

    let blobs = sql.part_edges(repository, PartKind::Blob).await?.into_iter();
    let needed: HashSet<_> =
        blobs.filter(|(by, _)| live.contains(by)).map(|(_, blob)| blob).collect();
    let mut manifests = sql.manifest_digests(repository).await?;
    manifests.retain(|manifest| !live.contains(manifest));
    let mut links = sql.old_links(repository, cutoff).await?;
    links.retain(|blob| !needed.contains(blob));
    Ok(Garbage { manifests, links })
}

/// Checks again, from the manifest upwards, that no root keeps it. It must also be in no index.
async fn is_removable(
    sql: &mut Sql<'_>,
    repository: &Repository,
    manifest: &Digest,
    cutoff: Time,
) -> Result<bool> {
    let (mut pending, mut seen) = (vec![manifest.clone()], HashSet::new());
    while let Some(digest) = pending.pop() {
        let Some((is_root, subject)) = sql.root_and_subject(repository, &digest, cutoff).await?
        else {
            continue;
        };
        let indexes = sql.parents(repository, PartKind::Manifest, &digest).await?;
        if is_root || (digest == *manifest && !indexes.is_empty()) {
            return Ok(false);
        }
        pending.extend(
            indexes.into_iter().chain(subject).filter(|keeper| seen.insert(keeper.clone())),
        );
    }
    Ok(true)
}
