//! A registry as the upstream of a pull-through cache.

use async_trait::async_trait;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::upstream::{Lookup, Upstream, UpstreamError};
use mcpdepot_manifests::{Digest, Registry, Repository, Selector, Tag, api};
use tokio::sync::OnceCell;

use super::connection::withheld;
use super::credentials::Credential;
use super::error::{FromRegistry, OciError};
use super::failure::Failure;
use super::registries::Registries;
use super::{Connection, RemoteRepository, RepositoryAccess};

type UpstreamResult<T> = Result<T, UpstreamError>;

pub(crate) struct RemoteUpstream {
    registries: Registries,
    registry: Registry,
    login: Option<Credential>,
    /// An anonymous connection, and one with the login. They are opened on first use, so that a
    /// pull-through cache can start while its upstream is down.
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

impl From<OciError> for UpstreamError {
    fn from(error: OciError) -> Self {
        let Some(cause) = error.registry_error() else { return Self::Failed(error.to_string()) };
        match &cause.failure {
            Failure::Status { status: 404, code, .. } if code == "MANIFEST_UNKNOWN" => {
                Self::Deleted
            }
            _ if let Some(why) = cause.withheld() => Self::Withheld(why),
            _ if cause.is_missing_or_forbidden() => Self::NotFoundOrDenied,
            _ => Self::Failed(error.to_string()),
        }
    }
}

#[async_trait]
impl Upstream for RemoteUpstream {
    fn has_login(&self) -> bool {
        self.login.is_some()
    }

    async fn open(
        &self,
        repository: &Repository,
        with_login: bool,
    ) -> UpstreamResult<Box<dyn Lookup>> {
        let connect = || async {
            let anonymous = self.registries.connect_with(&self.registry, None).await?;
            Ok::<_, OciError>([anonymous.clone(), anonymous.with_credential(self.login.clone())])
        };
        let connections = self.connections.get_or_try_init(connect).await?;
        let remote = RemoteRepository::new(
            connections[usize::from(with_login)].clone(),
            repository,
            RepositoryAccess::Pull,
        );
        Ok(Box::new(remote?))
    }
}

#[async_trait]
impl Lookup for RemoteRepository {
    async fn resolve(&self, selector: &Selector) -> UpstreamResult<(Manifest, Option<String>)> {
        // The upstream login may be one that can read what is withheld from others.
        let refuse = |response: &_| withheld(response).map(Failure::withheld);
        let (manifest, warnings) = self.fetch_unless(selector, refuse).await?;
        Ok((
            manifest,
            warnings.iter().find_map(|warning| api::yank_reason(warning)).map(str::to_owned),
        ))
    }

    async fn status(&self) -> UpstreamResult<Option<Status>> {
        Ok(Self::status(self).await?)
    }

    async fn blob_size(&self, digest: &Digest) -> UpstreamResult<u64> {
        Ok(Self::blob_size(self, digest).await?)
    }

    async fn tags(&self) -> UpstreamResult<Vec<Tag>> {
        Ok(Self::tags(self).await?)
    }

    async fn referrers(&self, subject: &Digest) -> UpstreamResult<Vec<Digest>> {
        let referrers = Self::referrers(self, subject).await?;
        Ok(referrers.into_iter().map(|referrer| referrer.digest).collect())
    }
}
