//! Finding manifests, blobs, tags, referrers and repositories.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use mcpdepot_manifests::api::{self, Action, Time};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};

use super::admission::{Restriction, require_served};
use super::revoking;
use crate::access::{Caller, Readable};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::StoredBlob;

/// A blob up to this size is served from memory.
const MAX_CACHED_BLOB_SIZE: u64 = 128 << 10;

pub(crate) struct ServedManifest {
    pub digest: Digest,
    pub media_type: String,
    pub content: Bytes,
    /// Present for a yanked version.
    pub warning: Option<String>,
    /// Present if the manifest is not served to everyone.
    pub restriction: Option<Restriction>,
    touched_at: Time,
}

#[derive(Clone)]
pub(crate) struct ServedBlob {
    size: u64,
    /// The blob's bytes, if it is small enough to keep in memory.
    pub content: Option<Bytes>,
    restrictions: Vec<Restriction>,
}

/// A blob that a caller may read.
pub(crate) struct OpenBlob {
    pub blob: StoredBlob,
    pub size: u64,
    /// Whether other callers are refused it.
    pub is_restricted: bool,
}

/// Some items, and whether there are more after them.
pub(crate) struct Page<T> {
    pub items: Vec<T>,
    pub more: bool,
}

impl<T> Page<T> {
    pub(crate) fn cut(mut items: Vec<T>, limit: usize) -> Self {
        let more = items.len() > limit;
        items.truncate(limit);
        Self { items, more }
    }
}

/// Returns `error` if `repository` exists, and "no such repository" if it does not.
pub(super) async fn missing(sql: &mut Sql<'_>, repository: &Repository, error: Error) -> Error {
    match sql.has_repository(repository).await {
        Ok(true) => error,
        Ok(false) => Error::RepositoryUnknown,
        Err(error) => error,
    }
}

impl Depot {
    /// Finds a manifest. `existence_only` means that the caller only checks whether it exists.
    pub(crate) async fn manifest(
        &self,
        permit: &Readable,
        selector: Selector,
        existence_only: bool,
    ) -> Result<Arc<ServedManifest>> {
        let key = (permit.repository.clone(), selector);
        let (repository, selector) = &key;
        let find = async || self.db.read(async |sql| served(sql, repository, selector).await).await;
        if existence_only && permit.by_publisher {
            let manifest = Box::pin(find()).await?;
            require_served(permit, manifest.restriction.as_slice())?;
            Box::pin(self.extend_grace_period(permit, &manifest.digest, manifest.touched_at)).await;
            return Ok(manifest);
        }
        let generation = self.db.generations.of(Some(repository));
        let manifest = self.manifest_cache.get(&key, generation, find).await?;
        require_served(permit, manifest.restriction.as_slice())?;
        Ok(manifest)
    }

    /// Refuses a blob that only withheld manifests name, whether or not it is stored here.
    pub(crate) async fn require_blob_served(
        &self,
        permit: &Readable,
        digest: &Digest,
    ) -> Result<()> {
        let find =
            async |sql: &mut Sql<'_>| Restriction::of_blob(sql, &permit.repository, digest).await;
        require_served(permit, &self.db.read(find).await?)
    }

    /// Opens a blob. `existence_only` is as for [`manifest`](Self::manifest).
    pub(crate) async fn blob(
        &self,
        permit: &Readable,
        digest: &Digest,
        existence_only: bool,
    ) -> Result<OpenBlob> {
        let served = if existence_only {
            Box::pin(self.find_blob(permit, digest, true)).await?
        } else {
            let key = (permit.repository.clone(), digest.clone());
            let find = async || self.find_blob(permit, digest, false).await;
            self.blob_cache.get(&key, self.db.generations.of(Some(&key.0)), find).await?
        };
        require_served(permit, &served.restrictions)?;
        let blob = match served.content {
            Some(content) => StoredBlob::Memory(content),
            None => Box::pin(self.stored(digest, served.size)).await?,
        };
        Ok(OpenBlob { blob, size: served.size, is_restricted: !served.restrictions.is_empty() })
    }

    async fn find_blob(
        &self,
        permit: &Readable,
        digest: &Digest,
        existence_only: bool,
    ) -> Result<ServedBlob> {
        let link = self.db.read(async |sql| match sql.link(&permit.repository, digest).await? {
            Some(link) => Ok((link, Restriction::of_blob(sql, &permit.repository, digest).await?)),
            None => Err(missing(sql, &permit.repository, Error::BlobUnknown(digest.clone())).await),
        });
        let ((link, restrictions), mut content) = (link.await?, None);
        if existence_only || permit.is_cached {
            self.extend_grace_period(permit, digest, link.touched_at).await;
        }
        if !existence_only && link.size <= MAX_CACHED_BLOB_SIZE && !self.settings.redirect {
            let chunks = self.stored(digest, link.size).await?.stream(0..link.size);
            content = Some(chunks.try_collect::<Vec<_>>().await?.concat().into());
        }
        Ok(ServedBlob { size: link.size, content, restrictions })
    }

    async fn stored(&self, digest: &Digest, size: u64) -> Result<StoredBlob> {
        self.store.blob(digest, size).await?.ok_or_else(|| {
            tracing::warn!(%digest, "a blob's file is missing or has the wrong size; run `admin scrub`");
            Error::BlobUnknown(digest.clone())
        })
    }

