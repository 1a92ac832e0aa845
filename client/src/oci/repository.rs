//! One repository of a registry, as a source and a target of the graph copy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::graph::{Blob, Chunks, Source, Target};
use mcpdepot_manifests::oci::{self, Descriptor, Manifest};
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use mcpdepot_manifests::{Algorithm, Digest, Exceeded, Repository, Selector, Tag};
use oci_distribution::RegistryOperation;
use reqwest::{Method, RequestBuilder, header};
use tokio::sync::Mutex;

use super::connection::{Connection, RegistryKind, header_safe, header_text, warnings};
use super::error::{OciError, Result};
use super::failure::Failure;
use super::retry::{retry, within};

/// A registry's token is good for at least a minute.
const TOKEN_REUSE: Duration = Duration::from_secs(45);
/// Before it answers a write, a registry may hash, sync or check gigabytes.
pub(super) const WRITE_TIMEOUT_FACTOR: u32 = 15;

/// What we mean to do in a repository, and so ask a token for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepositoryAccess {
    Pull,
    Push,
}

#[derive(Clone)]
pub(crate) struct RemoteRepository {
    pub connection: Connection,
    pub repository: Repository,
    pub(super) oci: oci_distribution::Client,
    pub(super) image: oci_distribution::Reference,
    access: RepositoryAccess,
    token: Arc<Mutex<Option<Token>>>,
}

struct Token {
    fetched: Instant,
    bearer: Option<String>,
}

impl RemoteRepository {
    pub(crate) fn new(
        connection: Connection,
        repository: &Repository,
        access: RepositoryAccess,
    ) -> Result<Self> {
        let oci = connection.oci_client().map_err(|failure| connection.error(failure))?;
        let image = connection.image(repository.as_str());
        Ok(Self {
            connection,
            repository: repository.clone(),
            oci,
            image,
            access,
            token: Arc::default(),
        })
    }

    /// Makes sure that oci-distribution has a fresh token, and returns it. Left to itself, the
    /// crate would swallow a refusal and go on without one.
    pub(super) async fn authenticate(&self) -> Result<Option<String>, Failure> {
        let connection = &self.connection;
        if connection.kind == RegistryKind::Open
            || (connection.is_ours() && connection.credential.is_none())
        {
            return Ok(None);
        }
        let mut token = self.token.lock().await;
        if let Some(token) = token.as_ref().filter(|token| token.fetched.elapsed() < TOKEN_REUSE) {
            return Ok(token.bearer.clone());
        }
        let (auth, mut bearer) = (connection.oci_auth()?, None);
        let pushing = (self.access == RepositoryAccess::Push).then_some(RegistryOperation::Push);
        for operation in std::iter::once(RegistryOperation::Pull).chain(pushing) {
            let fetched =
                within(connection.timeout(), self.oci.auth(&self.image, &auth, operation));
            bearer = fetched.await?.map(header_safe).transpose()?;
        }
        *token = Some(Token { fetched: Instant::now(), bearer: bearer.clone() });
        Ok(bearer)
    }

    pub(super) fn url(&self, rest: &str) -> String {
        self.connection.url(&format!("/v2/{}/{rest}", self.image.repository()))
    }

    pub(super) async fn request(
        &self,
        method: Method,
        url: &str,
    ) -> Result<RequestBuilder, Failure> {
        let request = self.connection.http.request(method, url);
        Ok(self.connection.authorized(request, self.authenticate().await?))
    }

    pub(super) async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        retry(attempt).await.map_err(|failure| self.connection.error(failure))
    }

    /// The manifest that `selector` names. The user is shown what the registry warns of.
    pub(crate) async fn resolve(&self, selector: &Selector) -> Result<Manifest> {
        let (manifest, warnings) = self.fetch(selector).await?;
        warnings.iter().for_each(|warning| self.connection.config.reporter.warn(warning));
        Ok(manifest)
    }

    /// That manifest, held to its digest, or for a tag to the registry's word; and those warnings.
    pub(crate) async fn fetch(&self, selector: &Selector) -> Result<(Manifest, Vec<String>)> {
        let connection = &self.connection;
        let limit = connection.config.settings.limits.document_size();
        let fetch = || async {
            let request =
                self.request(Method::GET, &self.url(&format!("manifests/{selector}"))).await?;
            let request = request.header(header::ACCEPT, oci::MANIFEST_TYPES.join(", "));
            let response =
                connection.successful(within(connection.timeout(), request.send()).await?).await?;
            let said: Vec<String> = warnings(response.headers()).collect();
            let text = |name| header_text(&response, name).map(str::to_owned);
            let content_type = text(header::CONTENT_TYPE);
            let claimed = claimed_digest(&response);
            let too_large = || Failure::Protocol(format!("the manifest is {}", Exceeded(limit)));
            let bytes = connection.body(response, limit.most()).await?.ok_or_else(too_large)?;
            Ok((bytes, content_type, claimed, said))
        };
        let (bytes, content_type, claimed, said) = self.retrying(fetch).await?;
        let expected = match selector {
            Selector::Digest(digest) => Some(digest),
            Selector::Tag(_) => claimed.as_ref(),
        };
        if let Some(digest) = expected {
            Verifier::of_any_size(digest).check(&bytes)?;
        }
        let algorithm = expected.map_or(Algorithm::Sha256, Digest::algorithm);
        Ok((Manifest::parse(bytes, content_type.as_deref(), algorithm)?, said))
    }

    pub(crate) async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        Ok(self.fetch(&Selector::Digest(digest.clone())).await?.0)
    }

    pub(crate) async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<()> {
        let is_indexed = self.upload_manifest(manifest, tag).await?;
        match manifest.subject().filter(|_| !is_indexed) {
            Some(subject) => self.list_as_referrer(&subject.digest, manifest).await,
            None => Ok(()),
        }
    }

    /// Returns whether the registry itself lists the manifest as a referrer of its subject.
    pub(super) async fn upload_manifest(
        &self,
        manifest: &Manifest,
        tag: Option<&Tag>,
    ) -> Result<bool> {
        let url =
            self.url(&format!("manifests/{}", tag.map_or(manifest.digest().as_str(), Tag::as_str)));
        let put = || async {
            let request = self.request(Method::PUT, &url).await?.body(manifest.to_bytes());
            let request = request.header(header::CONTENT_TYPE, manifest.media_type());
            self.connection.send(request, self.connection.timeout() * WRITE_TIMEOUT_FACTOR).await
        };
        Ok(self.retrying(put).await?.headers().contains_key("oci-subject"))
    }
}

pub(super) fn claimed_digest(response: &reqwest::Response) -> Option<Digest> {
    header_text(response, header::HeaderName::from_static("docker-content-digest"))?.parse().ok()
}

#[async_trait]
impl<E: From<OciError> + Send + 'static> Source<E> for RemoteRepository {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest, E> {
        Ok(Self::manifest(self, digest).await?)
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<E>, E> {
        Ok(self.download(blob, offset).err_into().boxed())
    }
}

#[async_trait]
impl<E: From<OciError> + From<VerifyError> + Send + 'static> Target<E> for RemoteRepository {
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool, E> {
        match self.head(&format!("blobs/{}", blob.digest)).await {
            // A HEAD response has no body to say why it was refused. The upload that follows will.
            Err(OciError::Registry(error)) if error.is_missing_or_forbidden() => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    async fn put_blob(&self, blob: &Blob<'_, E>) -> Result<(), E> {
        self.upload(blob).await
    }

    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<(), E> {
        Ok(Self::put_manifest(self, manifest, tag).await?)
    }
}
