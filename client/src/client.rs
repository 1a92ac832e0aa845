//! The [`Client`]: a facade over the modules that do the work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcpdepot_manifests::{Reference, Registry};

use crate::cache::Cache;
use crate::config::{Config, Event, Home, Reporter};
use crate::error::Error;
use crate::oci::Registries;
use crate::project::Projects;
use crate::publish::{Input, PackOptions, Package, Published, Publisher, Push};
use crate::pull::{PullOptions, Pulled, Puller, standalone};
use crate::run::Launcher;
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
}

impl Options {
    /// Has `listener` called with each [`Event`].
    #[must_use]
    pub fn on_event(self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        Self { reporter: Reporter::new(listener), ..self }
    }
}

/// Pulls and publishes connectors. Any number of clients and processes may share one home.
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
        let Options { home, registry, offline, insecure, reporter } = options;
        let config = Home::find(home)
            .and_then(|home| Config::load(home, registry, offline, insecure, reporter));
        let config = Arc::new(config.map_err(Error::new)?);
        let (registries, launcher) = (Registries::new(&config), Launcher::new(&config));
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
    /// needs no network.
    pub async fn pull(&self, reference: &Reference) -> Result<Pulled, Error> {
        self.puller.pull_with(reference, &PullOptions::default()).await.map_err(Error::new)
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
