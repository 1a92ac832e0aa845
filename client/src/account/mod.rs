//! A user's account at a registry, and the administration of that registry.
//!
//! Except for logging in, all of this uses `/api/v1/`, so it needs an mcpdepot registry.

mod admin;
mod advisories;
mod approvals;
mod automation;
mod backup;
mod error;
mod login;
mod namespaces;
mod tokens;
mod webhooks;

use mcpdepot_manifests::api::{Dependents, DependentsQuery, Found, Search};
use mcpdepot_manifests::{Digest, Reference, Registry};

pub(crate) use self::backup::Backup;
pub(crate) use self::error::AccountError;
use self::error::Result;
pub(crate) use self::login::{CurrentUser, LoggedIn, LoginMethod, log_in, log_out};
use crate::oci::{Connection, Registries, RemoteRepository, RepositoryAccess};

/// A search query is truncated to this many characters before it is sent.
const MAX_QUERY_LENGTH: usize = 1000;

/// A connection to one registry, with the user's credential for it.
pub(crate) struct Account {
    connection: Connection,
}

impl Account {
    pub(crate) async fn at(registries: &Registries, registry: &Registry) -> Result<Self> {
        Ok(Self { connection: registries.connect(registry).await? })
    }

    /// Searches the connectors that this user may see.
    pub(crate) async fn search(&self, mut search: Search) -> Result<Found> {
        search.q = search.q.chars().take(MAX_QUERY_LENGTH).collect();
        match self.connection.get("search", &search).await? {
            Found { total: None, .. } if search.has_filter() => Err(AccountError::NoSearchFilters),
            found => Ok(found),
        }
    }

    /// Lists the connectors that contain a package, among those that this user may see.
    pub(crate) async fn dependents(&self, package: String) -> Result<Dependents> {
        Ok(self.connection.get("dependents", &DependentsQuery { package }).await?)
    }

    /// The digest that `reference` stands for at this registry, even if that has been deleted.
    async fn digest_of(&self, reference: &Reference) -> Result<Digest> {
        let remote = RemoteRepository::new(
            self.connection.clone(),
            &reference.repository,
            RepositoryAccess::Pull,
        )?;
        Ok(remote.known_digest(&reference.selector()).await?)
    }
}
