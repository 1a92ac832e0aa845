//! Taking in blobs: whole, or in chunks.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use super::namespaces::RemainingQuota;
use crate::access::Writable;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::{Batches, UploadFile, UploadId};
use crate::sys::blocking;

/// Up to this many bytes take less time to hash than to hand over.
const MAX_INLINE_HASH_SIZE: usize = 128 << 10;
const GC_WAIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The body of one request to an upload.
pub(crate) struct Chunk<S> {
    /// Where in the blob the sender says that it belongs.
    pub range: Option<Range<u64>>,
    /// Its length, if the sender gave that in advance.
    pub length: Option<u64>,
    pub bytes: S,
}

/// An upload that one request is writing to.
struct OpenUpload {
    file: UploadFile,
    /// Its size before this request, and now.
    start: u64,
    size: u64,
    remaining: RemainingQuota,
    verifier: Option<Verifier>,
}

impl OpenUpload {
    /// Writes on one thread, and hashes on another.
    async fn add(&mut self, batch: Bytes) -> Result<()> {
        let (written, length) = (self.file.append(batch.clone()), batch.len());
        if let Some(mut verifier) = self.verifier.take() {
            let hash = move || verifier.update(&batch).map(|()| verifier);
            self.verifier =
                Some(if length > MAX_INLINE_HASH_SIZE { blocking(hash).await } else { hash() }?);
        }
        written.await?;
        self.size += length as u64;
        Ok(())
    }
}

