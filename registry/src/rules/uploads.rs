//! Receiving blobs, in one request or in chunks.

use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use super::namespaces::RemainingQuota;
use super::open_uploads;
use crate::access::Writable;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::{Batches, UploadFile, UploadId, stage};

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
    /// The upload's size before this request. `size` is its current size.
    start: u64,
    size: u64,
    remaining: RemainingQuota,
    verifier: Option<Verifier>,
}

impl OpenUpload {
    /// Hashes one batch while another thread writes it.
    async fn add(&mut self, batch: Bytes) -> Result<()> {
        let written = self.file.append(batch.clone());
        let hashed = hash(&mut self.verifier, &batch);
        written.await?;
        self.size += batch.len() as u64;
        hashed
    }

    /// Adds `first` and the rest of the `batches`. Receiving, hashing and writing overlap.
    async fn add_all(
        &mut self,
        first: Bytes,
        batches: &mut Batches<impl Stream<Item = Result<Bytes>> + Unpin>,
    ) -> Result<()> {
        let (to_write, written) = stage(self.file.writer(), |file, batch| Ok(file.append(batch)?));
        let (to_hash, hashed) = stage(self.verifier.take(), hash);
        let feed = async move {
            let (mut next, mut size) = (Some(first), 0);
            while let Some(batch) = next {
                size += batch.len() as u64;
                // A stage that has failed has closed its queue, and reports its own error.
                if to_hash.send(batch.clone()).await.is_err() || to_write.send(batch).await.is_err()
                {
                    break;
                }
                next = batches.next().await;
            }
            size
        };
        let (size, written, hashed) = tokio::join!(feed, written, hashed);
        self.verifier = written.and(hashed)?;
        self.size += size;
        Ok(())
    }
}

fn hash(verifier: &mut Option<Verifier>, batch: &[u8]) -> Result<()> {
    Ok(verifier.as_mut().map_or(Ok(()), |verifier| verifier.update(batch))?)
}

impl Depot {
    /// How many bytes an upload holds.
    pub(crate) async fn upload_size(&self, permit: &Writable, id: &UploadId) -> Result<u64> {
        self.db.read(async |sql| self.acknowledged_size(sql, permit, id).await).await
    }

    async fn acknowledged_size(
        &self,
        sql: &mut Sql<'_>,
        permit: &Writable,
        id: &UploadId,
    ) -> Result<u64> {
        let unsaved = self.unsaved_uploads.has(id, permit).then_some(0);
        let saved = sql.upload_size(id, &permit.repository, &permit.account.user).await?;
        saved.or(unsaved).ok_or(Error::UploadUnknown)
    }

