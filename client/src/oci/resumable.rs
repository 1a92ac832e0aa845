//! Uploads to an mcpdepot registry, which resume after a failure.
//!
//! A small blob is sent in one request. A larger one is sent in chunks, whose size follows the
//! link: each should take half of the timeout, and a chunk that breaks makes the next ones smaller.
//! On a fast link, the second chunk is therefore all the rest. On a slow one, the network's buffers
//! cannot hide so much progress that it looks like a stall.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::graph::{Blob, Chunks};
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use reqwest::{Body, Method, header};

use super::connection::header_text;
use super::error::OciError;
use super::failure::Failure;
use super::repository::{RemoteRepository, WRITE_TIMEOUT_FACTOR};
use super::retry::Retries;
use super::upload_body;

/// The size of the first chunk, and of the largest blob that is sent in one request.
const FIRST_CHUNK: u64 = 256 << 10;
const MIN_CHUNK: u64 = 64 << 10;
/// How long cancelling may delay the report of a failure.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
const BUSY_PAUSE: Duration = Duration::from_millis(250);

/// The URLs of uploads that were left unfinished, and have yet to be cancelled.
#[derive(Clone, Default)]
pub(super) struct Abandoned(Arc<Mutex<Vec<String>>>);

/// An upload that is open at the registry. Dropping it with its `url` set abandons it.
struct Session {
    url: Option<String>,
    abandoned: Abandoned,
}

impl Session {
    fn abandon(&mut self) {
        self.abandoned.0.lock().unwrap_or_else(PoisonError::into_inner).extend(self.url.take());
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.abandon();
    }
}

/// A blob's bytes, which can be taken in lengths of any size.
struct Reader<E> {
    chunks: Chunks<E>,
    left_over: Bytes,
}

impl<E> Reader<E> {
    fn take(&mut self, length: u64) -> impl Stream<Item = Result<Bytes, E>> {
        stream::try_unfold((self, length), |(reader, length)| async move {
            while length > 0 && reader.left_over.is_empty() {
                let Some(chunk) = reader.chunks.try_next().await? else { return Ok(None) };
                reader.left_over = chunk;
            }
            let taken = length.min(reader.left_over.len() as u64);
            let piece = reader.left_over.split_to(taken as usize);
            Ok((length > 0).then_some((piece, (reader, length - taken))))
        })
    }
}

struct Upload<'a, E> {
    remote: &'a RemoteRepository,
    blob: &'a Blob<'a, E>,
    session: Session,
    /// How many bytes the registry has.
    offset: u64,
    /// The blob from `offset` on. After a failure it is `None`, and `offset` is in doubt.
    reader: Option<Reader<E>>,
    chunk_size: u64,
    /// The largest chunk that the link is believed to carry without breaking.
    max_chunk_size: u64,
}

impl RemoteRepository {
    pub(super) async fn upload_resumably<E>(&self, blob: &Blob<'_, E>) -> Result<(), E>
    where
        E: From<OciError> + From<VerifyError> + Send + 'static,
    {
        let mut upload = Upload {
            remote: self,
            blob,
            session: Session { url: None, abandoned: self.abandoned.clone() },
            offset: 0,
            reader: None,
            chunk_size: FIRST_CHUNK,
            max_chunk_size: u64::MAX,
        };
        let (mut retries, mut furthest, mut advanced_at) = (Retries::default(), 0, Instant::now());
        loop {
            let outcome = match upload.prepare().await {
                Ok(false) => upload.send_chunk().await?,
                finished_or_failed => finished_or_failed,
            };
            if upload.offset > furthest {
                (retries, furthest, advanced_at) =
                    (Retries::default(), upload.offset, Instant::now());
            }
            let failure = match outcome {
                Ok(true) => break,
                Ok(false) => continue,
                // The registry is still receiving the request that broke, and will soon give it up.
                Err(Failure::Status { status: 416, .. })
                    if advanced_at.elapsed() < self.connection.timeout() * WRITE_TIMEOUT_FACTOR =>
                {
                    tokio::time::sleep(BUSY_PAUSE).await;
                    continue;
                }
                Err(Failure::Status { code, message, .. }) if code.starts_with("BLOB_UPLOAD_") => {
                    Failure::Network(message.into())
                }
                Err(failure) => failure,
            };
            retries.pause(failure).await.map_err(|failure| self.connection.error(failure))?;
        }
        self.cancel_abandoned_uploads().await;
        Ok(())
    }

    /// Cancels the unfinished uploads, which would count against the user's limit. If that fails,
    /// the registry drops them by itself.
    pub(super) async fn cancel_abandoned_uploads(&self) {
        let urls =
            std::mem::take(&mut *self.abandoned.0.lock().unwrap_or_else(PoisonError::into_inner));
        let cancel_all = async {
            for url in urls {
                drop(self.send_empty(Method::DELETE, &url, &self.tokens).await);
            }
        };
        drop(tokio::time::timeout(CANCEL_TIMEOUT, cancel_all).await);
    }
}

impl<E: From<VerifyError> + Send + 'static> Upload<'_, E> {
    /// Finds out where to go on after a failure, and opens an upload if one is needed. Returns true
    /// if the blob has been stored after all.
    async fn prepare(&mut self) -> Result<bool, Failure> {
        let (remote, descriptor) = (self.remote, self.blob.descriptor);
        if let Some(url) = self.session.url.as_ref().filter(|_| self.reader.is_none()) {
            // Unlike a GET, an empty chunk is answered only after the request that broke has ended.
            match remote.send_empty(Method::PATCH, url, &remote.tokens).await {
                Ok(status) => {
                    let last = header_text(&status, header::RANGE)
                        .and_then(|range| range.strip_prefix("0-"));
                    match last.and_then(|last| last.parse::<u64>().ok()) {
                        Some(last) if (1..descriptor.size).contains(&last) => {
                            self.offset = last + 1
                        }
                        // `0-0` stands both for no bytes and for one, so start again.
                        _ => self.session.abandon(),
                    }
                }
                // Only the response to the last chunk may have been lost.
                Err(Failure::Status { status: 404, .. }) => {
                    self.session.url = None;
                    if remote
                        .read(Method::HEAD, &format!("blobs/{}", descriptor.digest))
                        .await
                        .is_ok()
                    {
                        return Ok(true);
                    }
                }
                Err(failure) => return Err(failure),
            }
        }
        if self.session.url.is_none() {
            (self.offset, self.chunk_size) = (0, self.chunk_size.min(FIRST_CHUNK));
            if descriptor.size > self.chunk_size {
                self.session.url = Some(self.open().await?);
            }
        }
        Ok(false)
    }

