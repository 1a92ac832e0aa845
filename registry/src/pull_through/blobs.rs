//! Fetching a blob from the upstream once, while every caller who wants it reads it as it arrives.
//!
//! The blob is stored in the same way as an upload. The verifying reader holds back the last chunk
//! until the digest matches, so no caller ever receives all of a corrupt blob.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::upstream::UpstreamError;
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Repository, Selector};
use tokio::sync::{Mutex, watch};
use tracing::Instrument;

use super::{Fetch, fail_unless_cached, not_stored};
use crate::access::Writable;
use crate::db::{PartKind, Sql};
use crate::error::{Error, Result};
use crate::rules::uploads::Chunk;
use crate::store::GrowingBlob;

/// The downloads in progress. The key is the digest alone, so that a blob which two repositories
/// share is fetched once.
#[derive(Default)]
pub(super) struct Downloads(Mutex<HashMap<Digest, Download>>);

/// A blob that is being downloaded from the upstream.
#[derive(Clone)]
pub(crate) struct Download {
    pub size: u64,
    repository: Repository,
    file: GrowingBlob,
    /// Signals whenever the file grows. When the download ends, its value says whether the blob was
    /// stored.
    progress: watch::Receiver<Option<bool>>,
}

impl Download {
    /// Waits until it is stored.
    pub(crate) async fn stored(mut self) -> Result<()> {
        let ended = self.progress.wait_for(Option::is_some).await;
        ended.is_ok_and(|stored| *stored == Some(true)).then_some(()).ok_or(Error::Upstream)
    }

    /// The bytes past `offset`, as soon as there are some.
    async fn next(&mut self, offset: u64) -> Result<Bytes> {
        loop {
            let ended = self.progress.borrow_and_update().is_some();
            let bytes = self.file.read_from(offset).await?;
            if !bytes.is_empty() {
                return Ok(bytes);
            } else if ended || self.progress.changed().await.is_err() {
                return Err(Error::Upstream);
            }
        }
    }

    /// Streams the whole blob. This waits for the first bytes, so that a download which fails at
    /// once gives an error response instead of a broken body.
    pub(crate) async fn stream(mut self) -> Result<impl Stream<Item = Result<Bytes>>> {
        self.next(0).await?;
        Ok(stream::try_unfold((self, 0), |(mut download, offset)| async move {
            if offset >= download.size {
                return Ok(None);
            }
            let bytes = download.next(offset).await?;
            let end = offset + bytes.len() as u64;
            Ok(Some((bytes, (download, end))))
        }))
    }
}