    /// Restarts the grace period of a blob or manifest whose existence a publisher has just
    /// checked. The publisher will skip uploading it and will soon name it in a manifest, so
    /// garbage collection must not delete it meanwhile. The write is skipped if the period started
    /// only recently.
    ///
    /// In a pull-through cache, the same time says when anyone last used a blob.
    async fn extend_grace_period(&self, permit: &Readable, digest: &Digest, touched_at: Time) {
        let recently = (self.settings.gc_grace / 10).min(Duration::from_mins(1));
        if (permit.by_publisher || permit.is_cached) && touched_at.plus(recently) <= Time::now() {
            let touch = async |sql: &mut Sql<'_>| sql.touch(&permit.repository, digest).await;
            if let Err(error) = self.db.write_under(digest.as_str(), "(server)", touch).await {
                tracing::warn!(%digest, %error, "cannot extend a grace period");
            }
        }
    }

    pub(crate) async fn tags(
        &self,
        permit: &Readable,
        after: &str,
        limit: usize,
    ) -> Result<Page<Tag>> {
        let tags = self.db.read(async |sql| {
            if !sql.has_repository(&permit.repository).await? {
                return Err(Error::RepositoryUnknown);
            }
            sql.tags(&permit.repository, after, limit as u64 + 1).await
        });
        Ok(Page::cut(tags.await?, limit))
    }

    /// Lists as many referrers as fit in one index document, since several clients read only the
    /// first page.
    pub(crate) async fn referrers(
        &self,
        permit: &Readable,
        subject: &Digest,
        artifact_type: Option<&str>,
        after: &str,
    ) -> Result<Page<Descriptor>> {
        let mut remaining = self.settings.limits.document_size().max().saturating_sub(1024);
        let (mut items, mut after) = (Vec::new(), after.to_owned());
        loop {
            let next =
                async |sql: &mut Sql<'_>| sql.referrers(&permit.repository, subject, &after).await;
            let batch = self.db.read(next).await?;
            let Some(last) = batch.last() else { return Ok(Page { items, more: false }) };
            after = last.digest.to_string();
            for referrer in batch {
                if artifact_type.is_none_or(|kind| referrer.artifact_type.as_deref() == Some(kind))
                {
                    let size =
                        serde_json::to_vec(&referrer).map_or(0, |json| json.len() as u64 + 1);
                    if size > remaining && !items.is_empty() {
                        return Ok(Page { items, more: true });
                    }
                    remaining = remaining.saturating_sub(size);
                    items.push(referrer);
                }
            }
        }
    }

    /// The repositories that the caller may read.
    pub(crate) async fn catalog(
        &self,
        caller: &Caller,
        after: &str,
        limit: usize,
    ) -> Result<Page<Repository>> {
        self.access.require_catalog(caller)?;
        let (mut items, mut after) = (Vec::new(), after.to_owned());
        while items.len() <= limit {
            let count = limit.clamp(100, 1000) as u64 + 1;
            let batch = self.db.read(async |sql| sql.catalog(caller.user(), &after, count).await);
            let batch = batch.await?;
            let Some((last, _)) = batch.last() else { break };
            after = last.to_string();
            items.extend(batch.into_iter().filter_map(|(name, access)| {
                let refusal = self.access.denial_reason(
                    caller,
                    Action::Pull,
                    &name.namespace(),
                    Some(access),
                );
                refusal.is_none().then_some(name)
            }));
        }
        Ok(Page::cut(items, limit))
    }
}

async fn served(
    sql: &mut Sql<'_>,
    repository: &Repository,
    selector: &Selector,
) -> Result<Arc<ServedManifest>> {
    let Some(stored) = sql.manifest(repository, selector).await? else {
        let name = match revocation_behind(sql, repository, selector).await? {
            Some(why) => format!("{selector}; {why}"),
            None => selector.to_string(),
        };
        return Err(missing(sql, repository, Error::ManifestUnknown(name)).await);
    };
    Ok(Arc::new(ServedManifest {
        warning: yank_warning(selector, &sql.versions_of(repository, &stored.digest).await?),
        restriction: Restriction::of(sql, repository, &stored.digest).await?,
        digest: stored.digest,
        media_type: stored.media_type,
        content: stored.content.into(),
        touched_at: stored.touched_at,
    }))
}

/// Describes the revocation that probably explains why a manifest is missing, if there is one.
async fn revocation_behind(
    sql: &mut Sql<'_>,
    repository: &Repository,
    selector: &Selector,
) -> Result<Option<String>> {
    let digest = match selector {
        Selector::Digest(digest) => Some(digest.clone()),
        // `latest` is removed when no good version is left.
        Selector::Tag(tag) if *tag == Tag::latest() => {
            let records = revoking::records(sql, repository).await?;
            let revoked = records.iter().filter(|(_, record)| record.revoked);
            let ranked = revoked.filter_map(|(digest, record)| {
                Some((Tag::highest_stable(&record.versions)?.stable_rank(), digest))
            });
            return Ok(ranked.max().map(|(_, digest)| records[digest].describe(digest)));
        }
        Selector::Tag(tag) => sql.version(repository, tag).await?,
    };
    let Some(digest) = digest else { return Ok(None) };
    let restriction = Restriction::of(sql, repository, &digest).await?;
    Ok(restriction.filter(|it| it.why.is_revoked).map(|it| it.why.message))
}

/// The warning to send with a yanked manifest. A request by version gets it if that version is
/// yanked. A request by digest or by another tag gets it only if all the manifest's versions are
/// yanked.
fn yank_warning(selector: &Selector, versions: &[(Tag, Option<String>)]) -> Option<String> {
    let named = versions.iter().find(|(tag, _)| matches!(selector, Selector::Tag(t) if t == tag));
    let all_yanked = versions.iter().all(|(_, reason)| reason.is_some());
    let (tag, reason) = named.or(versions.first().filter(|_| all_yanked))?;
    Some(api::yank_warning(tag, reason.as_deref()?))
}
