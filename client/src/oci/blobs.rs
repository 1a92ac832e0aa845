//! Downloads, which resume after an error, and uploads to other kinds of registry.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use mcpdepot_manifests::graph::{Blob, Chunks};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use oci_distribution::RegistryOperation;
use oci_distribution::secrets::RegistryAuth;
use oci_distribution::token_cache::{RegistryToken, RegistryTokenType};
use reqwest::{Response, StatusCode, header};

use super::error::{OciError, Result};
use super::failure::Failure;
use super::repository::RemoteRepository;
use super::retry::{Retries, with_timeout};
use super::upload_body;

/// A download's retries are reset if it has received this many bytes since its last error.
const PROGRESS_THAT_RESETS_RETRIES: u64 = 4 << 10;

struct Download {
    remote: RemoteRepository,
    blob: Descriptor,
    /// The number of bytes of the blob that the caller already has.
    position: u64,
    /// The response body that is being read, and the offset in the blob of its next byte.
    body: Option<(Response, u64)>,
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
            let Some(chunk) = with_timeout(timeout, body.chunk()).await? else { return Ok(None) };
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

    /// Starts a download at `offset`, and returns the response with the offset at which its body
    /// really starts.
    async fn open(&self, blob: &Descriptor, offset: u64) -> Result<(Response, u64), Failure> {
        let (connection, url) = (&self.connection, self.url(&format!("blobs/{}", blob.digest)));
        let get = async |offset| {
            let request = || match offset {
                0 => connection.http.get(&url),
                _ => connection.http.get(&url).header(header::RANGE, format!("bytes={offset}-")),
            };
            let response = connection.send_authorized(request, &self.tokens, connection.timeout());
            connection.successful(response.await?).await
        };
        let response = match get(offset).await {
            // Some of Nexus's repositories answer any range with 500.
            Err(Failure::Status { status: 416 | 500, .. }) if offset > 0 => get(0).await?,
            response => response?,
        };
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        Ok((response, if is_partial { offset } else { 0 }))
    }

    /// Returns oci-distribution's client, with the credentials for its next upload. That crate
    /// would look for a challenge only at `/v2/`, and hide a token service's refusal.
    async fn uploader(&self) -> Result<oci_distribution::Client, Failure> {
        let (connection, oci) = (&self.connection, self.connection.oci_client()?);
        let token =
            match (connection.bearer_token(&self.tokens).await?, connection.password_login()) {
                (Some(token), _) => RegistryTokenType::Bearer(RegistryToken::Token { token }),
                (None, Some(login)) => {
                    RegistryTokenType::Basic(login.username().into(), login.secret.expose().into())
                }
                (None, None) => return Ok(oci),
            };
        // It consults its cache of tokens only for a registry that it has been told about.
        oci.store_auth_if_needed(self.image.resolve_registry(), &RegistryAuth::Anonymous).await;
        oci.tokens.insert(&self.image, RegistryOperation::Push, token).await;
        Ok(oci)
    }

    /// Uploads a blob in one request, since registries differ in which chunks they accept.
    pub(super) async fn upload_whole<E>(&self, blob: &Blob<'_, E>) -> Result<(), E>
    where
        E: From<OciError> + From<VerifyError> + Send + 'static,
    {
        let (mut retries, mut has_answered) = (Retries::default(), false);
        while let Err(failure) = self.try_upload(blob).await? {
            // oci-distribution hides a challenge, so draw it again with a small request of our own.
            let ready = if failure.is_unauthorized() && !has_answered {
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
        let chunks = blob.open(Verifier::new(descriptor)).await?;
        let ((feeder, body), mut position) = (upload_body::channel(), 0);
        let push = async {
            let (digest, size) = (descriptor.digest.as_str(), Some(descriptor.size));
            self.uploader()
                .await?
                .push_blob_stream(&self.image, body.map(Ok), digest, size)
                .await?;
            Ok(())
        };
        let on_sent = |piece| {
            position += piece;
            blob.advance_to(position);
        };
        tokio::select! {
            pushed = push => Ok(pushed),
            stalled = feeder.feed(chunks, timeout, on_sent) => stalled.map(Err),
        }
    }
}
