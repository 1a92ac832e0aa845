//! Where a user's state is: all in `MCPDEPOT_HOME`, or else in the platform's usual folders.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use super::error::{ConfigFileError, Result};
use super::identity::Identity;

#[derive(Clone, Debug)]
pub(crate) struct Home {
    config: PathBuf,
    cache: PathBuf,
    data: PathBuf,
}

impl Home {
    /// `root`, if given, takes the place of `MCPDEPOT_HOME`.
    pub(crate) fn find(root: Option<PathBuf>) -> Result<Self> {
        let from_env = || std::env::var_os("MCPDEPOT_HOME").filter(|root| !root.is_empty());
        if let Some(root) = root.or_else(|| from_env().map(PathBuf::from)) {
            let root = std::path::absolute(root)?;
            return Ok(Self { config: root.clone(), cache: root.join("cache"), data: root });
        }
        let standard = etcetera::choose_base_strategy().map_err(|_| ConfigFileError::NoHome)?;
        let [config, cache, data] = [standard.config_dir(), standard.cache_dir(), standard.data_dir()]
            .map(|dir| dir.join("mcpdepot"));
        Ok(Self { config, cache, data })
    }

    /// Where the user's own `mcpdepot.toml` is.
    pub(crate) fn config(&self) -> &Path {
        &self.config
    }

    /// The projects that the user has synced, and what they accepted of each.
    pub(crate) fn projects(&self) -> PathBuf {
        self.data.join("projects.json")
    }

    pub(crate) fn settings(&self) -> PathBuf {
        self.config.join("settings.toml")
    }

    pub(crate) fn credentials(&self) -> PathBuf {
        self.config.join("credentials.json")
    }

    pub(crate) fn trust(&self) -> PathBuf {
        self.config.join("trust.json")
    }

    pub(crate) fn grants(&self) -> PathBuf {
        self.config.join("grants.json")
    }

    pub(crate) fn vault(&self) -> PathBuf {
        self.data.join("vault.json")
    }

    /// Where the vault's key is if there is no keyring.
    pub(crate) fn vault_key(&self, label: &str) -> PathBuf {
        self.config.join(label).with_extension("key")
    }

    /// Files that processes take turns by.
    pub(crate) fn locks(&self) -> PathBuf {
        self.data.join("locks")
    }

    /// The tools that the user has accepted of remote connectors.
    pub(crate) fn accepted_tools(&self) -> PathBuf {
        self.data.join("tools")
    }

    /// Where each mirror has got to.
    pub(crate) fn mirrors(&self) -> PathBuf {
        self.data.join("mirrors")
    }

    /// The key that `login --key` makes when it is given none.
    pub(crate) fn login_key(&self) -> PathBuf {
        self.config.join("login.key")
    }

    pub(crate) fn cache(&self) -> &Path {
        &self.cache
    }

    /// What each Node and Python said about itself. It is part of the cache's layout.
    pub(crate) fn runtime_answers(&self) -> PathBuf {
        self.cache.join("v1/runtimes")
    }

    /// The data folder of a server that is given none.
    pub(crate) fn registry(&self) -> PathBuf {
        self.data.join("registry")
    }

    /// A connector's `${data}`.
    pub(crate) fn data_of(&self, connector: &Identity) -> PathBuf {
        self.data.join("data").join(connector.folder_name())
    }

    /// Where a confined connector's temporary folders are.
    pub(crate) fn temporary_of(&self, connector: &Identity) -> PathBuf {
        self.data.join("tmp").join(connector.folder_name())
    }

    /// Where files go that a connector wrote among its own, when those are replaced or removed.
    pub(crate) fn rescued(&self) -> PathBuf {
        self.data.join("rescued")
    }

    /// What no confined connector may reach. The files may be links to somewhere else.
    pub(crate) fn private(&self) -> Vec<PathBuf> {
        let files =
            [self.credentials(), self.vault(), self.grants(), self.trust(), self.settings()];
        self.folders().map(Path::to_owned).into_iter().chain(files).collect()
    }

    /// Every folder of ours, none of which may ever be published.
    pub(crate) fn folders(&self) -> [&Path; 3] {
        [&self.config, &self.cache, &self.data]
    }
}

/// The user's own home folder, which `${home}` stands for.
pub(crate) fn user_home() -> Result<PathBuf> {
    std::env::home_dir().ok_or(ConfigFileError::NoHome)
}
