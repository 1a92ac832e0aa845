//! One repository of a registry, as a source and a target of the graph copy.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::api::{self, Yanked};
use mcpdepot_manifests::graph::{Blob, Chunks, Source, Target};
use mcpdepot_manifests::oci::{self, Descriptor, Manifest};
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use mcpdepot_manifests::{Algorithm, Digest, Exceeded, Repository, Selector, Tag};
use reqwest::{Method, Response, StatusCode, header};

use super::auth::TokenCache;
use super::connection::{Connection, header_text, warnings};
use super::error::{OciError, Result};
use super::failure::Failure;
use super::hints::check_name;
use super::resumable::Abandoned;
use super::retry::retry;

/// The timeout for a write is this many times the usual one, because a registry may hash, sync or
/// check gigabytes before it responds.
pub(super) const WRITE_TIMEOUT_FACTOR: u32 = 15;

/// The access that we need to a repository, which decides the scope of the token that we request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepositoryAccess {
    Pull,
    Push,
}

impl RepositoryAccess {
    /// Returns a new cache for tokens that allow this access to `image`.
    pub(super) fn tokens(self, image: &oci_distribution::Reference) -> TokenCache {
        let actions = if self == Self::Push { "pull,push" } else { "pull" };
        TokenCache::for_scope(format!("repository:{}:{actions}", image.repository()))
    }
}

#[derive(Clone)]
pub(crate) struct RemoteRepository {
    pub connection: Connection,
    pub repository: Repository,
    pub(super) image: oci_distribution::Reference,
    pub(super) tokens: TokenCache,
    pub(super) abandoned: Abandoned,
}

impl RemoteRepository {
    pub(crate) fn new(
        connection: Connection,
        repository: &Repository,
        access: RepositoryAccess,
    ) -> Result<Self> {
        check_name(connection.registry(), repository)?;
        let image = connection.image(repository.as_str());
        let tokens = access.tokens(&image);
        Ok(Self {
            connection,
            repository: repository.clone(),
            image,
            tokens,
            abandoned: Abandoned::default(),
        })
    }

    pub(super) fn url(&self, rest: &str) -> String {
        self.connection.url(&format!("/v2/{}/{rest}", self.image.repository()))
    }

    /// Sends a GET or a HEAD for a manifest or a blob, and fails unless the status is a success.
    pub(super) async fn read(&self, method: Method, rest: &str) -> Result<Response, Failure> {
        let (connection, url) = (&self.connection, self.url(rest));
        let request = || {
            let request = connection.http.request(method.clone(), &url);
            request.header(header::ACCEPT, oci::MANIFEST_TYPES.join(", "))
        };
        let response = connection.send_authorized(request, &self.tokens, connection.timeout());
        connection.successful(response.await?).await
    }

    /// Sends a request that has no body, and fails unless it is a success.
    pub(super) async fn send_empty(
        &self,
        method: Method,
        url: &str,
        tokens: &TokenCache,
    ) -> Result<Response, Failure> {
        let connection = &self.connection;
        let request =
            || connection.http.request(method.clone(), url).header(header::CONTENT_LENGTH, 0);
        let response = connection.send_authorized(request, tokens, connection.timeout());
        connection.successful(response.await?).await
    }