impl Fetch<'_> {
    /// Returns the size of a blob that the upstream has and this registry does not. Returns `None`
    /// if the blob is already here, or if the upstream does not have it.
    pub(crate) async fn missing_blob(&self, digest: &Digest) -> Result<Option<u64>> {
        if self.has_blob(digest).await? {
            return Ok(None);
        } else if let Some(size) =
            self.cache.db.read(async |sql| self.size_in_manifest(sql, digest).await).await?
        {
            return Ok(Some(size));
        }
        let ask = self.upstream(async |lookup, permit| {
            let size = lookup.blob_size(digest).await?;
            self.cache.depot.access.write(&permit, async |_| Ok(size)).await.map_err(not_stored)
        });
        let sized = self.cache.sizes.get_or_fetch(self.key(digest.clone()), async || {
            self.with_default_timeout(false, ask).await
        });
        fail_unless_cached(sized.await, false)
    }

    async fn has_blob(&self, digest: &Digest) -> Result<bool> {
        Ok(match self.cache.db.read(async |sql| sql.link(&self.repository, digest).await).await? {
            Some(link) => self.cache.store.blob(digest, link.size).await?.is_some(),
            None => false,
        })
    }

    async fn size_in_manifest(&self, sql: &mut Sql<'_>, digest: &Digest) -> Result<Option<u64>> {
        let Some(parent) = sql.parents(&self.repository, PartKind::Blob, digest).await?.pop()
        else {
            return Ok(None);
        };
        let Some(stored) = sql.manifest(&self.repository, &Selector::Digest(parent)).await? else {
            return Ok(None);
        };
        let manifest =
            Manifest::parse(stored.content, Some(&stored.media_type), stored.digest.algorithm())?;
        Ok(manifest.blobs().find(|blob| blob.digest == *digest).map(|blob| blob.size))
    }

    /// Starts downloading a blob, or joins a download in progress. Returns `None` if the blob has
    /// been stored in the meantime.
    pub(crate) async fn blob(&self, digest: &Digest, size: u64) -> Result<Option<Download>> {
        let limit = self.cache.depot.settings.limits.blob_size();
        limit.check(size).map_err(|exceeded| Error::TooLarge("blob", exceeded))?;
        loop {
            let mut downloads = self.cache.downloads.0.lock().await;
            match downloads.get(digest).cloned() {
                Some(download) if download.repository == self.repository => {
                    return Ok(Some(download));
                }
                // The blob is being downloaded for another repository. Wait for that, and then
                // check whether it may be shared with this one.
                Some(elsewhere) => {
                    drop(downloads);
                    drop(elsewhere.stored().await);
                }
                None if self.has_blob(digest).await? || self.share(digest).await? => {
                    return Ok(None);
                }
                None => {
                    let download = self.start(Descriptor::new("", digest.clone(), size)).await?;
                    downloads.insert(digest.clone(), download.clone());
                    return Ok(Some(download));
                }
            }
        }
    }

    /// Links the blob from a public repository of this registry, if one has it. A private
    /// repository's blob is never shared this way, because a manifest can name any digest. It has
    /// to be fetched from the upstream instead.
    async fn share(&self, digest: &Digest) -> Result<bool> {
        let permit = Writable::for_caching(self.repository.clone(), false);
        self.cache.depot.mount(&Default::default(), &permit, digest, None).await
    }

    /// Starts a download on its own task, so that it continues if the first caller disconnects.
    async fn start(&self, blob: Descriptor) -> Result<Download> {
        let id = self
            .cache
            .depot
            .start_upload(&Writable::for_caching(self.repository.clone(), false), false)
            .await?;
        let (file, (tell, progress)) =
            (self.cache.store.watch_upload(&id).await?, watch::channel(None));
        let download =
            Download { size: blob.size, repository: self.repository.clone(), file, progress };

        let (cache, repository) = (Arc::clone(self.cache), self.repository.clone());
        let (needs_login, may_use_login) = (self.needs_login, self.may_use_login);
        let task = async move {
            let depot = &cache.depot;
            let fetch = Fetch { cache: &cache, repository, needs_login, may_use_login };
            let store = fetch.upstream(async |lookup, permit| {
                let mut chunks = Verifier::new(&blob).stream(lookup.blob(&blob, 0).await?).boxed();
                let first = chunks.try_next().await?;
                depot.access.write(&permit, async |_| Ok(())).await.map_err(not_stored)?;
                let mut chunks =
                    stream::iter(first.map(Ok)).chain(chunks).map_err(|error: UpstreamError| {
                        tracing::warn!(%error, "a blob from the upstream was incomplete or did not match its digest");
                        Error::Upstream
                    });
                // The writer polls for the next chunk only after it has written the previous one,
                // so this is the moment to tell readers that the file has grown.
                let bytes = stream::poll_fn(|context| {
                    tell.send_modify(|_| {});
                    chunks.poll_next_unpin(context)
                });
                let chunk = Chunk { range: None, length: Some(blob.size), bytes };
                depot.finish_upload(&permit, &id, chunk, &blob.digest).await.map_err(not_stored)
            });
            let stored = fetch.with_default_timeout(false, store).await.0.is_ok();
            if !stored {
                drop(
                    depot.cancel_upload(&Writable::for_caching(fetch.repository, false), &id).await,
                );
            }
            cache.downloads.0.lock().await.remove(&blob.digest);
            tell.send_replace(Some(stored));
        };
        tokio::task::spawn_local(task.in_current_span());
        Ok(download)
    }
}
