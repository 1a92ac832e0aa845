//! A repository's status: serving it, and taking revocations and times from one that is pushed.

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::api::{Action, Freshness, Renewal, Time};
use mcpdepot_manifests::status::{Revocation, Status};
use mcpdepot_manifests::{Digest, Repository, artifact, version};

use super::{check_label, versions};
use crate::access::{Caller, Readable, Writable};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

/// The most times of publication in a status. They take about 100 bytes each.
const MAX_PUBLICATIONS: u64 = 10_000;

/// A repository's records, each with the versions that it concerns and the nearest good one.
pub(super) async fn records(
    sql: &mut Sql<'_>,
    repository: &Repository,
) -> Result<BTreeMap<Digest, Revocation>> {
    let mut records = sql.revocations(repository).await?;
    if records.values().any(|record| record.revoked) {
        let good = sql.good_versions(repository).await?;
        for (digest, record) in records.iter_mut().filter(|(_, record)| record.revoked) {
            let versions = sql.versions_of(repository, digest).await?;
            record.versions.extend(versions.into_iter().map(|(tag, _)| tag));
            let nearest = version::nearest(&good, record.versions.first());
            // A pull-through cache may hold no good version, although its upstream named one.
            if nearest.is_some() || sql.mirrored_as_of(repository).await?.is_none() {
                record.replacement = nearest.cloned();
            }
        }
    }
    Ok(records)
}

impl Depot {
    pub(crate) async fn status(&self, permit: &Readable) -> Result<Status> {
        // Take the time first, so that no revocation from before it can be missing.
        let (repository, now) = (&permit.repository, Time::now());
        let read = async |sql: &mut Sql<'_>| {
            if !sql.has_repository(repository).await? {
                return Err(Error::RepositoryUnknown);
            }
            let carried = sql.mirrored_as_of(repository).await?;
            Ok(Status {
                as_of: carried.unwrap_or(Some(now)),
                mirrored: carried.is_some(),
                revocations: records(sql, repository).await?,
                published: sql.publications(repository, MAX_PUBLICATIONS).await?,
            })
        };
        self.db.read(read).await
    }

    /// Takes what is new in a status that was pushed or came from the upstream. A new record is
    /// refused unless the caller may revoke. Returns whether the status's times were taken too.
    pub(crate) async fn put_status(&self, permit: &Writable, status: &Status) -> Result<bool> {
        let repository = &permit.repository;
        let merge = async |sql: &mut Sql<'_>| {
            let (manages, known) =
                (self.access.manages(sql, permit).await?, sql.revocations(repository).await?);
            let is_carried = status.mirrored || status.as_of.is_some() || permit.is_for_caching();
            for (digest, record) in &status.revocations {
                // A mirror's source does not get to change what was revoked here.
                if !record.supersedes(known.get(digest))
                    || (is_carried && sql.is_own_revocation(repository, digest).await?)
                {
                    continue;
                } else if !manages {
                    let why = "revoking needs the role of owner, and a token that allows `manage`";
                    let (action, namespace) = (Action::Manage, repository.namespace());
                    return Err(Error::NotAllowed { action, namespace, why: why.to_owned() });
                }
                store_record(sql, permit, digest, record.clone(), !is_carried).await?;
            }
            take_times(sql, permit, status, manages).await
        };
        self.with_disk_reserve(async || self.access.write(permit, &merge).await).await
    }

    /// Revokes a digest for `reason`, or with `None` undoes that. The record is made here, whereas
    /// the command line makes its own and pushes it.
    pub(crate) async fn revoke(
        &self,
        permit: &Writable,
        digest: &Digest,
        reason: Option<&str>,
    ) -> Result<()> {
        let known = self.db.read(async |sql| sql.revocations(&permit.repository).await).await?;
        let previous = known.get(digest);
        if reason == Some("") {
            return Err(Error::BadRequest("a revocation needs a reason".to_owned()));
        } else if reason.is_none() && !previous.is_some_and(|record| record.revoked) {
            let why = "this digest has no revocation of its own to undo";
            return Err(Error::Conflict(why.to_owned()));
        }
        let record = Revocation::after(previous.map(|record| record.number), reason);
        let revocations = [(digest.clone(), record)].into();
        self.put_status(permit, &Status { revocations, ..Status::default() }).await.map(drop)
    }

    /// Tells a mirror up to which time this registry knows each repository's revocations.
    pub(crate) async fn freshness(&self, caller: &Caller) -> Result<Freshness> {
        self.access.require_catalog(caller)?;
        let now = Time::now();
        let rows = self.db.read(async |sql| sql.all_freshness(caller.viewer()).await).await?;
        let readable = self.access.readable_among(caller, rows, |(name, _)| name);
        let namespaces = readable.iter().map(|(name, _)| name.namespace()).collect();
        let mirrored =
            readable.into_iter().filter_map(|(name, as_of)| Some((name, as_of?))).collect();
        Ok(Freshness { now, namespaces, mirrored })
    }

    /// Moves the times of mirrored repositories forward. Returns how many of them the caller may do
    /// that for.
    pub(crate) async fn renew(&self, caller: &Caller, Renewal { as_of }: &Renewal) -> Result<u64> {
        let account = caller.account_token()?;
        let renew = async |sql: &mut Sql<'_>| {
            let (mut accesses, mut count) = (BTreeMap::new(), 0);
            for namespace in as_of.keys().map(Repository::namespace).collect::<BTreeSet<_>>() {
                let access = sql.namespace_access(&namespace, Some(&account.user)).await?;
                accesses.insert(namespace, access);
            }
            for (repository, time) in as_of {
                if account.manages(repository, accesses[&repository.namespace()])
                    && !sql.has_own_publication(repository).await?
                {
                    sql.set_mirrored(repository, Some(Time::now().min(*time))).await?;
                    count += 1;
                }
            }
            Ok(count)
        };
        self.db.write(account.actor(), renew).await
    }
}

