//! Builds the launch plan: a local connector's program, arguments, environment and confinement, or
//! a remote connector's URL.
//!
//! `run`, `call`, `doctor`, the verify step and the probe (the test start in `publish`) all use
//! this plan.

mod context;
mod env_file;
mod missing;
mod network;
mod options;
mod python;
mod redact;
mod sandbox;
mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::{Command, Connector, Remote, origin};

pub(crate) use self::context::LaunchContext;
pub(crate) use self::missing::MissingRequirement;
pub use self::options::LaunchOptions;
pub(crate) use self::options::{granted_host, granted_path};
pub(crate) use self::redact::Secrets;
pub(crate) use self::variables::{ValueSource, Values};
use super::Launcher;
use super::bridge::{BridgeError, Endpoint, TokenOwner};
use super::error::{Result, RunError};
use crate::pull::{ChosenRuntime, Pulled};
use crate::runtime::{Language, RuntimeRequirement, search};
use crate::sandbox::{Confinement, Prepared, SandboxRequest};
use crate::sys::create_private_folder;
use crate::sys::environment::{HOME, system_program_folders};

/// Everything needed to start a connector's server or to connect to it.
pub(crate) enum LaunchPlan {
    Program(Box<Program>),
    Remote(Box<Endpoint>),
}

impl LaunchPlan {
    pub(crate) fn secrets(&self) -> &Secrets {
        match self {
            Self::Program(program) => &program.secrets,
            Self::Remote(endpoint) => &endpoint.secrets,
        }
    }

    /// Turns off the filter on a remote connector's tools, so that the caller can compare all of
    /// them with the recorded tools.
    pub(crate) fn unfiltered(mut self) -> Self {
        if let Self::Remote(endpoint) = &mut self {
            endpoint.record = None;
        }
        self
    }
}

/// Everything needed to start one of a connector's commands.
pub(crate) struct Program {
    path: PathBuf,
    args: Vec<OsString>,
    environment: BTreeMap<String, OsString>,
    folder: PathBuf,
    /// The sandbox rules, and the lock that stops the private temporary folder from being removed.
    pub confinement: Option<(Confinement, File)>,
    pub secrets: Secrets,
}

impl Program {
    /// Returns the program's command, and starts its proxy if it has one.
    pub(crate) fn prepare(&self) -> io::Result<Prepared> {
        let Prepared { mut command, proxy } = match &self.confinement {
            Some((confinement, _)) => confinement.prepare(&self.path)?,
            None => std::process::Command::new(&self.path).into(),
        };
        command.args(&self.args).env_clear().envs(&self.environment).current_dir(&self.folder);
        command.envs(proxy.iter().flat_map(|proxy| &proxy.variables));
        Ok(Prepared { command, proxy })
    }
}

impl Launcher {
    /// Returns the plan for starting a pulled connector as the current user.
    pub(crate) async fn plan_for(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
    ) -> Result<LaunchPlan> {
        let context = self.launch_context(pulled, options).await?;
        self.plan(&pulled.connector, &pulled.path, &context).await
    }

    /// Returns the launch plan for the connector that is unpacked at `root`.
    pub(crate) async fn plan(
        &self,
        connector: &Connector,
        root: &Path,
        context: &LaunchContext,
    ) -> Result<LaunchPlan> {
        if let Some(remote) = &connector.remote {
            return Ok(LaunchPlan::Remote(self.endpoint(remote, connector, root, context)?.into()));
        }
        let run = connector.run.as_ref().ok_or(RunError::NotStartable)?;
        let mut program = self.program(run, connector, root, context).await?;
        let values = Values::resolve(root, context);
        program.args.extend(context.options.project_args().iter().map(|word| values.expand(word)));
        program.args.extend(context.options.args.iter().cloned());
        Ok(LaunchPlan::Program(Box::new(program)))
    }

    fn endpoint(
        &self,
        remote: &Remote,
        connector: &Connector,
        root: &Path,
        context: &LaunchContext,
    ) -> Result<Endpoint> {
        let values = Values::resolve(root, context);
        let needs = values.missing(connector);
        if !needs.is_empty() {
            return Err(RunError::Needs(needs));
        } else if context.options.args.len() + context.options.project_args.len() > 0 {
            return Err(RunError::ArgumentsForRemote);
        }
        // Omit a header that uses an optional variable with no value.
        let headers = remote.headers.iter().filter(|(_, value)| values.can_fill(value));
        let headers = headers.map(|(name, value)| (name.as_str(), values.expand(value)));
        let mut endpoint =
            Endpoint::new(&values.expand_url(&remote.url), headers, self.config.insecure)?;
        let start = values.expand_url(&origin::origin_prefix(&remote.url));
        let declared = reqwest::Url::parse(&start.to_string_lossy()).ok().map(|url| url.origin());
        if declared != Some(endpoint.url.origin()) {
            return Err(BridgeError::Address.into());
        }
        endpoint.secrets = values.secrets(connector);
        endpoint.owner =
            context.identity.as_ref().map(|identity| TokenOwner::of(identity, connector));
        endpoint.record =
            context.identity.as_ref().map(|identity| self.record_of(identity, connector));
        Ok(endpoint)
    }

