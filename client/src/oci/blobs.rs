//! Moving a blob's bytes: downloads that resume, and uploads that notice a stall.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::graph::{Blob, Chunks};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use oci_distribution::RegistryOperation;
use oci_distribution::client::{BlobResponse, SizedStream};
use oci_distribution::secrets::RegistryAuth;
use tokio::sync::mpsc;

use super::connection::RegistryKind;
use super::error::{OciError, Result};
use super::failure::Failure;
use super::repository::{RemoteRepository, WRITE_TIMEOUT_FACTOR};
use super::retry::{Retries, with_timeout};

/// A download that has come this much further since its last error gets its retries back.
const PROGRESS_THAT_RESETS_RETRIES: u64 = 1 << 20;

struct Download {
    remote: RemoteRepository,
    blob: Descriptor,
    /// How much of the blob has been passed on.
    position: u64,
    /// The body in hand, and the offset in the blob of its next byte.
    body: Option<(SizedStream, u64)>,
    retries: Retries,
    last_failure_at: u64,
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            match self.read().await {
                Ok(chunk) => return Ok(chunk),
                // With every byte in, it is for the verifying reader to say whether they are right.
                Err(_) if self.body.is_some() && self.position >= self.blob.size => {
                    return Ok(None);
                }
                Err(failure) => {
                    if self.position >= self.last_failure_at + PROGRESS_THAT_RESETS_RETRIES {
                        self.retries = Retries::default();
                    }
                    (self.body, self.last_failure_at) = (None, self.position);
                    self.retries.pause(failure).await?;
                }
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Failure> {
        let timeout = self.remote.connection.timeout();
        let (body, offset) = match &mut self.body {
            Some(body) => body,
            none => none.insert(self.remote.open(&self.blob, self.position).await?),
        };
        loop {
            let next =
                async { body.try_next().await.map_err(|error| Failure::Network(error.into())) };
            let next = match with_timeout(timeout, next).await {
                // The crate's own digest check. A body that it saw the end of is not a broken one.
                Err(Failure::Network(_)) if body.content_length == Some(*offset) => None,
                next => next?,
            };
            let Some(chunk) = next else { return Ok(None) };
            // A registry that ignores `Range` starts again from the beginning.
            let already_read = self.position.saturating_sub(*offset).min(chunk.len() as u64) as usize;
            *offset += chunk.len() as u64;
            if already_read < chunk.len() {
                self.position = *offset;
                return Ok(Some(chunk.slice(already_read..)));
            }
        }
    }
}

impl RemoteRepository {
    /// A blob's bytes from `offset` on, across broken connections.
    pub(crate) fn download(&self, blob: &Descriptor, offset: u64) -> Chunks<OciError> {
        let download = Download {
            remote: self.clone(),
            blob: blob.clone(),
            position: offset,
            body: None,
            retries: Retries::default(),
            last_failure_at: offset,
        };
        let chunks = stream::try_unfold(download, |mut download| async {
            match download.next().await {
                Ok(chunk) => Ok(chunk.map(|chunk| (chunk, download))),
                Err(failure) => Err(download.remote.connection.error(failure)),
            }
        });
        chunks.boxed()
    }

    /// Gives oci-distribution what it has to send with its next requests. Left to get a token by
    /// itself, it would hide a refusal and go on without one.
    async fn authorize_transfer(&self) -> Result<(), Failure> {
        let connection = &self.connection;
        let token = connection.bearer_token(&self.tokens).await?;
        if !connection.is_ours()
            && (token.is_some() || connection.kind == RegistryKind::RequiresAuth)
        {
            let login = connection.credential().map_or(RegistryAuth::Anonymous, |login| {
                RegistryAuth::Basic(login.username().into(), login.secret.expose().into())
            });
            self.oci.store_auth_if_needed(self.image.resolve_registry(), &login).await;
        }
        if let Some(token) = token.map(RegistryAuth::Bearer) {
            // This makes no request. It only puts the token in the crate's cache.
            self.oci.auth(&self.image, &token, RegistryOperation::Pull).await?;
            self.oci.auth(&self.image, &token, RegistryOperation::Push).await?;
        }
        Ok(())
    }

    /// The crate is given the digest alone, or it would follow a descriptor's `urls`.
    async fn open(&self, blob: &Descriptor, offset: u64) -> Result<(SizedStream, u64), Failure> {
        self.authorize_transfer().await?;
        let (timeout, digest) = (self.connection.timeout(), blob.digest.as_str());
        if offset == 0 {
            return Ok((with_timeout(timeout, self.oci.pull_blob_stream(&self.image, digest)).await?, 0));
        }
        let rest = self.oci.pull_blob_stream_partial(&self.image, digest, offset, None);
        Ok(match with_timeout(timeout, rest).await? {
            BlobResponse::Partial(body) => (body, offset),
            BlobResponse::Full(body) => (body, 0),
        })
    }

    pub(super) async fn upload<E>(&self, blob: &Blob<'_, E>) -> Result<(), E>
    where
        E: From<OciError> + From<VerifyError> + Send + 'static,
    {
        let mut retries = Retries::default();
        while let Err(failure) = self.try_upload(blob).await? {
            retries.pause(failure).await.map_err(|failure| self.connection.error(failure))?;
        }
        Ok(())
    }

    /// The outer error is the source's, and the inner one the registry's.
    async fn try_upload<E>(&self, blob: &Blob<'_, E>) -> Result<Result<(), Failure>, E>
    where
        E: From<VerifyError> + Send + 'static,
    {
        let (descriptor, timeout) = (blob.descriptor, self.connection.timeout());
        let mut chunks = blob.open(Verifier::new(descriptor)).await?;
        let (sender, mut receiver) = mpsc::channel(1);
        let body = stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        let push = async {
            self.authorize_transfer().await?;
            let (digest, size) = (descriptor.digest.as_str(), Some(descriptor.size));
            self.oci.push_blob_stream(&self.image, body, digest, size).await?;
            Ok(())
        };
        // An upload may take any time, so what is timed is each step of it.
        let watch = async {
            let mut position = 0;
            while let Some(chunk) = chunks.try_next().await? {
                position += chunk.len() as u64;
                match tokio::time::timeout(timeout, sender.send(chunk)).await {
                    Ok(Ok(())) => blob.advance_to(position),
                    Ok(Err(_)) => break,
                    Err(_) => return Ok(Failure::Timeout(timeout)),
                }
            }
            drop(sender);
            tokio::time::sleep(timeout * WRITE_TIMEOUT_FACTOR).await;
            Ok(Failure::Timeout(timeout * WRITE_TIMEOUT_FACTOR))
        };
        tokio::select! {
            pushed = push => Ok(pushed),
            stalled = watch => stalled.map(Err),
        }
    }
}
