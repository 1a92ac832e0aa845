//! The arguments and flags that are shared by the commands that start a connector.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context as _;
use mcpdepot_manifests::connector::{Connector, Variable};
use mcpdepot_manifests::{Reference, ReferenceError};

use super::allow::{Allow, from_current_dir};
use crate::client::Client;
use crate::config::Identity;
use crate::project::{Placeholders, Projects, Setup, unescape};
use crate::pull::{PullOptions, Pulled};
use crate::run::LaunchOptions;
use crate::runtime::Language;
use crate::sys::canonicalize;

/// A command-line argument that names a published connector or a local folder.
#[derive(Clone)]
pub(super) enum ConnectorArg {
    Published(Reference),
    Folder(PathBuf),
}

impl FromStr for ConnectorArg {
    type Err = ReferenceError;

    fn from_str(text: &str) -> Result<Self, ReferenceError> {
        match text.parse() {
            Err(ReferenceError::Path(_)) => Ok(Self::Folder(text.into())),
            reference => reference.map(Self::Published),
        }
    }
}

impl ConnectorArg {
    pub(super) fn identity(&self, client: &Client) -> anyhow::Result<Identity> {
        Ok(match self {
            Self::Published(typed) => {
                Identity::of(&client.config.qualify(&client.projects.in_project(typed)?.1))
            }
            // The folder may have been deleted, and the user must still be able to remove its
            // secrets and grants.
            Self::Folder(folder) => {
                Identity::Folder(canonicalize(folder).or_else(|_| std::path::absolute(folder))?)
            }
        })
    }

    /// Pulls the connector, or packs the folder, so that it can be started.
    pub(super) async fn pull_to_start(&self, client: &Client) -> anyhow::Result<Pulled> {
        self.pull_with(client, &client.projects).await
    }

    /// Like [`Self::pull_to_start`], but pulls with `projects`, which may pin runtimes.
    pub(super) async fn pull_with(
        &self,
        client: &Client,
        projects: &Projects,
    ) -> anyhow::Result<Pulled> {
        match self {
            Self::Folder(folder) => client
                .publisher
                .pull_folder(folder)
                .await
                .with_context(|| format!("cannot pack {}", folder.display())),
            Self::Published(reference) => Ok(projects.pull_to_start(reference).await?),
        }
    }

    /// Returns the connector's identity and config. Inside a project, a name with no tag means the
    /// locked version.
    pub(super) async fn config(&self, client: &Client) -> anyhow::Result<(Identity, Connector)> {
        let Self::Published(typed) = self else {
            let Pulled { identity, connector, .. } = self.pull_to_start(client).await?;
            return Ok((identity, connector));
        };
        let (puller, reference) = client.projects.in_project(typed)?;
        let config = puller.identity_and_config(&reference).await;
        config.with_context(|| format!("cannot read {}", client.config.qualify(&reference)))
    }

    /// Pulls the connector for a command that only configures a remote connector, such as
    /// `authorize`. The connector is not added to those that `list` shows.
    pub(super) async fn pull_to_configure(
        &self,
        client: &Client,
        options: LaunchOptions,
    ) -> anyhow::Result<(Pulled, LaunchOptions)> {
        let Self::Published(typed) = self else {
            return Ok((self.pull_to_start(client).await?, options));
        };
        let pull_options =
            PullOptions { prefer_cached: true, unlisted: true, ..PullOptions::default() };
        let pulled = client.projects.pull_to_check(typed, &pull_options, options).await;
        pulled.with_context(|| format!("cannot use {}", client.config.qualify(typed)))
    }
}

#[derive(clap::Args)]
pub(super) struct RuntimePins {
    /// Start the connector with this runtime from its registry, whatever is installed. `sync` adds
    /// this flag if the project pins a runtime
    #[arg(long, value_name = "REF@DIGEST", value_parser = runtime_pin)]
    runtime: Vec<Reference>,
}

fn runtime_pin(text: &str) -> anyhow::Result<Reference> {
    let pin: Reference = text.parse()?;
    let is_pin = Language::in_repository(&pin.repository).is_some() && pin.digest.is_some();
    anyhow::ensure!(is_pin, "write it as library/runtime/node@sha256:…");
    Ok(pin)
}

