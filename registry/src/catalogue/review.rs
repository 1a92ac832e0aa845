//! What an approver needs to see about a version that waits.

use mcpdepot_manifests::api::{Build, Waiting};
use mcpdepot_manifests::{Digest, Repository, Tag};

use super::signatures::Signatures;
use super::{Audit, Catalogue, Comparison};
use crate::access::{Caller, Readable};
use crate::db::Release;
use crate::error::{Error, Result};

pub(crate) struct Review {
    pub waiting: Waiting,
    /// How it differs from its baseline, and its advisories. This is `None` if it cannot be
    /// compared, as a bundle cannot.
    pub content: Option<(Comparison, Audit)>,
    pub signatures: Signatures,
    pub build: Option<Build>,
    pub may_decide: bool,
}

impl Catalogue {
    pub(crate) async fn review(
        &self,
        caller: &Caller,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Review> {
        let is_it = |one: &Waiting| one.repository == *repository && one.digest == *digest;
        let waiting = self.depot.waiting(caller).await?.into_iter().find(is_it);
        let absent = "such version in your queue; someone may have decided on it already";
        let waiting = waiting.ok_or_else(|| Error::NotFound(absent.to_owned()))?;
        let permit = self.depot.access.readable(caller, repository.clone()).await?;
        let is_publisher =
            permit.user.as_ref().is_some_and(|user| user.as_str() == waiting.publisher);

        let content = match self.content(&permit, &waiting).await {
            Err(Error::NotFound(_)) => None,
            content => Some(content?),
        };
        let referrers = self.depot.referrers(&permit, digest, None, "").await?.items;
        let signatures = self.signatures(&unreleased(&waiting), &referrers).await?;
        let build = self.db.read(async |sql| sql.build(repository, digest).await).await?;
        Ok(Review {
            waiting,
            content,
            signatures,
            build,
            may_decide: permit.by_manager && !is_publisher,
        })
    }

    /// Fails with [`Error::NotFound`] if what waits, or its baseline, is not a connector.
    async fn content(&self, permit: &Readable, waiting: &Waiting) -> Result<(Comparison, Audit)> {
        let release = unreleased(waiting);
        let Some(tag) = &waiting.baseline else {
            return Ok((self.additions(&release).await?, self.audit(None, &release).await?));
        };
        self.catch_up().await;
        let baseline = self.release(permit, tag).await?;
        Ok((self.compare(&baseline, &release).await?, self.audit(Some(&baseline), &release).await?))
    }
}

/// The catalogue does not have a version until it is approved. This describes one as if it did.
fn unreleased(waiting: &Waiting) -> Release {
    Release {
        repository: waiting.repository.clone(),
        tag: waiting
            .tags
            .iter()
            .max_by_key(|tag| tag.version())
            .cloned()
            .unwrap_or_else(Tag::latest),
        digest: waiting.digest.clone(),
        publisher: waiting.publisher.clone(),
        published_at: waiting.pushed_at,
        updated_at: waiting.pushed_at,
        yanked: None,
        revoked: None,
        is_deleted: false,
        is_latest: false,
    }
}