    /// Plans how to start `command`, which is one of the connector's commands. If runtimes,
    /// programs or variables are missing, the error names all of them at once.
    pub(crate) async fn program(
        &self,
        command: &Command,
        connector: &Connector,
        root: &Path,
        context: &LaunchContext,
    ) -> Result<Program> {
        let values = Values::resolve(root, context);
        let word = values.expand(&command.command);
        let named = word.to_str().and_then(Language::named);
        let (mut needs, mut path) = (Vec::new(), search::path());
        let (mut environment, mut request) = (context.base.clone(), SandboxRequest::default());
        environment.extend(HOME.iter().map(|name| ((*name).into(), context.home.clone().into())));

        let mut runtime = None;
        if let Some(language) = named.or(Language::of(connector)) {
            let found = match &context.runtime {
                Some(ChosenRuntime { interpreter, folder })
                    if Language::of_abi(&interpreter.abi) == language =>
                {
                    request.own_read.extend(folder.clone());
                    Ok(interpreter.clone())
                }
                _ => self.runtimes.find(&RuntimeRequirement::by(connector, language)).await,
            };
            match found {
                Ok(python) if language == Language::Python => {
                    let own = python::Environment::of(root, &python).await?;
                    let bytecode = own.bytecode(context)?;
                    environment.insert("PYTHONPYCACHEPREFIX".into(), bytecode.clone().into());
                    // MCP's messages are UTF-8, and Python on Windows assumes a legacy code page.
                    environment.extend(cfg!(windows).then(|| ("PYTHONUTF8".into(), "1".into())));
                    runtime = Some(own.python());
                    request.own_read.push(own.folder);
                    request.own_write.push(bytecode);
                    request.programs.push(python.path);
                }
                Ok(node) => runtime = Some(node.path),
                Err(missing) => needs.push(MissingRequirement::Runtime(missing)),
            }
        }
        let beside = runtime.as_deref().and_then(Path::parent);
        let mut find = |name: &Path| {
            let found = search::program(name, beside);
            needs.extend(
                found.is_none().then(|| MissingRequirement::Program(name.display().to_string())),
            );
            found
        };
        let program = if named.is_some() { runtime.clone() } else { find(word.as_ref()) };
        let required: Vec<_> =
            connector.requires.iter().filter_map(|name| find(name.as_ref())).collect();
        needs.extend(values.missing(connector));
        let Some(program) = program.filter(|_| needs.is_empty()) else {
            return Err(RunError::Needs(needs));
        };

        // Extend `PATH`, so that the connector's child processes find the same programs that were
        // found above.
        if let Some(folder) = beside.filter(|folder| !path.iter().any(|known| known == folder)) {
            path.insert(0, folder.to_owned());
        }
        let system = system_program_folders();
        let folders = required.iter().filter_map(|program| program.parent());
        for folder in folders.chain(system.iter().map(PathBuf::as_path)) {
            path.extend(path.iter().all(|known| known != folder).then(|| folder.to_owned()));
        }
        let path = std::env::join_paths(path).map_err(std::io::Error::other)?;
        environment.insert("PATH".into(), path);

        let mut args: Vec<_> =
            command.args.iter().flat_map(|argument| values.arguments(argument)).collect();
        if named == Some(Language::Python) {
            python::name_program(&mut args, connector.name.as_deref().unwrap_or("server"));
        }
        environment.extend(
            values.variables.iter().map(|(name, (value, _))| (name.clone(), value.clone())),
        );
        network::enable_proxy_in_node(&mut environment);
        let (folder, secrets) = (context.data.clone(), values.secrets(connector));
        create_private_folder(&folder)?;
        // A connector could name any of the user's files as a program, so the sandbox grants access
        // only to installed programs and the runtime.
        let named = required.into_iter().chain([program.clone()]);
        request.programs.extend(named.filter(|path| search::is_installed(path)).chain(runtime));
        let mut program =
            Program { path: program, args, environment, folder, confinement: None, secrets };
        if let Some(permissions) = &context.access.permissions {
            self.confine(&mut program, request, permissions, &values)?;
        }
        Ok(program)
    }
}
