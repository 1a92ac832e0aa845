//! The [`Connector`] type. Every description format is read into it, and its JSON form is the
//! artifact's config.
//!
//! Published configs never change, so fields may be added but never removed or altered, and an
//! empty field is not serialized. If older clients must not ignore a new field, also list it in
//! [`Connector::needs`].

mod hosts;
pub mod origin;
mod permissions;
mod platform;
mod template;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};

use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::hosts::{Host, HostError, HostPattern, HostSet, LOCALHOST, WEB_PORTS};
pub use self::permissions::{Permissions, WrittenNetwork, WrittenPermissions};
pub use self::platform::{Platform, PlatformError};
pub use self::template::{Folder, Part, Template, TemplateError, Token, tokens};

/// The feature that [`Connector::needs`] lists when [`Connector::permissions`] is set.
pub const NEEDS_PERMISSIONS: &str = "permissions";
/// The feature that [`Connector::needs`] lists when [`Permissions::hosts`] is not empty.
pub const NEEDS_HOSTS: &str = "hosts";

/// What a connector is, how to start it and what it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Connector {
    /// Features that a client must understand, or else refuse the connector.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: BTreeSet<String>,
    /// The name that its author gave it. It may be published under a different name.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The version declared in the connector's own files, such as `package.json`.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<Version>,
    /// What it does, in a sentence.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// An SPDX licence expression.
    #[serde(skip_serializing_if = "is_default")]
    pub license: Option<String>,
    /// The URL of its home page.
    #[serde(skip_serializing_if = "is_default")]
    pub homepage: Option<String>,
    /// Search keywords.
    #[serde(skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// The path of its icon within the docs layer.
    #[serde(skip_serializing_if = "is_default")]
    pub icon: Option<String>,
    /// How to start it on the user's machine.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<Command>,
    /// The remote server to connect to. A connector has either this or `run`.
    #[serde(skip_serializing_if = "is_default")]
    pub remote: Option<Remote>,
    /// The interpreter that it was written for.
    #[serde(skip_serializing_if = "is_default")]
    pub runtime: Option<Runtime>,
    /// The platform that it runs on, if it contains native code.
    #[serde(skip_serializing_if = "is_default")]
    pub platform: Option<Platform>,
    /// Programs that must be on `PATH`.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: Vec<String>,
    /// The environment variables that it declares.
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, Variable>,
    /// A command that checks the user's settings.
    #[serde(skip_serializing_if = "is_default")]
    pub verify: Option<Command>,
    /// What it is allowed to access. If this is present, the connector must run confined.
    #[serde(skip_serializing_if = "is_default")]
    pub permissions: Option<Permissions>,
    /// Its tools, as MCP lists them, sorted by name. `None` means that they are unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<Listed>>,
    /// Its prompts, in the same form as `tools`.
    #[serde(skip_serializing_if = "is_default")]
    pub prompts: Option<Vec<Listed>>,
    /// Its resources, in the same form as `tools`.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Option<Vec<Listed>>,
}

/// A program and its arguments. No shell is involved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Command {
    /// A name to look for on `PATH`, or a path.
    pub command: Template,
    /// The program's arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Vec<Argument>,
}

/// One argument of a [`Command`], or a group that depends on a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Argument {
    /// An argument that is always passed.
    Plain(Template),
    /// `args` are passed only if the variable named by `when` has a value.
    Optional { when: String, args: Vec<Template> },
    /// `args` are passed once for each value of the variable named by `each`.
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
    /// The ID of the OAuth client that is registered with the server for this connector.
    #[serde(default, skip_serializing_if = "is_default")]
    pub client_id: Option<String>,
    /// The OAuth scopes to request instead of those that the server advertises.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scopes: Vec<String>,
}

/// An interpreter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Runtime {
    /// `node` or `python`.
    pub name: String,
    /// The supported versions, in the runtime's own range syntax, such as `>=3.10`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub version: Option<String>,
}

