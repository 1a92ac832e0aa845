//! Blob transfers. Downloads resume after an error, and uploads detect a stall.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::graph::{Blob, Chunks};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use oci_distribution::RegistryOperation;
use oci_distribution::client::{BlobResponse, SizedStream};
use oci_distribution::secrets::RegistryAuth;
use reqwest::Method;
use tokio::sync::mpsc;

use super::connection::RegistryKind;
use super::error::{OciError, Result};
use super::failure::Failure;
use super::repository::{RemoteRepository, WRITE_TIMEOUT_FACTOR};
use super::retry::{Retries, with_timeout};

/// A download's retries are reset if it has received this many bytes since its last error.
const PROGRESS_THAT_RESETS_RETRIES: u64 = 1 << 20;

struct Download {
    remote: RemoteRepository,
    blob: Descriptor,
    /// The number of bytes of the blob that the caller already has.
    position: u64,
    /// The response body that is being read, and the offset in the blob of its next byte.
    body: Option<(SizedStream, u64)>,
    retries: Retries,
    last_failure_at: u64,
}

impl Download {
    async fn next(&mut self) -> Result<Option<Bytes>, Failure> {
        loop {
            match self.read().await {
                Ok(chunk) => return Ok(chunk),
                // All the bytes have arrived, so ignore the error. The verifying reader will check
                // them.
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
                // The body was read to its end, so this error comes from oci-distribution's own
                // digest check, and not from a broken connection.
                Err(Failure::Network(_)) if body.content_length == Some(*offset) => None,
                next => next?,
            };
            let Some(chunk) = next else { return Ok(None) };
            // A registry that ignores `Range` starts again from the beginning.
            let already_read =
                self.position.saturating_sub(*offset).min(chunk.len() as u64) as usize;
            *offset += chunk.len() as u64;
            if already_read < chunk.len() {
                self.position = *offset;
                return Ok(Some(chunk.slice(already_read..)));
            }
        }
    }
}

impl RemoteRepository {
    /// Streams a blob's bytes, starting at `offset`. The download resumes if the connection breaks.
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

    /// Gives oci-distribution the credentials for its next requests. If that crate fetched a token
    /// itself, it would hide a refusal and continue without a token.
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
            // These calls make no request. They only put the token in oci-distribution's cache.
            self.oci.auth(&self.image, &token, RegistryOperation::Pull).await?;
            self.oci.auth(&self.image, &token, RegistryOperation::Push).await?;
        }
        Ok(())
    }

    /// Starts a download at `offset`, and returns the body with the offset at which it really
    /// starts. oci-distribution gets only the digest, because it would follow the `urls` in a
    /// descriptor.
    async fn open(&self, blob: &Descriptor, offset: u64) -> Result<(SizedStream, u64), Failure> {
        match self.try_open(blob, offset).await {
            Err(failure) if self.may_be_challenge(&failure) => {
                self.read(Method::HEAD, &format!("blobs/{}", blob.digest)).await?;
                self.try_open(blob, offset).await
            }
            opened => opened,
        }
    }

    /// Whether `failure` may have come with a challenge. oci-distribution hides the header, so the
    /// caller makes a small request of its own, whose challenge is answered, and then tries again.
    fn may_be_challenge(&self, failure: &Failure) -> bool {
        failure.is_unauthorized() && !self.connection.is_ours()
    }

    async fn try_open(
        &self,
        blob: &Descriptor,
        offset: u64,
    ) -> Result<(SizedStream, u64), Failure> {
        self.authorize_transfer().await?;
        let (timeout, digest) = (self.connection.timeout(), blob.digest.as_str());
        if offset == 0 {
            return Ok((
                with_timeout(timeout, self.oci.pull_blob_stream(&self.image, digest)).await?,
                0,
            ));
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
        let (mut retries, mut has_answered) = (Retries::default(), false);
        while let Err(failure) = self.try_upload(blob).await? {
            let ready = if self.may_be_challenge(&failure) && !has_answered {
                has_answered = true;
                self.authorize_uploads().await
            } else {
                retries.pause(failure).await
            };
            ready.map_err(|failure| self.connection.error(failure))?;
        }
        Ok(())
    }

    /// Makes one attempt to upload a blob. The outer error comes from reading the source, and the
    /// inner error comes from the registry.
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
        // An upload may take any length of time, so the timeout applies to each chunk, and then to
        // the wait for the response.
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