    /// Opens an upload, and returns its URL at the address by which we know the registry.
    async fn open(&mut self) -> Result<String, Failure> {
        let (remote, uploads) = (self.remote, self.remote.url("blobs/uploads/"));
        let response = remote.send_empty(Method::POST, &uploads, &remote.tokens).await?;
        let location =
            header_text(&response, header::LOCATION).and_then(|to| response.url().join(to).ok());
        let missing = || Failure::Protocol("it did not say where to upload the blob".to_owned());
        Ok(remote.connection.url(location.ok_or_else(missing)?.path()))
    }

    /// Sends the next chunk, and returns whether that has finished the blob. The outer error comes
    /// from reading the source, and the inner error comes from the registry.
    async fn send_chunk(&mut self) -> Result<Result<bool, Failure>, E> {
        let (connection, blob, offset) = (&self.remote.connection, self.blob, self.offset);
        let length = self.chunk_size.min(blob.descriptor.size - offset);
        let (is_last, digest) = (offset + length == blob.descriptor.size, &blob.descriptor.digest);
        let mut request = match &self.session.url {
            None => {
                connection.http.post(self.remote.url(&format!("blobs/uploads/?digest={digest}")))
            }
            Some(url) if is_last => connection.http.put(format!("{url}?digest={digest}")),
            Some(url) => connection.http.patch(url),
        };
        if self.session.url.is_some() && length > 0 {
            request =
                request.header(header::CONTENT_RANGE, format!("{offset}-{}", offset + length - 1));
        }

        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => Reader { chunks: self.open_source(length).await?, left_over: Bytes::new() },
        };
        let ((feeder, body), started, mut sent) = (upload_body::channel(), Instant::now(), 0);
        let push = async {
            let request = request
                .header(header::CONTENT_TYPE, "application/octet-stream")
                .header(header::CONTENT_LENGTH, length)
                .body(Body::wrap_stream(body.map(Ok::<_, Infallible>)));
            connection.successful(connection.with_own_token(request)?.send().await?).await
        };
        let on_sent = |piece| {
            sent += piece;
            blob.advance_to(offset + sent);
        };
        let pushed = tokio::select! {
            pushed = push => pushed,
            stalled = feeder.feed(Box::pin(reader.take(length)), connection.timeout(), on_sent) => Err(stalled?),
        };
        match &pushed {
            Ok(_) if is_last => self.session.url = None,
            Ok(_) => {
                let fits =
                    connection.timeout().div_duration_f64(2 * started.elapsed()) * length as f64;
                (self.offset, self.reader) = (offset + length, Some(reader));
                self.max_chunk_size = self.max_chunk_size.saturating_add(self.max_chunk_size / 8);
                self.chunk_size = (fits as u64).min(self.max_chunk_size).max(MIN_CHUNK);
            }
            Err(Failure::Network(_) | Failure::Timeout(_)) => {
                self.max_chunk_size = (sent / 2).max(MIN_CHUNK);
                self.chunk_size = self.chunk_size.min(self.max_chunk_size);
            }
            Err(_) => {}
        }
        Ok(pushed.map(|_| is_last))
    }

    async fn open_source(&mut self, length: u64) -> Result<Chunks<E>, E> {
        match self.offset {
            0 => self.blob.open(Verifier::new(self.blob.descriptor)).await,
            _ if length == 0 => Ok(stream::empty().boxed()),
            offset => self.blob.open_unverified(offset).await,
        }
    }
}
