//! The one launch plan: a connector's program, arguments and environment. `run`, `call`, `doctor`,
//! the verify step and publishing's probe all start a connector through it.

mod python;
pub(crate) mod runtime;
pub(crate) mod search;
mod surroundings;
pub(crate) mod variables;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::{Command, Connector};
use serde_json::Value;

use self::runtime::{Language, NoRuntime, Wanted};
pub(crate) use self::surroundings::{Given, Surroundings};
use self::variables::Values;
use crate::Client;
use crate::error::{Fault, Result};
use crate::process::Tail;

/// Something that the user has to provide before a connector can start.
#[derive(Debug)]
pub(crate) enum Need {
    Runtime(NoRuntime),
    Program(String),
    Variable { name: String, description: Option<String> },
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Runtime(missing) => missing.fmt(f),
            Self::Program(name) => write!(f, "the program {name} (not found on PATH)"),
            Self::Variable { name, description: None } => write!(f, "the variable {name}"),
            Self::Variable { name, description: Some(what) } => {
                write!(f, "the variable {name} ({what})")
            }
        }
    }
}

/// Everything that it takes to start one of a connector's commands.
pub(crate) struct Launch {
    program: PathBuf,
    args: Vec<OsString>,
    environment: BTreeMap<String, OsString>,
    folder: PathBuf,
    secrets: Vec<String>,
}

impl Launch {
    pub(crate) fn command(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.environment).current_dir(&self.folder);
        command
    }

    /// What the connector wrote, without the secrets that it was given.
    pub(crate) fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// Likewise, where the cut may have fallen inside a secret.
    pub(crate) fn redact_tail(&self, Tail { text, cut }: Tail) -> Tail {
        let ends = self
            .secrets
            .iter()
            .flat_map(|secret| secret.char_indices().map(|(at, _)| &secret[at..]));
        let start = ends.filter(|end| cut && text.starts_with(end)).map(str::len).max();
        Tail { text: self.redact(&text[start.unwrap_or(0)..]), cut }
    }
}

impl Client {
    /// How to start the server of the connector that is unpacked at `root`.
    pub(crate) async fn launch(
        &self,
        connector: &Connector,
        root: &Path,
        around: &Surroundings,
    ) -> Result<Launch> {
        let run = connector.run.as_ref().ok_or(Fault::NotStartable)?;
        let mut launch = self.launch_command(run, connector, root, around).await?;
        launch.args.extend(around.args.iter().cloned());
        Ok(launch)
    }

    /// How to start any of its commands. An error names all that is missing at once.
    pub(crate) async fn launch_command(
        &self,
        command: &Command,
        connector: &Connector,
        root: &Path,
        around: &Surroundings,
    ) -> Result<Launch> {
        let values = Values::resolve(connector, root, around);
        let word = values.expand(&command.command);
        let named = word.to_str().and_then(Language::named);
        let (mut needs, mut path) = (Vec::new(), search::path());
        let mut environment = around.base();

        let mut runtime = None;
        if let Some(language) = named.or(Language::of(connector)) {
            match self.interpreter(&Wanted::by(connector, language)).await {
                Ok(python) if language == Language::Python => {
                    let own = python::Environment::of(root, &python)?;
                    environment.insert("PYTHONPYCACHEPREFIX".into(), own.bytecode().into());
                    runtime = Some(own.python());
                }
                Ok(node) => runtime = Some(node.path),
                Err(missing) => needs.push(Need::Runtime(missing)),
            }
        }
        let beside = runtime.as_deref().and_then(Path::parent);
        let mut find = |name: &Path| {
            let found = search::program(name, beside);
            needs.extend(found.is_none().then(|| Need::Program(name.display().to_string())));
            found
        };
        let program = if named.is_some() { runtime.clone() } else { find(word.as_ref()) };
        let required: Vec<_> =
            connector.requires.iter().filter_map(|name| find(name.as_ref())).collect();
        for (name, variable) in &connector.env {
            if variable.required && !values.variables.contains_key(name) {
                let (name, description) = (name.clone(), variable.description.clone());
                needs.push(Need::Variable { name, description });
            }
        }
        let Some(program) = program.filter(|_| needs.is_empty()) else {
            return Err(Fault::Needs(needs));
        };

        // What the connector starts must find the same programs that we did.
        if let Some(folder) = beside.filter(|folder| !path.iter().any(|known| known == folder)) {
            path.insert(0, folder.to_owned());
        }
        let system = ["/usr/bin", "/bin"].map(Path::new);
        for folder in required.iter().filter_map(|program| program.parent()).chain(system) {
            path.extend(path.iter().all(|known| known != folder).then(|| folder.to_owned()));
        }
        let path = std::env::join_paths(path).map_err(std::io::Error::other)?;
        environment.insert("PATH".into(), path);

        let args = command.args.iter().flat_map(|argument| values.arguments(argument)).collect();
        let mut secrets = Vec::new();
        for (name, (value, _)) in values.variables {
            if connector.env.get(&name).is_some_and(|variable| variable.secret) && !value.is_empty()
            {
                secrets.push(value.to_string_lossy().into_owned());
            }
            environment.insert(name, value);
        }
        let folder = around.data.clone();
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        made.map_err(crate::tree::at(&folder))?;
        Ok(Launch { program, args, environment, folder, secrets })
    }
}
