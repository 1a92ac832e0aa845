//! The options with which an author can configure a connector without writing a description file.

use std::path::PathBuf;

use mcpdepot_manifests::connector::{
    Argument, Connector, Permissions, Platform, PlatformError, Runtime, Template, Variable,
};
use mcpdepot_manifests::describe;

use super::error::{PublishError, Result};
use crate::install::InstallOptions;
use crate::run::LaunchOptions;
use crate::runtime::{Language, RuntimeRequirement, this_machine};

/// The source to publish.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// A folder, a bundle, a description file, or a single file that contains the entire server.
    Path(PathBuf),
    Package(describe::Package),
    /// The name of a built-in recipe.
    Recipe(String),
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        match text.split_once(':') {
            Some(("npm", spec)) => Self::Package(describe::Package::npm(spec)),
            Some(("pypi", spec)) => Self::Package(describe::Package::pypi(spec)),
            Some(("recipe", name)) => Self::Recipe(name.to_owned()),
            _ => Self::Path(text.into()),
        }
    }
}

/// A platform to build a variant for.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub platform: Platform,
    /// Whether it is only one of the desktop platforms, so that it is left out if it cannot be built.
    pub is_optional: bool,
}

/// The platforms that one value of `--platform` stands for.
pub(crate) type Targets = Vec<Target>;

impl Target {
    /// Whether this comes from `--platform desktop`, with no ABI or libc.
    pub(super) fn is_plain_desktop(&self) -> bool {
        self.is_optional && self.platform.abi.is_none() && self.platform.libc.is_none()
    }

    /// Parses a platform, or `desktop` with an optional ABI. Of the desktop platforms, this machine's
    /// comes first, because only that one can be probed.
    pub(crate) fn parse(text: &str) -> Result<Targets, PlatformError> {
        let Some(abi) = text.trim().strip_prefix("desktop") else {
            return Ok(vec![Self { platform: text.parse()?, is_optional: false }]);
        };
        let mut desktop = Platform::desktop();
        desktop.sort_by_key(|platform| !platform.same_machine(this_machine()));
        let target = |machine: &Platform| {
            let platform = format!("{}/{}{abi}", machine.os, machine.architecture).parse()?;
            Ok(Self { platform, is_optional: true })
        };
        desktop.iter().map(target).collect()
    }
}

/// How a connector is packed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Include the author's files even if they contain a private key.
    pub allow_private_keys: bool,
    /// Do not include the dependencies. They are then installed when the connector is pulled.
    pub no_deps: bool,
    /// Skip the probe (the test start), which leaves the connector's tools unknown.
    pub no_probe: bool,
    /// Publish the connector with its tools unknown if the probe fails.
    pub(crate) probe_may_fail: bool,
    pub(crate) no_lock: bool,
    pub(crate) no_network: bool,
    /// Whether the folder is packed only to be started here, as by `call .`.
    pub(crate) is_local: bool,
    pub(crate) install: InstallOptions,
    pub(crate) platforms: Vec<Target>,
    /// Whether this is only one of the variants, so that being tied to a platform is no concern.
    pub(crate) is_partial: bool,
    /// Whether a concern about the result is an error.
    pub(crate) strict: bool,
    pub(crate) bin: Option<String>,
    /// The variables to declare, each with its default. The user must set one that has no default.
    pub(crate) variables: Vec<(String, Option<Template>)>,
    /// The secrets to declare, each with the value that the author typed, if any. A value is an
    /// error, because it would be published.
    pub(crate) secrets: Vec<(String, Option<String>)>,
    pub(crate) args: Vec<Template>,
    pub(crate) requires: Vec<String>,
    pub(crate) runtime: Option<String>,
    /// If this is set, the connector runs confined.
    pub(crate) permissions: Option<Permissions>,
    /// The arguments, variables and grants for the probe only, in place of those that a user would
    /// supply.
    pub(crate) probe: LaunchOptions,
}

impl PackOptions {
    /// Applies these options on top of what was read from the connector's files.
    pub(super) fn apply_to(&self, connector: &mut Connector) -> Result<()> {
        for (name, default) in &self.variables {
            let variable = connector.env.entry(name.clone()).or_default();
            (variable.required, variable.default) = (default.is_none(), default.clone());
        }
        for (name, value) in &self.secrets {
            let variable = connector.env.entry(name.clone()).or_default();
            variable.default = variable.default.take().or(value.as_deref().map(Template::literal));
            (variable.secret, variable.required) = (true, true);
        }
        let has_default =
            |(_, variable): &(_, &Variable)| variable.secret && variable.default.is_some();
        if let Some((name, _)) = connector.env.iter().find(has_default) {
            return Err(PublishError::Invalid(format!(
                "the secret {name} cannot have a value, because the value would be published"
            )));
        }
        let granted = self.permissions.iter().flat_map(|all| all.paths().chain(&all.hosts));
        let templates = self
            .args
            .iter()
            .chain(granted)
            .chain(self.variables.iter().flat_map(|(_, default)| default));
        if let Some(name) =
            templates.flat_map(Template::variables).find(|name| !connector.env.contains_key(*name))
        {
            return Err(PublishError::Invalid(format!(
                "the variable {name} is not declared; declare it with --env or --secret"
            )));
        }

        if let Some(run) = &mut connector.run {
            run.args.extend(self.args.iter().cloned().map(Argument::Plain));
        } else if !self.args.is_empty() {
            return Err(PublishError::Invalid(
                "--arg cannot be used with a remote connector".to_owned(),
            ));
        }
        if let Some(more) = &self.permissions {
            // The flags can narrow the network access that the connector's files declare.
            let declared = connector.permissions.get_or_insert_default();
            declared.network &= !self.no_network && more.hosts.is_empty();
            declared.hosts.retain(|_| !self.no_network);
            connector.permit(more);
        }
        for program in &self.requires {
            connector
                .requires
                .extend((!connector.requires.contains(program)).then(|| program.clone()));
        }
        if let Some(range) = &self.runtime {
            let unused = || {
                PublishError::Invalid(
                    "--runtime applies only to a connector that runs on Node or Python".into(),
                )
            };
            let language = Language::of(connector).ok_or_else(unused)?;
            connector.runtime = Some(Runtime::new(language.name(), Some(range.clone())));
            if RuntimeRequirement::by(connector, language).allows("1.0.0").is_none() {
                return Err(PublishError::Invalid(format!(
                    "{range:?} is not a range of versions, such as >=20 or >=3.11"
                )));
            }
        }
        Ok(())
    }
}
