//! Fetching manifests and referrers from the upstream. A manifest's blobs and children are fetched
//! later, when a client asks for them.

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::upstream::UpstreamError;
use mcpdepot_manifests::{Digest, Selector, Tag, artifact};

use super::{
    Fetch, SIGNATURES_TIMEOUT, TIMEOUT_WITH_COPY, UpstreamResult, fail_unless_cached, not_stored,
};
use crate::access::Writable;
use crate::db::Sql;
use crate::error::Result;

/// The most referrers that are fetched for one subject. Anyone who can push to the upstream can
/// attach any number of them.
const MAX_REFERRERS: usize = 1000;

impl Fetch<'_> {
    async fn has(&self, selector: &Selector) -> Result<bool> {
        Ok(self
            .cache
            .db
            .read(async |sql| sql.manifest(&self.repository, selector).await)
            .await?
            .is_some())
    }

    /// Fetches a manifest that is not here yet, or brings a tag up to date. The revocations are
    /// brought up to date at the same time.
    pub(crate) async fn manifest(&self, selector: &Selector) -> Result<()> {
        tokio::join!(self.status(), self.only_manifest(selector)).1
    }

    async fn only_manifest(&self, selector: &Selector) -> Result<()> {
        let have_copy = self.has(selector).await?;
        let tag = match selector {
            Selector::Digest(_) if have_copy => return Ok(()),
            Selector::Digest(_) => None,
            Selector::Tag(tag) => Some(tag),
        };
        let fetch =
            self.upstream(async |lookup, permit| match (lookup.resolve(selector).await, tag) {
                (Err(UpstreamError::Deleted), Some(tag)) if have_copy => {
                    let untag =
                        async |sql: &mut Sql<'_>| sql.set_tag(&self.repository, tag, None).await;
                    self.cache
                        .depot
                        .access
                        .write(&permit, untag)
                        .await
                        .map_err(not_stored)
                        .and(Err(UpstreamError::Deleted))
                }
                (found, tag) => {
                    let (manifest, yanked) = found?;
                    self.store_manifest(&permit, &manifest, tag.map(|tag| (tag, yanked))).await
                }
            });
        let ask = async || match self.with_default_timeout(have_copy, fetch).await {
            // Do not remember the result for a digest. The manifest is in the database now, and has
            // to be fetched again if it is deleted from there.
            (outcome, _) if tag.is_none() => (outcome, Default::default()),
            (Err(UpstreamError::Deleted), _) => (Err(UpstreamError::Deleted), Default::default()),
            other => other,
        };
        let fetched = self.cache.manifests.get_or_fetch(self.key(selector.clone()), ask).await;
        fail_unless_cached(fetched, have_copy).map(drop)
    }

    async fn store_manifest(
        &self,
        permit: &Writable,
        manifest: &Manifest,
        named: Option<(&Tag, Option<String>)>,
    ) -> UpstreamResult<()> {
        let (repository, digest) = (&self.repository, manifest.digest());
        let is_variant =
            |child| artifact::version(child).is_some() || artifact::platform(child).is_some();
        let connector = artifact::is_connector(manifest)
            || manifest
                .children()
                .iter()
                .any(|child| child.artifact_type.is_some() && is_variant(child));
        let store = async |sql: &mut Sql<'_>| {
            if sql.manifest_summary(repository, digest).await?.is_none() {
                sql.add_manifest(repository, manifest, connector).await?;
                self.cache
                    .depot
                    .charge_for_manifest(sql, &repository.namespace(), manifest)
                    .await?;
            }
            let Some((tag, yanked)) = &named else { return Ok(()) };
            if let Some(kept) = sql.version(repository, tag).await?.filter(|kept| kept != digest) {
                tracing::error!(%repository, %tag, %kept, now = %digest, "the upstream now has different content for this version; keeping the cached content");
                return Ok(());
            }
            sql.set_tag(repository, tag, Some(digest)).await?;
            if connector && tag.version().is_some() {
                sql.add_version(repository, tag, digest).await?;
                if !sql
                    .versions_of(repository, digest)
                    .await?
                    .contains(&((*tag).clone(), yanked.clone()))
                {
                    sql.set_yank(repository, (tag, digest), yanked.as_deref()).await?;
                }
            }
            Ok(())
        };
        self.cache.depot.access.write(permit, store).await.map_err(not_stored)
    }

    /// Fetches the referrers of `subject`, such as its signatures.
    pub(crate) async fn referrers(&self, subject: &Digest) -> Result<()> {
        let known =
            self.cache.db.read(async |sql| sql.referrers(&self.repository, subject, "").await);
        let has_some = !known.await?.is_empty();
        let fetch = self.upstream(async |lookup, permit| {
            for digest in lookup.referrers(subject).await?.into_iter().take(MAX_REFERRERS) {
                if !self.has(&Selector::Digest(digest.clone())).await.map_err(not_stored)? {
                    self.store_manifest(&permit, &lookup.manifest(&digest).await?, None).await?;
                }
            }
            Ok(())
        });
        // If we have the subject but no referrers, the empty list counts as our copy.
        let have_copy = has_some || self.has(&Selector::Digest(subject.clone())).await?;
        let timeout = if has_some { TIMEOUT_WITH_COPY } else { SIGNATURES_TIMEOUT };
        let ask = async || self.with_timeout(have_copy.then_some(timeout), fetch).await;
        fail_unless_cached(
            self.cache.referrers.get_or_fetch(self.key(subject.clone()), ask).await,
            have_copy,
        )
        .map(drop)
    }
}
