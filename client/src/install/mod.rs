//! Installing a connector's dependencies, with npm or uv: at publish, or else at pull.
//!
//! Either way it is done in a throwaway copy of the connector, and no code of a package runs
//! unless the author allowed that by name.

mod at_pull;
mod error;
pub(crate) mod markers;
pub(crate) mod npm;
pub(crate) mod pypi;
pub(crate) mod python;
mod requirements;

use std::path::Path;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::artifact::{NODE_MODULES, PYDEPS};
use mcpdepot_manifests::connector::{Connector, Platform};
use tokio::process::Command;
use tokio::time::Instant;

pub(crate) use self::at_pull::{Unpacked, install_missing};
pub(crate) use self::error::InstallError;
use self::error::Result;
pub(crate) use self::python::{PYLOCK, PYPROJECT, Requirements, UV_LOCK};
use crate::config::Config;

use crate::runtime::{Interpreter, Language, RuntimeRequirement, Runtimes, search, this_machine};
use crate::sys::process;

/// What a folder says that it depends on.
#[derive(Clone, Debug)]
pub(crate) enum Dependencies {
    Npm,
    Python(Requirements),
}

impl Dependencies {
    /// Those of the runtime that starts the connector. With `locked`, a lockfile counts.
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

    /// Where they are installed.
    pub(crate) fn folder(&self) -> &'static str {
        match self {
            Self::Npm => NODE_MODULES,
            Self::Python(_) => PYDEPS,
        }
    }
}

/// One run of installing, with one deadline.
pub(crate) struct Installer<'a> {
    config: &'a Config,
    /// The machine that it is for.
    pub target: Platform,
    /// The packages whose install scripts may run, or that may be built from source.
    allowed: &'a [String],
    deadline: Instant,
}

impl<'a> Installer<'a> {
    pub(crate) fn new(
        config: &'a Config,
        target: Option<&Platform>,
        allowed: &'a [String],
    ) -> Result<Self> {
        let mut target = target.unwrap_or(this_machine()).clone();
        if !allowed.is_empty() && !target.same_machine(this_machine()) {
            return Err(InstallError::ScriptsForOtherPlatform(target.into()));
        } else if target.os == "linux" && target.libc.is_none() {
            target.libc = Some("glibc".to_owned());
        }
        let deadline = Instant::now() + config.settings.install_timeout;
        Ok(Self { config, target, allowed, deadline })
    }

    /// The runtime to install with: one that would start the connector, if there is one here.
    pub(crate) async fn interpreter(&self, wanted: RuntimeRequirement) -> Result<Interpreter> {
        let abi = self.target.abi.clone().filter(|abi| Language::of_abi(abi) == wanted.language);
        let builds_nothing = abi.is_some() && self.allowed.is_empty();
        match Runtimes::new(&self.config.home).find(&RuntimeRequirement { abi, ..wanted }).await {
            Err(mut missing) if builds_nothing && !missing.others.is_empty() => {
                Ok(missing.others.remove(0))
            }
            found => found.map_err(InstallError::NoRuntime),
        }
    }

    /// A command for npm or uv, which has the user's own settings for indexes and proxies.
    fn tool(&self, name: &'static str, beside: Option<&Path>) -> Result<Command> {
        if self.config.offline {
            return Err(InstallError::Offline);
        }
        let program = search::program(name, beside).ok_or(InstallError::NoTool(name))?;
        let mut command = Command::new(program);
        // A version manager's shim would obey the project's `.python-version` or `.node-version`.
        command.current_dir("/").env("NO_COLOR", "1");
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"MCPDEPOT_") {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    /// Runs one `step`, and gives `hint` if it fails.
    async fn run(&self, step: &'static str, command: Command, hint: &'static str) -> Result<()> {
        let finished = process::run(command, self.deadline).await?;
        let output = finished.output();
        Err(match finished.status {
            _ if finished.succeeded() => return Ok(()),
            Some(status) => InstallError::Failed { step, status, output, hint },
            None => {
                InstallError::TimedOut { step, limit: self.config.settings.install_timeout, output }
            }
        })
    }
}