/// Stores a record, extended to the variants and bundles that this registry knows of.
async fn store_record(
    sql: &mut Sql<'_>,
    permit: &Writable,
    digest: &Digest,
    mut record: Revocation,
    is_own: bool,
) -> Result<()> {
    let repository = &permit.repository;
    check_label("the reason", &record.reason)?;
    if record.revoked {
        for manifest in sql.with_variants(repository, digest).await? {
            record.variants.extend(bundles_of(sql, repository, &manifest).await?);
            record.variants.extend((manifest != *digest).then_some(manifest));
        }
    }
    sql.set_revocation(repository, digest, &record, is_own).await?;
    // In a pull-through cache, `latest` is the upstream's to move.
    if !permit.is_for_caching() {
        versions::move_latest(sql, repository, Some(digest).filter(|_| record.revoked)).await?;
    }
    Ok(())
}

async fn bundles_of(
    sql: &mut Sql<'_>,
    repository: &Repository,
    subject: &Digest,
) -> Result<Vec<Digest>> {
    let mut referrers = sql.all_referrers(repository, subject).await?;
    referrers.retain(|referrer| referrer.artifact_type.as_deref() == Some(artifact::MCPB));
    Ok(referrers.into_iter().map(|referrer| referrer.digest).collect())
}

/// Takes the times that a mirror has carried, as far as the caller can vouch for them. Returns
/// whether that was all of them.
///
/// An early time of publication would get a version past `min_release_age`. So an owner can set
/// those only in a repository that has never been anything but a mirror.
async fn take_times(
    sql: &mut Sql<'_>,
    permit: &Writable,
    status: &Status,
    manages: bool,
) -> Result<bool> {
    let repository = &permit.repository;
    if status.as_of.is_none() && status.published.is_empty() {
        return Ok(true);
    }
    let is_only_mirror = !sql.has_own_publication(repository).await?;
    let may_date = manages && (is_only_mirror || permit.account.admin || permit.is_for_caching());
    if may_date {
        sql.carry_publications(repository, &status.published).await?;
    }
    let is_mirror = permit.is_for_caching() || !sql.has_own_publication(repository).await?;
    if is_mirror {
        // A publisher's mirror leaves the time unknown, so that a stale copy does not look fresh.
        let as_of = status.as_of.filter(|_| manages).map(|time| time.min(Time::now()));
        sql.set_mirrored(repository, as_of).await?;
    }
    Ok(may_date && is_mirror)
}
