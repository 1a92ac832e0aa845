//! The [`Client`]: a facade over the modules that do the work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::{Reference, Registry};

use crate::cache::Cache;
use crate::config::{Config, Event, Home, Identity, Reporter};
use crate::error::Error;
use crate::oci::{CredentialProvider, Registries, RegistryCredentials};
use crate::project::Projects;
use crate::publish::{Input, PackOptions, Package, Published, Publisher, Push};
use crate::pull::{PullOptions, Pulled, Puller, standalone};
use crate::run::{LaunchOptions, Launcher};
use crate::running::RunningConnector;
use crate::vault::Vault;

/// How a [`Client`] differs from the `mcpdepot` command run with no flags.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The folder for all state, in place of `MCPDEPOT_HOME`.
    pub home: Option<PathBuf>,
    /// The default registry, in place of `MCPDEPOT_REGISTRY` and the saved one.
    pub registry: Option<Registry>,
    /// Use only the cache.
    pub offline: bool,
    /// Speak plain HTTP to every registry.
    pub insecure: bool,
    reporter: Reporter,
    credentials: Option<CredentialProvider>,
}

impl Options {
    /// Has `listener` called with each [`Event`].
    #[must_use]
    pub fn on_event(self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(listener), ..self }
    }

    /// Has the client ask `provider` for a login each time that it connects to a registry. If that
    /// returns `None`, the user's own logins are used.
    ///
    /// The provider is also asked about mirrors, and about any registry that a reference names, so
    /// it must look at the registry that it is given. It may block. It is not asked about a plain
    /// HTTP registry on another machine, unless [`insecure`](Self::insecure) is set.
    ///
    /// ```
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/client/doctest.rs"));
    /// # fn main() -> Outcome { with_registry(async |options, token| {
    /// use mcpdepot::{Client, RegistryCredentials};
    ///
    /// let ours = options.registry.clone();
    /// let client = Client::new(options.credentials(move |registry| {
    ///     (Some(registry) == ours.as_ref()).then(|| RegistryCredentials::token(&token))
    /// }))?;
    /// let pulled = client.pull(&"acme/mcp/wiki:1.2.0".parse()?).await?;
    /// assert!(pulled.path.join("connector.toml").exists());
    /// # Ok(()) }) }
    /// ```
    #[must_use]
    pub fn credentials(
        self,
        provider: impl Fn(&Registry) -> Option<RegistryCredentials> + Send + Sync + 'static,
    ) -> Self {
        Self { credentials: Some(Arc::new(provider)), ..self }
    }
}

/// Pulls, starts and publishes connectors. Any number of clients and processes may share one home.
#[derive(Clone)]
pub struct Client {
    pub(crate) config: Arc<Config>,
    pub(crate) registries: Registries,
    pub(crate) vault: Vault,
    pub(crate) puller: Puller,
    pub(crate) launcher: Launcher,
    pub(crate) publisher: Publisher,
    pub(crate) projects: Projects,
}

impl Client {
    /// Reads the user's settings. Nothing is written or fetched until it is needed.
    pub fn new(options: Options) -> Result<Self, Error> {
        let Options { home, registry, offline, insecure, reporter, credentials } = options;
        let config = Home::find(home)
            .and_then(|home| Config::load(home, registry, offline, insecure, reporter));
        let config = Arc::new(config.map_err(Error::new)?);
        let (registries, launcher) =
            (Registries::new(&config, credentials), Launcher::new(&config));
        let puller = Puller::new(&config, &registries);
        Ok(Self {
            vault: Vault::new(&config.home, &config.reporter),
            publisher: Publisher::new(&config, &registries, &launcher),
            projects: Projects::new(&config, &puller, &launcher),
            config,
            registries,
            puller,
            launcher,
        })
    }

    /// Brings a connector into the cache, repairing it if it is damaged there.
    ///
    /// A tag is looked up at the registry, unless the client is offline. A digest that is cached
    /// needs no network, but the registry is asked whether it has been revoked.
    pub async fn pull(&self, reference: &Reference) -> Result<Pulled, Error> {
        self.puller.pull_with(reference, &PullOptions::default()).await.map_err(Error::new)
    }

