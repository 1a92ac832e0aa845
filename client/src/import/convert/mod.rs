//! Splitting a hand-written entry into what is published, what goes into `mcpdepot.toml`, and what
//! goes into the vault. A version is permanent, so it gets no value from the entry except the name of
//! a package or the address of a server.

mod remote;
mod runner;

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use mcpdepot_manifests::connector::{Part, Template, Variable};
use mcpdepot_manifests::describe::Package;

pub(super) use self::runner::name_of;
use self::runner::package_of;
use super::found::Entry;
use super::keys;
use super::placeholders::{Placeholders, UNKNOWN};
use crate::project::{Scope, Setup, is_valid_name};
use crate::sys::tree;

/// `Err` says why an entry is left as it is. It never quotes a value.
type Result<T> = std::result::Result<T, String>;

/// The keys that change how a server starts, and that a connector has nothing like.
const UNSUPPORTED: [&str; 8] = [
    "cwd",
    "envFile",
    "oauth",
    "oauth_resource",
    "auth",
    "authProviderType",
    "headersHelper",
    "dev",
];

/// Words that are arguments of their own, even if the project has a file by that name.
const SUBCOMMANDS: [&str; 7] = ["", "mcp", "run", "serve", "server", "start", "stdio"];

#[derive(PartialEq)]
pub(crate) enum Source {
    Package(Package),
    Remote { url: Template, headers: BTreeMap<String, Template> },
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(package) => package.fmt(f),
            Self::Remote { url, headers } => {
                url.fmt(f)?;
                headers.iter().try_for_each(|(name, value)| write!(f, ", {name}: {value}"))
            }
        }
    }
}

#[derive(PartialEq)]
pub(crate) struct Conversion {
    pub source: Source,
    pub setup: Setup,
    /// Each secret, with its value if that is known.
    pub secrets: BTreeMap<String, Option<String>>,
}

struct Converter<'a> {
    entry: &'a Entry,
    placeholders: Placeholders<'a>,
    setup: Setup,
    secrets: BTreeMap<String, Option<String>>,
}

pub(super) fn convert(entry: &Entry, home: &Path, project: Option<&Path>) -> Result<Conversion> {
    let Entry { fields, file, name, .. } = entry;
    if fields["disabled"] == true || fields["enabled"] == false {
        return Err("it is disabled".to_owned());
    } else if let Some(key) = UNSUPPORTED.iter().find(|key| !fields[key].is_null()) {
        return Err(format!("it has `{key}`, which a connector cannot have"));
    } else if !is_valid_name(name) {
        return Err("rename it first, using only letters, digits, `-` and `_`".to_owned());
    }
    let workspace = project.filter(|_| file.scope != Scope::User);
    let placeholders =
        Placeholders { expansion: file.editor.expansion, home, workspace, hidden: Vec::new() };
    let mut converter =
        Converter { entry, placeholders, setup: Setup::default(), secrets: BTreeMap::new() };
    let source = match (entry.url(), fields["command"].as_str()) {
        (Some(url), _) => converter.remote_entry(url)?,
        (None, Some(command)) => converter.local(command)?,
        (None, None) => return Err("it has neither a command nor a URL".to_owned()),
    };
    Ok(Conversion { source, setup: converter.setup, secrets: converter.secrets })
}