impl Depot {
    pub(crate) async fn start_upload(&self, permit: &Writable) -> Result<UploadId> {
        let (id, user, max) =
            (UploadId::random(), &permit.account.user, self.settings.open_uploads);
        let allowed = if permit.is_for_caching() { u64::MAX } else { max.into() };
        let start = async |sql: &mut Sql<'_>| {
            sql.ensure_repository(&permit.repository).await?;
            if !sql.add_upload(&id, &permit.repository, user, allowed).await? {
                return Err(Error::TooMany {
                    why: format!(
                        "you have {max} uploads open, which is the limit (the setting \
                         `open_uploads` raises it; `admin gc --grace 1h` clears abandoned ones)"
                    ),
                    retry_after: Duration::from_secs(5),
                });
            }
            Ok(())
        };
        // An open upload gives the repository nothing, so the right is checked again only to claim
        // a namespace.
        match permit.has_namespace {
            true => self.db.write(permit.actor(), start).await?,
            false => self.access.write(permit, start).await?,
        }
        Ok(id)
    }

    /// How many bytes an upload holds.
    pub(crate) async fn upload_size(&self, permit: &Writable, id: &UploadId) -> Result<u64> {
        let (repository, user) = (&permit.repository, &permit.account.user);
        let size = self.db.read(async |sql| sql.upload_size(id, repository, user).await).await?;
        size.ok_or(Error::UploadUnknown)
    }

    /// Adds a chunk durably, and returns the upload's new size.
    pub(crate) async fn append(
        &self,
        permit: &Writable,
        id: &UploadId,
        chunk: Chunk<impl Stream<Item = Result<Bytes>> + Unpin>,
    ) -> Result<u64> {
        let mut open = self.open_upload(permit, id, &chunk, None).await?;
        let received = self.receive(permit, &mut open, chunk).await;
        let size = open.size;
        // What came before a connection broke is kept, so that the sender can go on from there.
        if let Ok(()) | Err(Error::BodyBroken | Error::BodyStalled) = received {
            let acknowledged = self.acknowledge(permit, id, open).await;
            match acknowledged {
                Err(Error::ChunkOutOfOrder { .. } | Error::Unavailable(_)) => acknowledged?,
                _ => self.discard_on_error(permit, id, acknowledged).await?,
            }
            return received.map(|()| size);
        }
        drop(open);
        self.discard_on_error(permit, id, received.map(|()| size)).await
    }

    /// Adds a last chunk, and makes the upload the blob `digest` if that is what it is.
    pub(crate) async fn finish_upload(
        &self,
        permit: &Writable,
        id: &UploadId,
        chunk: Chunk<impl Stream<Item = Result<Bytes>> + Unpin>,
        digest: &Digest,
    ) -> Result<()> {
        let mut open = self.open_upload(permit, id, &chunk, Some(digest)).await?;
        let had_chunks = open.size > 0;
        let finished = match self.receive(permit, &mut open, chunk).await {
            Ok(()) => self.commit(permit, id, open, digest).await,
            Err(error) => {
                drop(open);
                Err(error)
            }
        };
        match finished {
            // A request to another server may be finishing it.
            Err(Error::UploadUnknown) => finished,
            Err(Error::BodyBroken | Error::BodyStalled | Error::Unavailable(_)) if had_chunks => {
                finished
            }
            _ => self.discard_on_error(permit, id, finished).await,
        }
    }

    pub(crate) async fn cancel_upload(&self, permit: &Writable, id: &UploadId) -> Result<()> {
        self.upload_size(permit, id).await?;
        self.discard(permit, id).await
    }

    async fn open_upload<S>(
        &self,
        permit: &Writable,
        id: &UploadId,
        chunk: &Chunk<S>,
        digest: Option<&Digest>,
    ) -> Result<OpenUpload> {
        // The lock comes first, since whoever held it may have made this very file a blob.
        let file = self.lock_with_retry(id).await?;
        let read = async |sql: &mut Sql<'_>| {
            let size = sql.upload_size(id, &permit.repository, &permit.account.user).await?;
            let size = size.ok_or(Error::UploadUnknown)?;
            Ok((size, self.remaining_quota(sql, &permit.repository.namespace(), digest).await?))
        };
        let (size, remaining) = match self.db.read(read).await {
            Err(error) if file.was_empty => {
                // Locking may have just made it.
                file.delete().await?;
                return Err(error);
            }
            read => read?,
        };
        if chunk.range.as_ref().is_some_and(|range| range.start != size) {
            return Err(Error::ChunkOutOfOrder { size });
        }
        let parts = match digest {
            Some(_) if size > 0 => {
                Some(self.db.read(async |sql| sql.upload_parts(id, size).await).await?)
            }
            _ => None,
        };
        if !self.store.resume(&file, size, parts).await? {
            drop(file);
            return self.discard_on_error(permit, id, Err(Error::UploadUnknown)).await;
        }
        let verifier = match digest {
            Some(digest) if size == 0 => Some(Verifier::of_any_size(digest)),
            Some(digest) => Some(file.verifier(digest).await?),
            None => None,
        };
        Ok(OpenUpload { file, start: size, size, remaining, verifier })
    }

    /// Collection, or the sender's own broken request, may hold the lock for a moment.
    async fn lock_with_retry(&self, id: &UploadId) -> Result<UploadFile> {
        for _ in 0..20 {
            match self.store.lock_upload(id).await {
                Err(Error::UploadBusy) => tokio::time::sleep(Duration::from_millis(50)).await,
                locked => return locked,
            }
        }
        Err(Error::UploadBusy)
    }

    async fn receive(
        &self,
        permit: &Writable,
        open: &mut OpenUpload,
        chunk: Chunk<impl Stream<Item = Result<Bytes>> + Unpin>,
    ) -> Result<()> {
        let (start, mut end, remaining) = (open.size, open.size, open.remaining.clone());
        let check = |size: u64| {
            self.settings.limits.blob_size().check(size).map_err(|e| Error::TooLarge("blob", e))?;
            remaining.check(size)
        };
        check(start.saturating_add(chunk.length.unwrap_or(0)))?;
        let checked = chunk.bytes.map(|bytes| {
            let bytes = bytes?;
            end += bytes.len() as u64;
            check(end).map(|()| bytes)
        });

        // Those who wait for what the upstream sends are reading this file as it grows.
        let is_watched = permit.is_for_caching();
        let mut batches = Batches::new(checked, start, is_watched);
        let (mut added, mut next) = (Ok(()), batches.next().await);
        while let Some(batch) = next.filter(|_| added.is_ok()) {
            (added, next) = match is_watched {
                true => (open.add(batch).await, batches.next().await),
                false => tokio::join!(open.add(batch), batches.next()),
            };
        }
        // Even after a failure: a sender that is cut off mid-body would see a reset, and no reason.
        added.and(batches.end().await)?;
        match chunk.range {
            Some(range) if range.end != end => {
                Err(Error::ChunkLength { claimed: range.end - start, actual: end - start })
            }
            _ => Ok(()),
        }
    }

    async fn acknowledge(&self, permit: &Writable, id: &UploadId, open: OpenUpload) -> Result<()> {
        if open.size == open.start {
            return Ok(());
        }
        let part = self.store.persist_chunk(id, &open.file).await?;
        if self
            .access
            .write(permit, async |sql| sql.advance_upload(id, open.start..open.size, part).await)
            .await?
        {
            return Ok(());
        }
        Err(Error::ChunkOutOfOrder { size: self.upload_size(permit, id).await? })
    }

    /// The pin is committed before the file moves. Collection dooms only a blob with no pin, and a
    /// doomed one takes none. So the file that is linked in the end is always there.
    async fn commit(
        &self,
        permit: &Writable,
        id: &UploadId,
        open: OpenUpload,
        digest: &Digest,
    ) -> Result<()> {
        open.verifier.map(Verifier::finish).transpose()?;
        // A pin gives the repository nothing, so the right is checked again only for the link.
        let pin = async |sql: &mut Sql<'_>| sql.pin(id, digest, open.size).await;
        let deadline = Instant::now() + GC_WAIT_TIMEOUT;
        while !self.db.write(permit.actor(), &pin).await? {
            if Instant::now() > deadline {
                return Err(Error::Unavailable("the same blob is being collected".into()));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        if let Err(error) = self.store.commit(open.file, digest).await {
            // So that it can be tried again. If this fails too, collection clears it.
            drop(self.db.write(permit.actor(), async |sql| sql.unpin(id).await).await);
            return Err(error.into());
        }
        let link = async |sql: &mut Sql<'_>| {
            sql.remove_upload(id).await?.then_some(()).ok_or(Error::UploadUnknown)?;
            sql.mark_stored(digest).await?;
            self.link_within_quota(sql, permit, digest).await
        };
        self.access.write(permit, link).await?;
        if open.start > 0
            && let Err(error) = self.store.delete_parts(id).await
        {
            tracing::warn!(%error, "an upload's parts are left for garbage collection");
        }
        Ok(())
    }

    /// Gives back the room of an upload that cannot succeed. A chunk of the wrong length is only
    /// left unacknowledged, and can be sent again.
    async fn discard_on_error<T>(
        &self,
        permit: &Writable,
        id: &UploadId,
        result: Result<T>,
    ) -> Result<T> {
        if result.as_ref().is_err_and(|error| !matches!(error, Error::ChunkLength { .. }))
            && let Err(error) = self.discard(permit, id).await
        {
            tracing::warn!(%error, "a failed upload is left for garbage collection");
        }
        result
    }

    /// Takes the upload's lock. The file goes first, since on a full disk the database may need
    /// its room.
    async fn discard(&self, permit: &Writable, id: &UploadId) -> Result<()> {
        self.lock_with_retry(id).await?.delete().await?;
        let forget = async |sql: &mut Sql<'_>| {
            let had_parts = !sql.upload_parts(id, u64::MAX).await?.is_empty();
            sql.remove_upload(id).await.map(|_| had_parts)
        };
        if self.db.write(permit.actor(), forget).await? {
            self.store.delete_parts(id).await?;
        }
        Ok(())
    }
}