    /// Starts a connector with the same checks, secrets and confinement as `mcpdepot run`.
    ///
    /// It is pulled first if it is not in the cache. If it is, the registry is asked only for its
    /// revocations, and only when those are due, so call [`pull`](Self::pull) to bring a tag up to
    /// date.
    ///
    /// If a required secret has no value, the error is of the kind
    /// [`MissingSetting`](crate::ErrorKind::MissingSetting). For a revoked version it is
    /// [`Revoked`](crate::ErrorKind::Revoked).
    ///
    /// ```
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/client/doctest.rs"));
    /// # fn main() -> Outcome { with_registry(async |options, token| {
    /// use mcpdepot::{Client, LaunchOptions};
    /// use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    ///
    /// let (client, wiki) = (Client::new(options)?, "acme/mcp/wiki:1.2.0".parse()?);
    /// let options = LaunchOptions::default().env("WIKI_TOKEN", "example").sandbox();
    /// let mut connector = BufReader::new(client.launch(&wiki, options).await?);
    ///
    /// connector.write_all(b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n").await?;
    /// let mut answer = String::new();
    /// connector.read_line(&mut answer).await?;
    /// assert!(answer.contains("result"));
    ///
    /// let status = connector.into_inner().stop().await?;
    /// assert!(status.is_some_and(|status| status.success()));
    /// # Ok(()) }) }
    /// ```
    pub async fn launch(
        &self,
        reference: &Reference,
        options: LaunchOptions,
    ) -> Result<RunningConnector, Error> {
        let pulled = self.projects.pull_to_start(reference).await.map_err(Error::new)?;
        let plan = self.launcher.plan_for(&pulled, options).await.map_err(Error::new)?;
        let started = self
            .launcher
            .start(&plan, self.config.settings.stderr_size(), true)
            .map_err(Error::new)?;
        Ok(RunningConnector::new(started, plan, pulled))
    }

    /// Stores the value of a connector's variable in the user's vault, as `mcpdepot secret set`
    /// does.
    ///
    /// Every version of that connector gets it, and no other connector does. A remote connector's
    /// secret is sent only to the origin that the version in `reference` declares.
    ///
    /// ```
    /// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/client/doctest.rs"));
    /// # fn main() -> Outcome { with_registry(async |options, token| {
    /// use mcpdepot::{Client, ErrorKind, LaunchOptions};
    ///
    /// let (client, wiki) = (Client::new(options)?, "acme/mcp/wiki:1.2.0".parse()?);
    /// let error = client.launch(&wiki, LaunchOptions::default()).await.unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::MissingSetting);
    ///
    /// client.set_secret(&wiki, "WIKI_TOKEN", "example").await?;
    /// client.launch(&wiki, LaunchOptions::default()).await?.stop().await?;
    /// assert!(client.remove_secret(&wiki, "WIKI_TOKEN").await?);
    /// # Ok(()) }) }
    /// ```
    pub async fn set_secret(
        &self,
        reference: &Reference,
        name: &str,
        value: &str,
    ) -> Result<(), Error> {
        let (identity, connector) =
            self.puller.identity_and_config(reference).await.map_err(Error::new)?;
        let stored = self.vault.set_secret(&identity, &connector, name, value.to_owned().into());
        stored.await.map(drop).map_err(Error::new)
    }

    /// Removes one of a connector's secrets from the vault, and returns whether it was there.
    pub async fn remove_secret(&self, reference: &Reference, name: &str) -> Result<bool, Error> {
        let identity = Identity::of(&self.config.qualify(reference));
        let removed = self.vault.remove_secrets(&identity, Some(name.to_owned())).await;
        Ok(removed.map_err(Error::new)? > 0)
    }

    /// Makes `folder` hold a copy of a pulled connector, and returns whether anything changed.
    ///
    /// The files of the version that was there before are removed, and all others are left alone.
    pub async fn copy_into(&self, pulled: &Pulled, folder: &Path) -> Result<bool, Error> {
        let cache = Cache::open(&self.config).await.map_err(Error::new)?;
        standalone::copy_into(&cache, pulled, folder).await.map_err(Error::new)
    }

    /// Packs a folder with its dependencies, and starts the result to see that it works.
    pub async fn pack(&self, folder: &Path, options: PackOptions) -> Result<Package, Error> {
        self.publisher
            .pack_input(&Input::Path(folder.to_owned()), &options)
            .await
            .map_err(Error::new)
    }

    /// Pushes a package. If `reference` has no tag, the connector's version is used.
    pub async fn publish(
        &self,
        package: &Package,
        reference: &Reference,
    ) -> Result<Published, Error> {
        let push = Push { package: Some(package), ..Push::default() };
        self.publisher.push(push, reference).await.map_err(Error::new)
    }
}