    /// Runs `work` in a transaction in which the upload has its row.
    async fn write_upload<T>(
        &self,
        permit: &Writable,
        id: &UploadId,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let write = async |sql: &mut Sql<'_>| {
            if self.unsaved_uploads.has(id, permit) {
                open_uploads::save(sql, id, permit).await?;
            }
            work(sql).await
        };
        // Nothing is added to the repository yet, so the caller's right is not checked again.
        let value = self.db.write_under(id.as_str(), permit.actor(), write).await?;
        self.unsaved_uploads.remove(id);
        Ok(value)
    }

    /// Adds a chunk durably, and returns the upload's new size.
    pub(crate) async fn append(
        &self,
        permit: &Writable,
        id: &UploadId,
        chunk: Chunk<impl Stream<Item = Result<Bytes>> + Unpin>,
    ) -> Result<u64> {
        let mut open = self.open_upload(permit, id, &chunk, None).await?;
        let received = self.while_receiving(id, self.receive(permit, &mut open, chunk)).await;
        let size = open.size;
        // Keep the bytes that arrived before a connection broke, so that the sender can resume from
        // there.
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

    /// Adds the last chunk, verifies the upload against `digest`, and stores it as that blob.
    pub(crate) async fn finish_upload(
        &self,
        permit: &Writable,
        id: &UploadId,
        chunk: Chunk<impl Stream<Item = Result<Bytes>> + Unpin>,
        digest: &Digest,
    ) -> Result<()> {
        let mut open = self.open_upload(permit, id, &chunk, Some(digest)).await?;
        let had_chunks = open.size > 0;
        let finished = match self.while_receiving(id, self.receive(permit, &mut open, chunk)).await
        {
            Ok(()) => self.commit(permit, id, open, digest).await,
            Err(error) => {
                drop(open);
                Err(error)
            }
        };
        match finished {
            // Do not discard the upload, because a request to another server may be finishing it.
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
        // Take the lock before reading the upload's row, since the previous holder may have just
        // turned this file into a blob.
        let file = self.lock_with_retry(id).await?;
        let read = async |sql: &mut Sql<'_>| {
            let size = self.acknowledged_size(sql, permit, id).await?;
            Ok((size, self.remaining_quota(sql, &permit.repository.namespace(), digest).await?))
        };
        let (size, remaining) = match self.db.read(read).await {
            Err(error) if file.was_empty => {
                // Taking the lock may have just created this empty file.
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
            Some(digest) if size == 0 => Some(Verifier::for_digest(digest)),
            Some(digest) => Some(file.verifier(digest).await?),
            None => None,
        };
        Ok(OpenUpload { file, start: size, size, remaining, verifier })
    }

    /// Locks an upload's file, and retries for a second. Garbage collection, or an interrupted
    /// request from the same sender, may hold the lock briefly.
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

        // In a pull-through cache, other callers read this file as it grows, so each piece is
        // written as soon as it arrives.
        let is_watched = permit.is_for_caching();
        let mut batches = Batches::new(checked, start, is_watched);
        let mut added = Ok(());
        while added.is_ok()
            && let Some(batch) = batches.next().await
        {
            added = match is_watched || batches.has_ended() {
                true => open.add(batch).await,
                false => Box::pin(open.add_all(batch, &mut batches)).await,
            };
        }
        // Read the rest of the body even after a failure. Otherwise the sender would see a
        // connection reset instead of our error.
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
        let advance =
            async |sql: &mut Sql<'_>| sql.advance_upload(id, open.start..open.size, part).await;
        if self.write_upload(permit, id, advance).await? {
            return Ok(());
        }
        Err(Error::ChunkOutOfOrder { size: self.upload_size(permit, id).await? })
    }

    /// Verifies the upload, stores its file as a blob, and links the blob to the repository.
    ///
    /// The digest is pinned in the database before the file is moved. Garbage collection never
    /// marks a pinned blob for deletion, and a marked blob cannot be pinned. So the file is certain
    /// to exist when the link is made.
    async fn commit(
        &self,
        permit: &Writable,
        id: &UploadId,
        open: OpenUpload,
        digest: &Digest,
    ) -> Result<()> {
        open.verifier.map(Verifier::finish).transpose()?;
        let (pinned, synced) =
            tokio::join!(self.pin(permit, id, digest, open.size), open.file.finish());
        pinned?;
        if let Err(error) = async { self.store.commit(synced?, digest).await }.await {
            // Unpin the blob so that the request can be retried. If this fails too, garbage
            // collection removes the upload.
            drop(self.db.write(permit.actor(), async |sql| sql.unpin(id).await).await);
            return Err(error.into());
        }
        let link = async |sql: &mut Sql<'_>| {
            sql.remove_upload(id).await?.then_some(()).ok_or(Error::UploadUnknown)?;
            sql.mark_stored(digest).await?;
            self.link_within_quota(sql, permit, digest).await
        };
        self.access.write_under(digest.as_str(), permit, link).await?;
        if open.start > 0
            && let Err(error) = self.store.delete_parts(id).await
        {
            tracing::warn!(%error, "an upload's parts are left for garbage collection");
        }
        Ok(())
    }

    async fn pin(
        &self,
        permit: &Writable,
        id: &UploadId,
        digest: &Digest,
        size: u64,
    ) -> Result<()> {
        let deadline = Instant::now() + GC_WAIT_TIMEOUT;
        while !self.write_upload(permit, id, async |sql| sql.pin(id, digest, size).await).await? {
            if Instant::now() > deadline {
                return Err(Error::Unavailable(
                    "garbage collection is deleting an earlier copy of this blob".into(),
                ));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Discards the upload if `result` is an error, to free its disk space. A chunk of the wrong
    /// length is the exception: it is only left unacknowledged, and can be sent again.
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

    /// Deletes an upload. This takes the upload's lock, so the caller must not hold it. The file is
    /// deleted before the row, since on a full disk the database may need that space.
    async fn discard(&self, permit: &Writable, id: &UploadId) -> Result<()> {
        self.lock_with_retry(id).await?.delete().await?;
        if self.unsaved_uploads.remove(id) {
            return Ok(());
        }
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
