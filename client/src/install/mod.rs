//! Installs a connector's dependencies with its package manager. This normally happens at publish. If
//! a connector was published without its dependencies, it happens at pull.
//!
//! In both cases the installation runs in a temporary copy of the connector. No package's code runs
//! unless the author allowed that package by name.

mod at_pull;
mod error;
mod flatten;
mod index_login;
mod managers;
pub(crate) mod markers;
pub(crate) mod npm;
mod options;
pub(crate) mod pypi;
pub(crate) mod python;
mod requirements;
mod workspace;

use std::path::Path;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::artifact::{NODE_MODULES, PYDEPS};
use mcpdepot_manifests::connector::{Connector, Platform};
use tokio::process::Command;
use tokio::time::Instant;

pub(crate) use self::at_pull::{Unpacked, install_missing};
pub(crate) use self::error::InstallError;
use self::error::Result;
pub(crate) use self::managers::ManagedProject;
pub(crate) use self::options::{Cutoff, InstallOptions};
pub(crate) use self::python::{PYLOCK, PYPROJECT, Requirements, UV_LOCK};
pub(crate) use self::workspace::UvWorkspace;
use crate::config::Config;
use crate::runtime::{Interpreter, Language, RuntimeRequirement, Runtimes, search, this_machine};
use crate::sys::{environment, process};

/// The kind of dependencies that a connector's folder declares.
#[derive(Clone, Debug)]
pub(crate) enum Dependencies {
    Npm,
    Python(Requirements),
}

impl Dependencies {
    /// Finds the dependencies that `folder` declares for the runtime that starts the connector. A
    /// Python lockfile is considered only if `locked` is true.
    pub(crate) fn find(
        folder: &Path,
        connector: &Connector,
        locked: bool,
        limits: &Limits,
    ) -> Result<Option<Self>> {
        let language = Language::of(connector);
        Ok(match language {
            _ if connector.run.is_none() => None,
            None | Some(Language::Node) if npm::has_dependencies(folder, limits)? => {
                Some(Self::Npm)
            }
            Some(Language::Node) => None,
            _ => Requirements::find(folder, connector, locked, limits)?.map(Self::Python),
        })
    }

    pub(crate) fn language(&self) -> Language {
        match self {
            Self::Npm => Language::Node,
            Self::Python(_) => Language::Python,
        }
    }

    /// The name of the folder that the dependencies are installed into.
    pub(crate) fn folder(&self) -> &'static str {
        match self {
            Self::Npm => NODE_MODULES,
            Self::Python(_) => PYDEPS,
        }
    }
}

/// Runs the steps of one installation, which all share one deadline.
pub(crate) struct Installer<'a> {
    config: &'a Config,
    /// The platform to install for.
    pub target: Platform,
    options: &'a InstallOptions,
    deadline: Instant,
}

impl<'a> Installer<'a> {
    pub(crate) fn new(
        config: &'a Config,
        target: Option<&Platform>,
        options: &'a InstallOptions,
    ) -> Result<Self> {
        let mut target = target.unwrap_or(this_machine()).clone();
        if !options.allow_scripts.is_empty() && !target.same_machine(this_machine()) {
            return Err(InstallError::ScriptsForOtherPlatform(target.into()));
        } else if target.os == "linux" && target.libc.is_none() {
            target.libc = Some("glibc".to_owned());
        }
        let deadline = Instant::now() + config.settings.install_timeout;
        Ok(Self { config, target, options, deadline })
    }

    /// Finds the Node or Python to install with, preferring one that could start the connector. If
    /// there is none, another version is enough, provided that the target names an ABI and no
    /// package may be built.
    pub(crate) async fn interpreter(&self, wanted: RuntimeRequirement) -> Result<Interpreter> {
        let abi = self.target.abi.clone().filter(|abi| Language::of_abi(abi) == wanted.language);
        let builds_nothing = abi.is_some() && self.options.allow_scripts.is_empty();
        match Runtimes::new(&self.config.home).find(&RuntimeRequirement { abi, ..wanted }).await {
            Err(mut missing) if builds_nothing && !missing.others.is_empty() => {
                Ok(missing.others.remove(0))
            }
            found => found.map_err(InstallError::NoRuntime),
        }
    }

    /// Fails if a flag asks for other versions than those of the lockfile that is about to be used.
    fn refuse_resolution_flags(&self) -> Result<()> {
        self.options.resolution_flag().map_or(Ok(()), |flag| Err(InstallError::Pinned(flag)))
    }

    /// Creates a command for a package manager. It inherits the user's environment, and so their settings
    /// for indexes and proxies, but not the `MCPDEPOT_*` variables.
    fn tool(&self, name: &'static str, beside: Option<&Path>) -> Result<Command> {
        if self.config.offline {
            return Err(InstallError::Offline);
        }
        let program = search::program(name, beside).ok_or(InstallError::NoTool(name))?;
        let mut command = Command::new(program);
        // Run in `/`, because a version manager's shim would obey a `.python-version` or
        // `.node-version` file in the project.
        command.current_dir("/").env("NO_COLOR", "1");
        for time in self.options.before.iter().map(Cutoff::timestamp) {
            command.env("npm_config_before", &time).env("UV_EXCLUDE_NEWER", time);
        }
        for name in environment::current().keys().filter(|name| environment::is_ours(name)) {
            command.env_remove(name);
        }
        Ok(command)
    }

    /// Runs `command`, and returns the end of its stdout. If it fails, the error names `step` and
    /// carries `hint`.
    async fn run(
        &self,
        step: &'static str,
        command: Command,
        hint: &'static str,
    ) -> Result<String> {
        let finished = process::run(command, self.deadline).await?;
        let output = finished.output();
        Err(match finished.status {
            _ if finished.succeeded() => return Ok(finished.stdout.text),
            Some(status) => InstallError::Failed { step, status, output, hint },
            None => {
                InstallError::TimedOut { step, limit: self.config.settings.install_timeout, output }
            }
        })
    }
}