impl RuntimePins {
    pub(super) fn apply(&self, client: &Client) -> Projects {
        client.projects.with_runtimes(self.runtime.iter().map(|pin| client.config.qualify(pin)))
    }
}

/// The flags that supply a connector's variables, in addition to the environment and the vault.
#[derive(clap::Args)]
pub(super) struct Variables {
    /// Set an environment variable, even one that the connector does not declare. With only NAME,
    /// the value comes from your environment or the vault
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = assignment)]
    env: Vec<(String, Option<String>)>,
    /// Read the connector's variables from this .env file
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
}

impl From<Variables> for LaunchOptions {
    fn from(Variables { env, env_file }: Variables) -> Self {
        Self { env_files: env_file, ..launch_options(env) }
    }
}

#[derive(clap::Args)]
pub(super) struct LaunchFlags {
    #[command(flatten)]
    variables: Variables,
    /// Extra arguments to pass to the connector
    #[arg(last = true, value_name = "ARGS")]
    args: Vec<OsString>,
    #[command(flatten)]
    allow: Allow,
    /// Run the connector in a sandbox, even if it declares no permissions
    #[arg(long)]
    sandbox: bool,
    /// Run the connector in a sandbox, and fail if this system cannot enforce every rule
    #[arg(long)]
    require_sandbox: bool,
}

impl LaunchFlags {
    /// Builds the launch options from flags that `sync` wrote with `--escaped`. This removes the
    /// escaping and fills in the placeholders.
    pub(super) fn unescaped(self, folders: &Placeholders) -> anyhow::Result<LaunchOptions> {
        // A value from the environment is not escaped, so only the assignments are in the setup.
        let Variables { mut env, env_file } = self.variables;
        let assigned = env.extract_if(.., |(_, value)| value.is_some());
        let assigned = assigned.map(|(name, value)| (name, value.unwrap_or_default())).collect();
        let text = |text: &OsString| text.to_string_lossy().into_owned();
        let mut setup = Setup {
            args: self.args.iter().map(text).collect(),
            env: assigned,
            permissions: self.allow.as_typed(self.sandbox || self.require_sandbox),
            require_sandbox: self.require_sandbox,
        };
        setup.texts().for_each(|text| *text = unescape(text));
        setup.hosts().for_each(|text| *text = unescape(text));
        let typed = LaunchOptions::from(Variables { env, env_file });
        Ok(typed.on_top_of(setup.launch_options(folders)?))
    }

    pub(super) fn launch_options(self, client: &Client) -> anyhow::Result<LaunchOptions> {
        let Self { variables, args, allow, sandbox, require_sandbox } = self;
        for path in args.iter().map(Path::new) {
            let looks_like_a_path =
                path.starts_with(".") || path.starts_with("..") || path.iter().count() > 1;
            if looks_like_a_path && path.is_relative() && path.exists() {
                let path = path.display();
                client.config.reporter.warn(&format!(
                    "{path} is a relative path, but a connector starts in its own data folder; \
                     use an absolute path"
                ));
            }
        }
        let grants = allow.permissions(sandbox || require_sandbox, from_current_dir)?;
        Ok(LaunchOptions { args, grants, require_sandbox, ..variables.into() })
    }
}

pub(super) fn launch_options(variables: Vec<(String, Option<String>)>) -> LaunchOptions {
    let mut options = LaunchOptions::default();
    for (name, value) in variables {
        match value
            .map(OsString::from)
            .or_else(|| std::env::var_os(&name).filter(|value| !value.is_empty()))
        {
            Some(value) => options.variables.extend([(name, value)]),
            None => options.wanted.extend([name]),
        }
    }
    options
}

/// Parses `NAME` or `NAME=VALUE`.
pub(super) fn assignment(text: &str) -> Result<(String, Option<String>), &'static str> {
    const NAME: &str = "a variable's name must consist of letters, digits and `_`, as in API_KEY";
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    match Variable::is_name(name) {
        true => Ok((name.to_owned(), value.map(str::to_owned))),
        // Exit here, because clap would print the value, which may be a secret, with the error.
        false if value.is_some() => super::wrong_usage(format!("{name:?}: {NAME}")),
        false => Err(NAME),
    }
}
