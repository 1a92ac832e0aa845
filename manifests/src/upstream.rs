//! The interface through which a pull-through cache reads from an upstream registry. The client
//! crate implements it, and the registry uses it.

use async_trait::async_trait;

use crate::api::Withheld;
use crate::graph::Source;
use crate::oci::Manifest;
use crate::status::Status;
use crate::verify::VerifyError;
use crate::{Digest, Repository, Selector, Tag};

/// Why a request to an upstream registry failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    /// The upstream confirms that the repository has no such manifest.
    #[error("the upstream registry has no such manifest")]
    Deleted,
    /// The content does not exist, or access to it is denied. A registry's response does not
    /// reliably distinguish the two.
    #[error("the upstream registry does not have this content, or denies access to it")]
    NotFoundOrDenied,
    /// The content is revoked, or has not been approved.
    #[error(transparent)]
    Withheld(Withheld),
    /// The upstream is unreachable, reported an error, or sent an invalid response.
    #[error("{0}")]
    Failed(String),
}

impl From<VerifyError> for UpstreamError {
    fn from(error: VerifyError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A registry to fetch from.
#[async_trait]
pub trait Upstream: Send + Sync {
    /// Whether credentials are available for retrying after an anonymous request is refused.
    fn has_login(&self) -> bool;

    /// Opens a repository, with those credentials if `with_login` is set and anonymously otherwise.
    async fn open(
        &self,
        repository: &Repository,
        with_login: bool,
    ) -> Result<Box<dyn Lookup>, UpstreamError>;
}

/// A [`Source`] that can also resolve tags, and list tags and referrers.
#[async_trait]
pub trait Lookup: Source<UpstreamError> + Send {
    /// Fetches and verifies a manifest. If the version has been yanked, also returns the reason.
    async fn resolve(
        &self,
        selector: &Selector,
    ) -> Result<(Manifest, Option<String>), UpstreamError>;

    /// The repository's status, if it has one.
    async fn status(&self) -> Result<Option<Status>, UpstreamError>;

    /// The size of a blob.
    async fn blob_size(&self, digest: &Digest) -> Result<u64, UpstreamError>;

    /// Every tag.
    async fn tags(&self) -> Result<Vec<Tag>, UpstreamError>;

    /// The manifests whose subject is `subject`.
    async fn referrers(&self, subject: &Digest) -> Result<Vec<Digest>, UpstreamError>;
}
