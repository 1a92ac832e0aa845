//! The one `Connector` type. Every description is read into it, and it is the artifact's config.
//!
//! Published bytes are permanent. A field is only ever added, and is left out when it is empty;
//! one that an older client must not ignore is also named in [`Connector::needs`].

pub mod origin;
mod permissions;
mod platform;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::permissions::Permissions;
pub use self::platform::{Platform, PlatformError};
pub use self::template::{Folder, Part, Template, TemplateError};

/// The entry of [`Connector::needs`] that goes with [`Connector::permissions`].
pub const NEEDS_PERMISSIONS: &str = "permissions";

/// What a connector is, how to start it and what it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Connector {
    /// Features that a client must understand, or else refuse the connector.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: BTreeSet<String>,
    /// What its author calls it, which need not be the name that it is published under.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The version that its own files give.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// What it does, in a sentence.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// An SPDX licence expression.
    #[serde(skip_serializing_if = "is_default")]
    pub license: Option<String>,
    /// Where to read more.
    #[serde(skip_serializing_if = "is_default")]
    pub homepage: Option<String>,
    /// Words to find it by.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// The path of its icon within the docs layer.
    #[serde(skip_serializing_if = "is_default")]
    pub icon: Option<String>,
    /// How to start it on the user's machine.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<Command>,
    /// Where it is served, in place of `run`.
    #[serde(skip_serializing_if = "is_default")]
    pub remote: Option<Remote>,
    /// The interpreter that it was written for.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<Runtime>,
    /// The machines that it runs on, if it holds native code.
    #[serde(skip_serializing_if = "is_default")]
    pub platform: Option<Platform>,
    /// Programs that must be on `PATH`.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    /// The environment variables that it takes.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Variable>,
    /// A command that checks the user's settings.
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<Command>,
    /// What it may touch. When present, it is to run confined.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Option<Permissions>,
    /// Its tools, as MCP lists them, sorted by name. `None` means that they are unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<Listed>>,
    /// Its prompts, likewise.
    #[serde(skip_serializing_if = "is_default")]
    pub prompts: Option<Vec<Listed>>,
    /// Its resources, likewise.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Vec<Listed>>,
}

/// A program and its arguments. No shell is involved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Command {
    /// A name to look for on `PATH`, or a path.
    pub command: Template,
    /// What follows it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Argument>,
}

/// One argument of a [`Command`], or a group that depends on a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Argument {
    /// Always given.
    Plain(Template),
    /// `args` are given only if the variable named by `when` has a value.
    Optional { when: String, args: Vec<Template> },
    /// `args` are given once for each value of the variable named by `each`.
    Repeated { each: String, args: Vec<Template> },
}

/// A server that speaks streamable HTTP.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Remote {
    /// Its address.
    pub url: Template,
    /// Headers to send with every request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, Template>,
    /// The OAuth client that is registered there for this connector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_id: Option<String>,
    /// The OAuth scopes to ask for, in place of those that the server names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
}

/// An interpreter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runtime {
    /// `node` or `python`.
    pub name: String,
    /// The versions that will do, in that runtime's own notation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

/// An environment variable that the user may or must set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Variable {
    /// What to put in it.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Whether its value must never be shown.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: bool,
    /// Whether the connector cannot start without it.
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    /// Whether its default is the connector's own business, which the user's environment leaves alone.
    #[serde(skip_serializing_if = "is_default")]
    pub fixed: bool,
    /// Its value when the user gives none.
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Template>,
}

/// A tool, a prompt or a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Listed {
    /// Its name.
    pub name: String,
    /// Everything else that the server said of it.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A config that this release cannot use.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// It does not parse.
    #[error("the connector's config is malformed: {0}")]
    Malformed(serde_json::Error),
    /// It needs a feature that this release lacks.
    #[error("the connector needs the feature {0:?}, which only a newer mcpdepot has")]
    Needs(String),
}

impl Connector {
    /// Reads an artifact's config.
    pub fn from_config(bytes: &[u8]) -> Result<Self, ConfigError> {
        // `needs` is read first, since an unknown feature may be why the rest does not parse.
        #[derive(Deserialize)]
        struct Needs {
            #[serde(default)]
            needs: Vec<String>,
        }
        let Needs { needs } = serde_json::from_slice(bytes).map_err(ConfigError::Malformed)?;
        match needs.into_iter().find(|need| need != NEEDS_PERMISSIONS) {
            Some(unknown) => Err(ConfigError::Needs(unknown)),
            None => serde_json::from_slice(bytes).map_err(ConfigError::Malformed),
        }
    }

    /// Makes it one that runs confined, and allows it `more`.
    pub fn permit(&mut self, more: &Permissions) {
        self.permissions.get_or_insert_default().add(more);
        self.needs.insert(NEEDS_PERMISSIONS.to_owned());
    }

    /// Where a remote connector's credentials go, such as `https://example.com`. If a variable
    /// supplies the host, this is the start of the URL followed by the variables' defaults.
    pub fn origin(&self) -> Option<String> {
        origin::of(self)
    }

    /// The artifact's config: the same bytes for the same connector.
    pub fn to_config(&self) -> Vec<u8> {
        let mut value = serde_json::to_value(self).expect("a connector has only string keys");
        value.sort_all_objects();
        value.to_string().into_bytes()
    }
}

impl Runtime {
    /// The runtime `name`, in any of the `versions`.
    pub fn new(name: &str, versions: Option<String>) -> Self {
        Self { name: name.to_owned(), version: versions }
    }
}

impl Variable {
    /// Whether `name` can be that of an environment variable.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    }
}

impl Listed {
    /// What the server said that it does, which may be nothing.
    pub fn description(&self) -> &str {
        self.details.get("description").and_then(serde_json::Value::as_str).unwrap_or_default()
    }

    /// The same item, with nothing but its name.
    pub fn name_only(&self) -> Self {
        Self { name: self.name.clone(), details: BTreeMap::new() }
    }
}

impl Command {
    /// Its [`templates`](Self::templates) as they are written.
    pub fn words(&self) -> Vec<String> {
        self.templates().map(Template::to_string).collect()
    }

    /// The program and every argument, those in groups included.
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        std::iter::once(&self.command).chain(self.args.iter().flat_map(Argument::templates))
    }
}

impl Argument {
    fn templates(&self) -> &[Template] {
        match self {
            Self::Plain(template) => std::slice::from_ref(template),
            Self::Optional { args, .. } | Self::Repeated { args, .. } => args,
        }
    }

    /// The several values in a variable's `text`: a JSON array of strings, or else as in `PATH`.
    pub fn values(text: &OsStr) -> Vec<OsString> {
        match serde_json::from_slice::<Vec<String>>(text.as_encoded_bytes()) {
            Ok(values) => values.into_iter().map(Into::into).collect(),
            Err(_) if text.is_empty() => Vec::new(),
            Err(_) => std::env::split_paths(text).map(Into::into).collect(),
        }
    }

    /// The text that has these [`values`](Self::values).
    pub(crate) fn joined(values: &[String]) -> String {
        match values.iter().any(|value| value.contains([':', '['])) {
            true => serde_json::json!(values).to_string(),
            false => values.join(":"),
        }
    }

    /// `args` as they are written, those in groups included.
    pub fn words(args: &[Self]) -> Vec<String> {
        args.iter().flat_map(Self::templates).map(Template::to_string).collect()
    }
}
