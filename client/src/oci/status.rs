//! Reading and writing a repository's status, which any registry can hold under a fixed tag.

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::graph::{Chunks, Copier, Source, Target};
use mcpdepot_manifests::oci::{self, Descriptor, Manifest};
use mcpdepot_manifests::status::{self, Status};
use mcpdepot_manifests::{Algorithm, Digest, Exceeded, Repository, artifact};
use reqwest::{StatusCode, header};

use super::auth::TokenCache;
use super::connection::{Connection, header_text, warnings};
use super::error::{OciError, Result};
use super::failure::Failure;
use super::repository::{RemoteRepository, RepositoryAccess};

/// A registry's answer to a request for a status.
#[derive(Default)]
pub(crate) struct StatusAnswer {
    /// If nothing but the time has changed, this holds only the time.
    pub status: Status,
    /// Send this with the next request.
    pub etag: Option<String>,
    /// Whether this is from a pull-through cache that has yet to hear from its upstream.
    pub is_provisional: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct StatusQuery<'a> {
    /// The ETag of the status that is known already.
    pub etag: Option<&'a str>,
    /// Whether a provisional answer is better than waiting.
    pub is_hurried: bool,
}

impl Connection {
    /// Asks once for a repository's status, unless that is unchanged. A repository that has never
    /// had a status gives an empty one.
    pub(crate) async fn status(
        &self,
        repository: &Repository,
        query: StatusQuery<'_>,
    ) -> Result<StatusAnswer> {
        let tokens = RepositoryAccess::Pull.tokens(&self.image(repository.as_str()));
        let mut answer = self.request_status(repository, query, &tokens).await;
        // A login that has expired must not hide the revocations of a public repository.
        if self.credential.is_some() && matches!(answer, Err(Failure::Status { status: 401, .. })) {
            let anonymous = self.clone().with_credential(None);
            answer = anonymous.request_status(repository, query, &tokens).await.or(answer);
        }
        match answer {
            Err(Failure::Status { status: 404, .. }) if query.etag.is_none() => {
                Ok(StatusAnswer::default())
            }
            answer => answer.map_err(|failure| self.error(failure)),
        }
    }

    async fn request_status(
        &self,
        repository: &Repository,
        StatusQuery { etag, is_hurried }: StatusQuery<'_>,
        tokens: &TokenCache,
    ) -> Result<StatusAnswer, Failure> {
        let image = self.image(repository.as_str());
        let url = self.url(&format!("/v2/{}/manifests/{}", image.repository(), status::tag()));
        let request = || {
            let request = self.http.get(&url).header(header::ACCEPT, oci::MANIFEST);
            let optional =
                [("if-none-match", etag), ("prefer", is_hurried.then_some(status::NO_WAIT))];
            let present = optional.into_iter().filter_map(|(name, value)| Some((name, value?)));
            present.fold(request, |request, (name, value)| request.header(name, value))
        };
        let response = self.send_authorized(request, tokens, self.timeout()).await?;
        let exact = header_text(&response, header::HeaderName::from_static(status::AS_OF_HEADER));
        let as_of = exact.and_then(|millis| millis.parse().ok()).map(Time::from_millis);
        let is_provisional = response.headers().contains_key(header::RETRY_AFTER);
        if response.status() == StatusCode::NOT_MODIFIED {
            let mirrored = response.headers().contains_key(status::MIRRORED_HEADER);
            let status = Status { as_of, mirrored, ..Status::default() };
            return Ok(StatusAnswer { status, etag: etag.map(str::to_owned), is_provisional });
        }

        let response = self.successful(response).await?;
        let etag = header_text(&response, header::ETAG).map(str::to_owned);
        let limit = self.config.settings.limits.document_size();
        let too_large = || Failure::Protocol(format!("the status is {}", Exceeded(limit)));
        let bytes = self.body(response, limit.max()).await?.ok_or_else(too_large)?;
        let status = Manifest::parse(bytes, None, Algorithm::Sha256)
            .and_then(|manifest| Status::from_manifest(&manifest))
            .map_err(|error| Failure::Protocol(error.to_string()))?;
        Ok(StatusAnswer {
            status: Status { as_of: as_of.or(status.as_of), ..status },
            etag,
            is_provisional,
        })
    }
}

impl RemoteRepository {
    /// Returns the repository's status, or `None` if it has none. This fails if the registry says
    /// that there is no such repository.
    pub(crate) async fn status(&self) -> Result<Option<Status>> {
        let request = || {
            self.connection.request_status(&self.repository, StatusQuery::default(), &self.tokens)
        };
        match self.retrying(request).await {
            Err(OciError::Registry(error)) if error.is_not_found() && !error.is_unknown_name() => {
                Ok(None)
            }
            answer => Ok(Some(answer?.status)),
        }
    }

    /// Pushes a status, and returns whether the registry took all of it without a warning. An
    /// mcpdepot registry merges it with what it has. Any other registry replaces that.
    pub(crate) async fn put_status(&self, status: &Status) -> Result<bool> {
        let (manifest, tag) = (status.to_manifest(), status::tag());
        if self.connection.is_ours() {
            let response = self.send_manifest(&manifest, Some(&tag)).await?;
            return Ok(warnings(response.headers()).next().is_none());
        }
        let (target, limits): (&dyn Target<OciError>, _) =
            (self, &self.connection.config.settings.limits);
        let copier = Copier { source: &EmptyBlob, target, limits, progress: &|_, _| {} };
        copier.copy(&manifest, Some(&tag)).await.map(|_| true)
    }
}

/// The source of a status manifest's only blob.
struct EmptyBlob;

#[async_trait]
impl Source<OciError> for EmptyBlob {
    async fn manifest(&self, _: &Digest) -> Result<Manifest> {
        Err(std::io::Error::from(std::io::ErrorKind::NotFound).into())
    }

    async fn blob(&self, _: &Descriptor, offset: u64) -> Result<Chunks<OciError>> {
        let rest = artifact::EMPTY_CONTENT.get(offset as usize..).unwrap_or_default();
        Ok(stream::iter([Ok(rest.into())]).boxed())
    }
}