    pub(super) async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        retry(attempt).await.map_err(|failure| self.connection.error(failure))
    }

    /// Fetches the manifest that `selector` names, and reports the registry's warnings to the user.
    pub(crate) async fn resolve(&self, selector: &Selector) -> Result<Manifest> {
        let (manifest, warnings) = self.fetch(selector).await?;
        warnings.iter().for_each(|warning| self.connection.config.reporter.warn(warning));
        Ok(manifest)
    }

    /// Fetches the manifest that `selector` names, and returns it with the registry's warnings. The
    /// manifest is verified against the requested digest or, for a tag, against the digest that the
    /// registry reports, if it reports one.
    pub(crate) async fn fetch(&self, selector: &Selector) -> Result<(Manifest, Vec<String>)> {
        self.fetch_unless(selector, |_| None).await
    }

    /// Like [`Self::fetch`], but fails if `refuse` returns a failure for the response.
    pub(super) async fn fetch_unless(
        &self,
        selector: &Selector,
        refuse: fn(&Response) -> Option<Failure>,
    ) -> Result<(Manifest, Vec<String>)> {
        let connection = &self.connection;
        let limit = connection.config.settings.limits.document_size();
        let fetch = || async {
            let response = self.read(Method::GET, &format!("manifests/{selector}")).await?;
            refuse(&response).map_or(Ok(()), Err)?;
            let warning_texts: Vec<String> = warnings(response.headers()).collect();
            let text = |name| header_text(&response, name).map(str::to_owned);
            let content_type = text(header::CONTENT_TYPE);
            let claimed = claimed_digest(&response);
            let too_large = || Failure::Protocol(format!("the manifest is {}", Exceeded(limit)));
            let bytes = connection.body(response, limit.max()).await?.ok_or_else(too_large)?;
            Ok((bytes, content_type, claimed, warning_texts))
        };
        let (bytes, content_type, claimed, warning_texts) = self.retrying(fetch).await?;
        let expected = match selector {
            Selector::Digest(digest) => Some(digest),
            Selector::Tag(_) => claimed.as_ref(),
        };
        if let Some(digest) = expected {
            Verifier::for_digest(digest).check(&bytes)?;
        }
        let algorithm = expected.map_or(Algorithm::Sha256, Digest::algorithm);
        Ok((Manifest::parse(bytes, content_type.as_deref(), algorithm)?, warning_texts))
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

    /// Uploads a manifest, and returns whether the registry itself lists it as a referrer of its
    /// subject.
    pub(super) async fn upload_manifest(
        &self,
        manifest: &Manifest,
        tag: Option<&Tag>,
    ) -> Result<bool> {
        let response = self.send_manifest(manifest, tag).await?;
        warnings(response.headers())
            .for_each(|warning| self.connection.config.reporter.warn(&warning));
        Ok(response.headers().contains_key("oci-subject"))
    }

    pub(super) async fn send_manifest(
        &self,
        manifest: &Manifest,
        tag: Option<&Tag>,
    ) -> Result<Response> {
        let url =
            self.url(&format!("manifests/{}", tag.map_or(manifest.digest().as_str(), Tag::as_str)));
        let connection = &self.connection;
        let request = || {
            let request = connection.http.put(&url).body(manifest.to_bytes());
            request.header(header::CONTENT_TYPE, manifest.media_type())
        };
        let timeout = connection.timeout() * WRITE_TIMEOUT_FACTOR;
        let put = || async {
            connection
                .successful(connection.send_authorized(request, &self.tokens, timeout).await?)
                .await
        };
        self.retrying(put).await
    }

    /// Yanks a version for `reason`, or restores it if `reason` is `None`. Only an mcpdepot
    /// registry supports this.
    pub(crate) async fn set_yank(&self, tag: &Tag, reason: Option<&str>) -> Result<Yanked> {
        let method = if reason.is_some() { Method::PUT } else { Method::DELETE };
        let body = api::Yank { reason: reason.unwrap_or_default().to_owned() };
        self.connection.call(method, &api::yank_path(&self.repository, tag), &body).await
    }

    /// Deletes a tag, or a manifest with all its tags.
    pub(crate) async fn delete(&self, selector: &Selector) -> Result<()> {
        let url = self.url(&format!("manifests/{selector}"));
        // The repository's usual token does not allow deleting.
        let tokens = TokenCache::default();
        self.retrying(|| self.send_empty(Method::DELETE, &url, &tokens)).await.map(drop)
    }

    /// Asks the registry to reuse a blob from another repository, and returns whether it did.
    pub(crate) async fn mount(&self, digest: &Digest, from: &Repository) -> bool {
        let url = self.url(&format!("blobs/uploads/?mount={digest}&from={from}"));
        // This needs a token that also allows reading the other repository.
        let tokens = TokenCache::default();
        let Ok(response) = self.send_empty(Method::POST, &url, &tokens).await else { return false };
        // A registry that declines to mount the blob starts an upload instead.
        self.cancel_upload(&response, &tokens).await;
        response.status() == StatusCode::CREATED
    }

    /// Starts an upload and cancels it, only to answer the challenge that the registry sends for
    /// it.
    pub(super) async fn authorize_uploads(&self) -> Result<(), Failure> {
        let response =
            self.send_empty(Method::POST, &self.url("blobs/uploads/"), &self.tokens).await?;
        self.cancel_upload(&response, &self.tokens).await;
        Ok(())
    }

    /// Cancels the upload that `response` has opened, which would count against the user's limit.
    async fn cancel_upload(&self, response: &Response, tokens: &TokenCache) {
        let upload =
            header_text(response, header::LOCATION).and_then(|to| response.url().join(to).ok());
        let upload = upload.filter(|to| {
            response.status() == StatusCode::ACCEPTED && to.origin() == response.url().origin()
        });
        if let Some(upload) = upload {
            drop(self.send_empty(Method::DELETE, upload.as_str(), tokens).await);
        }
    }
}

pub(super) fn claimed_digest(response: &Response) -> Option<Digest> {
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
            // A HEAD response has no body to say why it was refused. The response to the upload
            // that follows will give the reason.
            Err(OciError::Registry(error)) if error.is_missing_or_forbidden() => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    async fn put_blob(&self, blob: &Blob<'_, E>) -> Result<(), E> {
        match self.connection.is_ours() {
            true => self.upload_resumably(blob).await,
            false => self.upload_whole(blob).await,
        }
    }

    async fn clean_up(&self) {
        self.cancel_abandoned_uploads().await;
    }

    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<(), E> {
        Ok(Self::put_manifest(self, manifest, tag).await?)
    }
}
