//! Listing the versions that wait for approval, and approving or rejecting them.

use mcpdepot_manifests::api::{Decided, Decision, Waiting};
use mcpdepot_manifests::{Digest, Repository, Tag, artifact, version};

use super::{check_label, versions};
use crate::access::{Caller, Writable};
use crate::db::{ApprovalState, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;

impl Depot {
    /// The versions that wait in the caller's own namespaces, and those that the caller published.
    pub(crate) async fn waiting(&self, caller: &Caller) -> Result<Vec<Waiting>> {
        caller.account_token()?;
        let read = async |sql: &mut Sql<'_>| {
            let (rows, mut all) = (sql.waiting(caller.viewer()).await?, Vec::new());
            for approval in
                self.access.readable_among(caller, rows, |approval| &approval.repository)
            {
                let (repository, digest) = (approval.repository, approval.digest);
                let mut tags = sql.tags_of(&repository, &digest).await?;
                tags.extend(sql.deferred_tags(&repository, &digest).await?);
                let manifest = sql.parsed_manifest(&repository, &digest).await?;
                all.push(Waiting {
                    baseline: baseline(sql, &repository, &tags).await?,
                    is_bundle: manifest.as_ref().is_some_and(artifact::is_bundle),
                    tags: tags.into_iter().collect(),
                    publisher: approval.publisher,
                    pushed_at: approval.pushed_at,
                    repository,
                    digest,
                });
            }
            Ok(all)
        };
        self.db.read(read).await
    }

    /// Approves or rejects a manifest along with its variants. A rejected one can still be
    /// approved.
    pub(crate) async fn decide(
        &self,
        permit: &Writable,
        digest: Digest,
        Decision { approved, reason }: Decision,
    ) -> Result<Decided> {
        check_label("the reason", &reason)?;
        let repository = &permit.repository;
        let decide = async |sql: &mut Sql<'_>| {
            if sql.manifest_summary(repository, &digest).await?.is_none() {
                return Err(Error::ManifestUnknown(digest.to_string()));
            }
            let mut open = Vec::new();
            for manifest in sql.with_variants(repository, &digest).await? {
                match sql.approval(repository, &manifest).await? {
                    Some(found) if found.state == ApprovalState::Approved => {}
                    Some(found) if found.publisher == permit.account.user.as_str() => {
                        let why = "you published this version, so another owner or an administrator has to decide on it";
                        return Err(Error::Denied(why.to_owned()));
                    }
                    found => open.extend(found.map(|_| manifest)),
                }
            }
            if open.first() != Some(&digest) {
                let why = "this version does not wait for approval; to stop it, revoke it";
                return Err(Error::Conflict(why.to_owned()));
            }
            sql.decide(repository, &open, approved, &reason).await?;
            if !approved {
                return Ok(sql.highest_version(repository).await?.map(|(tag, _)| tag));
            }
            let latest = versions::move_latest(sql, repository, None).await?;
            for tag in sql.deferred_tags(repository, &digest).await? {
                sql.defer_tag(repository, &tag, None).await?;
                sql.set_tag(repository, &tag, Some(&digest)).await?;
            }
            Ok(latest)
        };
        let latest = self.access.write(permit, decide).await?;
        Ok(Decided { digest, approved, latest })
    }
}

/// Chooses what to compare a manifest with these `tags` with: the good version below it, or failing
/// that the highest, or else a tag that it is about to take over.
async fn baseline(sql: &mut Sql<'_>, repository: &Repository, tags: &[Tag]) -> Result<Option<Tag>> {
    let good = sql.good_versions(repository).await?;
    let below = good.iter().find(|old| tags.iter().any(|new| version::is_newer(new, old)));
    if let Some(found) = below.or(good.first()) {
        return Ok(Some(found.clone()));
    }
    for tag in tags {
        if let Some(current) = sql.tagged(repository, tag).await?
            && sql.withholding(repository, &current).await?.is_none()
        {
            return Ok(Some(tag.clone()));
        }
    }
    Ok(None)
}