/// An environment variable that the user may or must set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Variable {
    /// Tells the user what value to set.
    #[serde(skip_serializing_if = "is_default")]
    pub description: Option<String>,
    /// Whether its value must never be shown.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: bool,
    /// Whether the connector cannot start without it.
    #[serde(skip_serializing_if = "is_default")]
    pub required: bool,
    /// Whether the default always applies. The user's environment cannot override a fixed variable.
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
    /// All other fields that the MCP server listed for it, such as `description`.
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A config that this release cannot use.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The config does not parse.
    #[error("the connector's config is malformed: {0}")]
    Malformed(serde_json::Error),
    /// The connector needs a feature that this release lacks.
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
        match needs.into_iter().find(|need| ![NEEDS_PERMISSIONS, NEEDS_HOSTS].contains(&&**need)) {
            Some(unknown) => Err(ConfigError::Needs(unknown)),
            None => serde_json::from_slice(bytes).map_err(ConfigError::Malformed),
        }
    }

    /// Adds the permissions in `more`, and marks the connector as one that must run confined.
    pub fn permit(&mut self, more: &Permissions) {
        let permissions = self.permissions.get_or_insert_default();
        permissions.add(more);
        self.needs.insert(NEEDS_PERMISSIONS.to_owned());
        if permissions.network {
            permissions.hosts.clear();
        }
        self.needs.remove(NEEDS_HOSTS);
        self.needs.extend((!permissions.hosts.is_empty()).then(|| NEEDS_HOSTS.to_owned()));
    }

    /// The origin that receives a remote connector's credentials, such as `https://example.com`. If
    /// a variable supplies the host name, this is the start of the URL followed by the variables'
    /// defaults.
    pub fn origin(&self) -> Option<String> {
        origin::of(self)
    }

    /// Serializes the connector as an artifact's config. Equal connectors give identical bytes.
    pub fn to_config(&self) -> Vec<u8> {
        let mut value = serde_json::to_value(self).expect("a connector has only string keys");
        value.sort_all_objects();
        value.to_string().into_bytes()
    }
}

impl Runtime {
    /// Creates a requirement for the runtime `name`, with an optional version range.
    pub fn new(name: &str, versions: Option<String>) -> Self {
        Self { name: name.to_owned(), version: versions }
    }
}

impl Variable {
    /// Whether `name` is a valid name for an environment variable.
    pub fn is_name(name: &str) -> bool {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    }
}

impl Listed {
    /// The description that the MCP server listed, or an empty string if there is none.
    pub fn description(&self) -> &str {
        self.details.get("description").and_then(serde_json::Value::as_str).unwrap_or_default()
    }

    /// The same item, with nothing but its name.
    pub fn name_only(&self) -> Self {
        Self { name: self.name.clone(), details: BTreeMap::new() }
    }
}

impl Command {
    /// The [`templates`](Self::templates) as strings, with their placeholders unexpanded.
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

    /// Splits the value of a variable that holds a list. `text` is either a JSON array of strings,
    /// such as `["a","b"]`, or separated as in `PATH`, such as `a:b`.
    pub fn values(text: &OsStr) -> Vec<OsString> {
        match serde_json::from_slice::<Vec<String>>(text.as_encoded_bytes()) {
            Ok(values) => values.into_iter().map(Into::into).collect(),
            Err(_) if text.is_empty() => Vec::new(),
            Err(_) => std::env::split_paths(text).map(Into::into).collect(),
        }
    }

    /// Joins a list into one string. This is the inverse of [`values`](Self::values).
    pub(crate) fn joined(values: &[String]) -> String {
        match values.iter().any(|value| value.contains([':', '['])) {
            true => serde_json::json!(values).to_string(),
            false => values.join(":"),
        }
    }

    /// `args` as strings, including those in groups, with their placeholders unexpanded.
    pub fn words(args: &[Self]) -> Vec<String> {
        args.iter().flat_map(Self::templates).map(Template::to_string).collect()
    }
}
