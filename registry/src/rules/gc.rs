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

    /// Runs work that frees disk space. Such work has to write to the database first, so if the
    /// disk is full, this deletes the reserve file and tries again.
    pub(super) async fn with_disk_reserve<T>(
        &self,
        work: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let mut done = work().await;
        if let Err(Error::DiskFull) = done {
            self.store.release_reserve().await?;
            done = work().await;
        }
        self.store.fill_reserve().await;
        done
    }

    async fn collect_once(&self, actor: Actor<'_>, request: &Collect) -> Result<Collected> {
        let dry_run = request.dry_run;
        let cutoff = Time::now().minus(request.grace.unwrap_or(self.settings.gc_grace));
        let mut report = Collected { dry_run, ..Collected::default() };
        report.uploads = self.clear_uploads(actor, cutoff, dry_run).await?;

        // In a dry run, this counts how many of each blob's links would have been removed.
        let mut removable_links: HashMap<Digest, u64> = HashMap::new();
        for repository in self.gc_candidates(cutoff).await? {
            let mut garbage =
                self.db.read(async |sql| find(sql, &repository, cutoff).await).await?;
            if dry_run {
                garbage
                    .links
                    .drain(..)
                    .for_each(|blob| *removable_links.entry(blob).or_default() += 1);
            } else if !garbage.manifests.is_empty() || !garbage.links.is_empty() {
                garbage = self
                    .db
                    .write(actor, async |sql| remove(sql, &repository, cutoff).await)
                    .await?;
            }
            report.manifests += garbage.manifests.len() as u64;
        }
        for (digest, links) in removable_links {
            let size = self.db.read(async |sql| sql.size_if_linked(&digest, links).await).await?;
            report.blobs += u64::from(size.is_some());
            report.bytes += size.unwrap_or(0);
        }
        self.sweep(actor, &mut report).await?;
        Ok(report)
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
    async fn sweep(&self, actor: Actor<'_>, report: &mut Collected) -> Result<()> {
        let mut after = String::new();
        loop {
            let mut batch = self.db.read(async |sql| sql.unlinked_blobs(&after).await).await?;
            if !report.dry_run && !batch.is_empty() {
                let Some(deleted) = self.delete_files(actor, &after).await? else {
                    report.held_by_backup = true;
                    return Ok(());
                };
                batch = deleted;
            }
            let Some((last, _)) = batch.last() else { return Ok(()) };
            after = last.to_string();
            report.blobs += batch.len() as u64;
            report.bytes += batch.iter().map(|(_, size)| size).sum::<u64>();
        }
    }

    /// Marks the next batch of unlinked blobs for deletion, deletes their files, and then deletes
    /// their rows. Returns `None` if a backup is in progress.
    ///
    /// A bucket may carry out a deletion late, so the mark lasts much longer than the period in
    /// which deletions are sent. A failure leaves rows with no link, which are never served.
    async fn delete_files(
        &self,
        actor: Actor<'_>,
        after: &str,
    ) -> Result<Option<Vec<(Digest, u64)>>> {
        let (until, last_attempt) = (
            Time::now().plus(DELETION_MARK_LIFETIME),
            Time::now().plus(DELETION_MARK_LIFETIME / 4),
        );
        let mark_for_deletion = async |sql: &mut Sql<'_>| {
            if sql.is_held().await? {
                return Ok(None);
            }
            let batch = sql.unlinked_blobs(after).await?;
            for (digest, _) in &batch {
                sql.mark_for_deletion(digest, until).await?;
            }
            Ok(Some(batch))
        };
        let Some(batch) = self.db.write(actor, mark_for_deletion).await? else { return Ok(None) };
        let delete = async |(digest, _): &(Digest, u64)| match Time::now() < last_attempt {
            true => Ok(self.store.delete_blob(digest).await?),
            false => Err(Error::Unavailable("deleting blobs took too long".into())),
        };
        stream::iter(&batch).map(delete).buffer_unordered(8).try_collect::<()>().await?;
        let forget = async |sql: &mut Sql<'_>| {
            for (digest, size) in &batch {
                sql.remove_blob(digest, until).await?;
                sql.record(Change::new("blob.collect", digest).detail(format!("{size} bytes")));
            }
            Ok(())
        };
        self.db.write(actor, forget).await.map(|()| Some(batch))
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

async fn remove(sql: &mut Sql<'_>, repository: &Repository, cutoff: Time) -> Result<Garbage> {
    let garbage = find(sql, repository, cutoff).await?;
    for manifest in &garbage.manifests {
        sql.remove_manifest(repository, manifest).await?;
    }
    for blob in &garbage.links {
        sql.remove_link(repository, blob).await?;
    }
    Ok(garbage)
}
