//! A registry as the upstream of a pull-through cache.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::graph::{Chunks, Source};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::upstream::{Lookup, Upstream, UpstreamError};
use mcpdepot_manifests::{Digest, Registry, Repository, Selector, Tag, api};
use tokio::sync::OnceCell;

use super::credentials::Credential;
use super::error::Failure;
use super::registries::Registries;
use super::{Connection, RemoteRepository, RepositoryAccess};
use crate::error::Fault;

type Asked<T> = Result<T, UpstreamError>;

pub(crate) struct RemoteUpstream {
    registries: Registries,
    registry: Registry,
    login: Option<Credential>,
    /// Anonymous, and with the login. A cache starts even while its upstream is down.
    connections: OnceCell<[Connection; 2]>,
}

impl RemoteUpstream {
    pub(crate) fn new(
        registries: &Registries,
        registry: Registry,
        login: Option<Credential>,
    ) -> Self {
        Self { registries: registries.clone(), registry, login, connections: OnceCell::new() }
    }
}

fn translate(fault: Fault) -> UpstreamError {
    let Fault::Remote(error) = &fault else { return UpstreamError::Failed(fault.to_string()) };
    match &error.failure {
        Failure::Answer { status: 404, code, .. } if code == "MANIFEST_UNKNOWN" => {
            UpstreamError::Gone
        }
        _ if error.is_missing_or_forbidden() => UpstreamError::Withheld,
        _ => UpstreamError::Failed(fault.to_string()),
    }
}

#[async_trait]
impl Upstream for RemoteUpstream {
    fn has_login(&self) -> bool {
        self.login.is_some()
    }

    async fn open(&self, repository: &Repository, with_login: bool) -> Asked<Box<dyn Lookup>> {
        let connect = || async {
            let anonymous = self.registries.connect_with(&self.registry, None).await?;
            Ok([anonymous.clone(), anonymous.with_credential(self.login.clone())])
        };
        let connections = self.connections.get_or_try_init(connect).await.map_err(translate)?;
        let remote = RemoteRepository::new(
            connections[usize::from(with_login)].clone(),
            repository,
            RepositoryAccess::Pull,
        );
        Ok(Box::new(Fetched(remote.map_err(translate)?)))
    }
}

/// A repository whose errors are those that the server knows.
struct Fetched(RemoteRepository);

#[async_trait]
impl Source<UpstreamError> for Fetched {
    async fn manifest(&self, digest: &Digest) -> Asked<Manifest> {
        self.0.manifest(digest).await.map_err(translate)
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Asked<Chunks<UpstreamError>> {
        Ok(self.0.download(blob, offset).map_err(translate).boxed())
    }
}

#[async_trait]
impl Lookup for Fetched {
    async fn resolve(&self, selector: &Selector) -> Asked<(Manifest, Option<String>)> {
        let (manifest, warnings) = self.0.fetch(selector).await.map_err(translate)?;
        Ok((
            manifest,
            warnings.iter().find_map(|warning| api::yank_reason(warning)).map(str::to_owned),
        ))
    }

    async fn blob_size(&self, digest: &Digest) -> Asked<u64> {
        self.0.blob_size(digest).await.map_err(translate)
    }

    async fn tags(&self) -> Asked<Vec<Tag>> {
        self.0.tags().await.map_err(translate)
    }

    async fn referrers(&self, subject: &Digest) -> Asked<Vec<Digest>> {
        let referrers = self.0.referrers(subject).await.map_err(translate)?;
        Ok(referrers.into_iter().map(|referrer| referrer.digest).collect())
    }
}
