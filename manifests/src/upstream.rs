//! Another registry, as a pull-through cache sees it. The client implements this for the server.

use async_trait::async_trait;

use crate::graph::Source;
use crate::oci::Manifest;
use crate::verify::VerifyError;
use crate::{Digest, Repository, Selector, Tag};

/// Why an upstream did not give something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    /// It shows the repository, which has no such manifest.
    #[error("it has no such manifest")]
    Gone,
    /// It has no such thing, or will not show it. Registries do not let the two be told apart.
    #[error("it has no such thing, or does not show it")]
    Withheld,
    /// It cannot be reached, failed, or sent something wrong.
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
    /// Whether there is a login to use where an anonymous request is refused.
    fn has_login(&self) -> bool;

    /// One of its repositories, read with that login or anonymously.
    async fn open(
        &self,
        repository: &Repository,
        with_login: bool,
    ) -> Result<Box<dyn Lookup>, UpstreamError>;
}

/// A [`Source`] that can also be asked by name.
#[async_trait]
pub trait Lookup: Source<UpstreamError> + Send {
    /// A verified manifest, and the reason if it is a version that has been yanked.
    async fn resolve(
        &self,
        selector: &Selector,
    ) -> Result<(Manifest, Option<String>), UpstreamError>;

    /// The size of a blob.
    async fn blob_size(&self, digest: &Digest) -> Result<u64, UpstreamError>;

    /// Every tag.
    async fn tags(&self) -> Result<Vec<Tag>, UpstreamError>;

    /// The manifests whose subject is `subject`.
    async fn referrers(&self, subject: &Digest) -> Result<Vec<Digest>, UpstreamError>;
}
