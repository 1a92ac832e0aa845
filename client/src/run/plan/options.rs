//! The options that the user, a project or an embedding MCP host sets for one start of a connector.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::connector::{HostPattern, Permissions, Template};

use crate::sys::tree;

/// Options for one start of a connector. Each method matches a flag of `mcpdepot run`.
///
/// By default, a connector gets the variables that it declares. It is confined if it declares
/// permissions, or if the user has confined it with `mcpdepot grant`.
#[derive(Clone, Default)]
#[must_use]
pub struct LaunchOptions {
    pub(crate) args: Vec<OsString>,
    /// The arguments from a project, which can use the connector's variables. They are passed only
    /// if `args` is empty.
    pub(crate) project_args: Vec<Template>,
    /// Variables to set, whether or not the connector declares them.
    pub(crate) variables: BTreeMap<String, OsString>,
    /// Names of variables to look up in the environment and the vault, as if the connector declared
    /// them.
    pub(crate) wanted: BTreeSet<String>,
    pub(crate) env_files: Vec<PathBuf>,
    /// If this is set, the connector is confined whether or not it declares permissions.
    pub(crate) grants: Option<Permissions>,
    pub(crate) require_sandbox: bool,
    /// Ignore the user's environment, to imitate an editor that was started from the desktop.
    pub(crate) bare: bool,
}

impl LaunchOptions {
    /// Adds an argument after the connector's own. A remote connector does not accept arguments.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    /// Sets a variable, whether or not the connector declares it. This value is used in place of
    /// one from the environment or the vault.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    /// Confines the connector, even if it declares no permissions.
    pub fn sandbox(mut self) -> Self {
        self.grants.get_or_insert_default();
        self
    }

    /// Confines the connector, and makes the launch fail if this system cannot enforce every rule.
    /// Without this option, the connector starts anyway, and an [`Event::Warning`](crate::Event)
    /// says what is not enforced.
    pub fn require_sandbox(self) -> Self {
        Self { require_sandbox: true, ..self.sandbox() }
    }

    /// Confines the connector, and lets it read this file or folder.
    pub fn allow_read(mut self, path: impl AsRef<Path>) -> Self {
        self.grants.get_or_insert_default().read.push(granted_path(path.as_ref()));
        self
    }

    /// Confines the connector, and lets it read and write this file or folder.
    pub fn allow_write(mut self, path: impl AsRef<Path>) -> Self {
        self.grants.get_or_insert_default().write.push(granted_path(path.as_ref()));
        self
    }

    /// Confines the connector, and lets it use the whole network.
    pub fn allow_network(mut self) -> Self {
        self.grants.get_or_insert_default().network = true;
        self
    }

    /// Confines the connector, and lets it reach this host, such as `api.example.com`,
    /// `*.example.com` or `localhost:5432`. The launch fails if this is not a host.
    pub fn allow_host(mut self, host: &str) -> Self {
        self.grants.get_or_insert_default().hosts.push(granted_host(host));
        self
    }

    /// Returns the arguments from the project, unless these options have their own.
    pub(crate) fn project_args(&self) -> &[Template] {
        if self.args.is_empty() { &self.project_args } else { &[] }
    }

    /// Merges these options with a project's. If these options have any arguments, they replace the
    /// project's arguments.
    pub(crate) fn on_top_of(mut self, mut project: Self) -> Self {
        project.variables.append(&mut self.variables);
        self.grants.iter().for_each(|more| project.grants.get_or_insert_default().add(more));
        let require_sandbox = self.require_sandbox || project.require_sandbox;
        Self {
            project_args: project.project_args,
            variables: project.variables,
            grants: project.grants,
            require_sandbox,
            ..self
        }
    }
}

/// Converts a host into the form that a grant uses. Invalid text is kept, for the launch to refuse.
pub(crate) fn granted_host(host: &str) -> Template {
    HostPattern::template(host).unwrap_or_else(|_| Template::literal(host))
}

/// Converts a path into the form that a grant uses. A relative path is resolved against the current
/// folder, and not against the connector's folder.
pub(crate) fn granted_path(path: &Path) -> Template {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    Template::literal(&tree::real(&absolute).to_string_lossy())
}

/// Shows only the names of the variables, because their values may be secrets.
impl fmt::Debug for LaunchOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LaunchOptions")
            .field("args", &self.args)
            .field("variables", &self.variables.keys())
            .field("grants", &self.grants)
            .finish_non_exhaustive()
    }
}