impl Converter<'_> {
    fn filled(&mut self, pairs: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
        pairs.into_iter().map(|(name, value)| Ok((name, self.placeholders.fill(&value)?))).collect()
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        keys::is_secret(name, value) || self.placeholders.hides_part_of(value)
    }

    fn set(&mut self, name: &str, value: &str, is_secret: bool) {
        if is_secret {
            self.secrets.insert(
                name.to_owned(),
                Some(value.to_owned()).filter(|value| !value.contains(UNKNOWN)),
            );
        } else {
            self.setup.env.insert(name.to_owned(), Template::literal(value).to_string());
        }
    }

    /// Puts `value` into a new variable. Its name starts with the entry's, so that nothing in the
    /// user's environment overrides it by chance.
    fn new_variable(&mut self, label: &str, value: &str, is_secret: bool) -> Part {
        let words = format!("{} {label}", self.entry.name).to_ascii_uppercase();
        let words =
            words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let stem = words.collect::<Vec<_>>().join("_");
        let stem = if Variable::is_name(&stem) { stem } else { format!("MCP_{stem}") };
        let mut names =
            std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        let is_free =
            |name: &String| !self.secrets.contains_key(name) && !self.setup.env.contains_key(name);
        let env = names.find(is_free).unwrap_or_default();
        self.set(&env, value, is_secret);
        Part::Variable { env }
    }

    fn local(&mut self, command: &str) -> Result<Source> {
        let mut env = self.filled(self.entry.pairs("env"))?;
        for name in self.entry.fields["env_vars"].as_array().into_iter().flatten() {
            let name = name.as_str().or(name["name"].as_str()).unwrap_or_default();
            env.push((name.to_owned(), self.placeholders.variable(name)));
        }
        let (package, mut args) = package_of(command, self.entry.args())?;
        let is_bridge = name_of(&package) == "mcp-remote";
        let is_used = |name: &str| {
            name == "PATH" || args.iter().any(|word| word.contains(&format!("${{{name}}}")))
        };
        if let Some((name, _)) = env.iter().find(|(name, _)| is_bridge && !is_used(name)) {
            return Err(format!(
                "it sets {name} for mcp-remote, which a remote connector would not get"
            ));
        }
        for word in &mut args {
            // `mcp-remote` fills in the entry's variables by itself.
            for (name, value) in env.iter().filter(|_| is_bridge) {
                *word = word.replace(&format!("${{{name}}}"), value);
            }
            *word = self.placeholders.fill(word)?;
        }
        if is_bridge {
            return self.behind_mcp_remote(&args);
        }
        // mcpdepot finds the runtime, so the entry's `PATH` has no more use.
        for (name, value) in env.iter().filter(|(name, _)| name != "PATH") {
            let lower = name.to_ascii_lowercase();
            if !Variable::is_name(name) {
                return Err("one of its variables has an invalid name".to_owned());
            } else if ["npm_config_", "uv_", "pip_"].iter().any(|start| lower.starts_with(start))
                && ["registry", "index"].iter().any(|word| lower.contains(word))
            {
                return Err(format!(
                    "it gets its package from the index in {name}; publish that by hand"
                ));
            }
            self.set(name, &self.absolute(value, false)?, self.is_secret(name, value));
        }
        for keys::Word { prefix, value, flag } in keys::words(&args) {
            let part = if self.is_secret(flag, value) {
                let label = if value.contains("://") { "url" } else { "secret" };
                self.new_variable(if flag.is_empty() { label } else { flag }, value, true)
            } else {
                Part::Text(self.absolute(value, true)?)
            };
            self.setup
                .args
                .push(Template::from_iter([Part::Text(prefix.to_owned()), part]).to_string());
        }
        Ok(Source::Package(package))
    }

    /// An editor starts a project's server in the project, but a connector starts in its own folder.
    /// So this makes a relative path absolute. In an argument, that includes the name of any file.
    fn absolute(&self, value: &str, is_argument: bool) -> Result<String> {
        let is_relative = [".", ".."].iter().any(|start| Path::new(value).starts_with(start));
        let may_be_name =
            is_argument && Path::new(value).is_relative() && !SUBCOMMANDS.contains(&value);
        match self.placeholders.workspace.map(|folder| folder.join(value)) {
            Some(path) if is_relative || (may_be_name && path.exists()) => {
                Ok(tree::real(&path).display().to_string())
            }
            None if is_relative => {
                Err("it has a relative path; make that absolute first".to_owned())
            }
            _ => Ok(value.to_owned()),
        }
    }
}
