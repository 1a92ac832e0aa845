//! The paths of the user's state. Everything is in `MCPDEPOT_HOME` if that is set, and otherwise in
//! the platform's standard folders.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use mcpdepot_manifests::archive::System;

use super::error::{ConfigFileError, Result};
use super::identity::Identity;

#[derive(Clone, Debug)]
pub(crate) struct Home {
    config: PathBuf,
    cache: PathBuf,
    data: PathBuf,
}

impl Home {
    /// Locates the user's folders. `root` overrides `MCPDEPOT_HOME`.
    pub(crate) fn find(root: Option<PathBuf>) -> Result<Self> {
        let from_env = || std::env::var_os("MCPDEPOT_HOME").filter(|root| !root.is_empty());
        let standard = || etcetera::choose_base_strategy().map_err(|_| ConfigFileError::NoHome);
        let mut root = root.or_else(|| from_env().map(PathBuf::from));
        if root.is_none() && System::current() == System::Windows {
            // This is `%LOCALAPPDATA%`. A roaming profile would copy `%APPDATA%` between machines,
            // and with it a vault whose key stays behind.
            root = Some(standard()?.cache_dir().join("mcpdepot"));
        }
        if let Some(root) = root {
            let root = std::path::absolute(root)?;
            return Ok(Self { config: root.clone(), cache: root.join("cache"), data: root });
        }
        let standard = standard()?;
        let [config, cache, data] =
            [standard.config_dir(), standard.cache_dir(), standard.data_dir()]
                .map(|dir| dir.join("mcpdepot"));
        Ok(Self { config, cache, data })
    }

    /// The configuration folder, which contains the user's personal `mcpdepot.toml`.
    pub(crate) fn config(&self) -> &Path {
        &self.config
    }

    /// The file that lists the projects that the user has synced, and what they accepted for each.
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

    /// The file that holds the vault's key if there is no keyring.
    pub(crate) fn vault_key(&self, label: &str) -> PathBuf {
        self.config.join(label).with_extension("key")
    }

    /// The file that holds what this machine knows of a connector's revocations. It is not part of
    /// the cache, so that emptying the cache does not make the machine forget.
    pub(crate) fn status_of(&self, connector: &Identity) -> PathBuf {
        self.data.join("revocations").join(connector.folder_name() + ".json")
    }

    /// The folder for lock files.
    pub(crate) fn locks(&self) -> PathBuf {
        self.data.join("locks")
    }

    /// The folder that records which tools of remote connectors the user has accepted.
    pub(crate) fn accepted_tools(&self) -> PathBuf {
        self.data.join("tools")
    }

    /// The folder that records the progress of each mirror.
    pub(crate) fn mirrors(&self) -> PathBuf {
        self.data.join("mirrors")
    }

    /// The SSH key that `login --key` generates if the user does not name one.
    pub(crate) fn login_key(&self) -> PathBuf {
        self.config.join("login.key")
    }

    pub(crate) fn cache(&self) -> &Path {
        &self.cache
    }

    /// The folder that caches the path, version and ABI that each Node and Python reported. It is
    /// part of the cache's layout.
    pub(crate) fn runtime_answers(&self) -> PathBuf {
        self.cache.join("v1").join("runtimes")
    }

    /// The folder for the copy of mcpdepot that editors start, if they need one.
    pub(crate) fn programs(&self) -> PathBuf {
        self.data.join("bin")
    }

    /// The default data folder of a registry that the user runs.
    pub(crate) fn registry(&self) -> PathBuf {
        self.data.join("registry")
    }

    /// A connector's data folder, `${data}`.
    pub(crate) fn data_of(&self, connector: &Identity) -> PathBuf {
        self.data.join("data").join(connector.folder_name())
    }

    /// The file that lists the hosts that a connector was last refused.
    pub(crate) fn refused_of(&self, connector: &Identity) -> PathBuf {
        self.data.join("refused").join(connector.folder_name() + ".json")
    }

    /// The folder for the temporary files of confined programs.
    pub(crate) fn temporary(&self) -> PathBuf {
        self.data.join("tmp")
    }

    /// The parent of a confined connector's temporary folders.
    pub(crate) fn temporary_of(&self, connector: &Identity) -> PathBuf {
        self.temporary().join(connector.folder_name())
    }

    /// The folder that receives any files that a connector wrote into its cached folder, when that
    /// folder is replaced or removed.
    pub(crate) fn rescued(&self) -> PathBuf {
        self.data.join("rescued")
    }

    /// The paths that no confined connector may access. The sensitive files are listed as well as
    /// their folders, because each may be a symbolic link to somewhere else.
    pub(crate) fn private(&self) -> Vec<PathBuf> {
        let files =
            [self.credentials(), self.vault(), self.grants(), self.trust(), self.settings()];
        self.folders().map(Path::to_owned).into_iter().chain(files).collect()
    }

    /// All of mcpdepot's own folders. They must never be included in a published connector.
    pub(crate) fn folders(&self) -> [&Path; 3] {
        [&self.config, &self.cache, &self.data]
    }
}

/// The user's home folder, which is the value of `${home}`.
pub(crate) fn user_home() -> Result<PathBuf> {
    std::env::home_dir().ok_or(ConfigFileError::NoHome)
}
