//! What an author can say about a connector without writing a description.

use std::path::PathBuf;

use mcpdepot_manifests::connector::{
    Argument, Connector, Permissions, Platform, Runtime, Template, Variable,
};
use mcpdepot_manifests::describe;

use super::error::{PublishError, Result};
use crate::run::LaunchOptions;
use crate::runtime::{Language, RuntimeRequirement};

/// What is published.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    /// A folder, a bundle, a description, or one file that is the whole server.
    Path(PathBuf),
    Package(describe::Package),
}

impl From<&str> for Input {
    fn from(text: &str) -> Self {
        match text.split_once(':') {
            Some(("npm", spec)) => Self::Package(describe::Package::npm(spec)),
            Some(("pypi", spec)) => Self::Package(describe::Package::pypi(spec)),
            _ => Self::Path(text.into()),
        }
    }
}

/// How a connector is packed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PackOptions {
    /// Ship the author's files even if they hold a private key.
    pub allow_private_keys: bool,
    /// Leave the dependencies to be installed by whoever pulls it.
    pub no_deps: bool,
    /// Do not start it, and so leave its tools unknown.
    pub no_probe: bool,
    pub(crate) no_lock: bool,
    pub(crate) no_network: bool,
    pub(crate) allow_scripts: Vec<String>,
    pub(crate) platforms: Vec<Platform>,
    pub(crate) bin: Option<String>,
    /// Each with its default, or with none if the user has to set it.
    pub(crate) variables: Vec<(String, Option<Template>)>,
    /// Likewise, though a default is refused.
    pub(crate) secrets: Vec<(String, Option<String>)>,
    pub(crate) args: Vec<Template>,
    pub(crate) requires: Vec<String>,
    pub(crate) runtime: Option<String>,
    /// If present, it is to run confined.
    pub(crate) permissions: Option<Permissions>,
    /// What the probe is given, as a user would give it.
    pub(crate) probe: LaunchOptions,
}

impl PackOptions {
    /// Adds what the options say to what the connector's files did.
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
                "the secret {name} cannot have a value, since that would be published"
            )));
        }
        let granted = self.permissions.iter().flat_map(Permissions::paths);
        let templates = self
            .args
            .iter()
            .chain(granted)
            .chain(self.variables.iter().flat_map(|(_, default)| default));
        if let Some(name) =
            templates.flat_map(Template::variables).find(|name| !connector.env.contains_key(*name))
        {
            return Err(PublishError::Invalid(format!(
                "the variable {name} is not declared, by --env or --secret"
            )));
        }

        if let Some(run) = &mut connector.run {
            run.args.extend(self.args.iter().cloned().map(Argument::Plain));
        } else if !self.args.is_empty() {
            return Err(PublishError::Invalid("a remote connector takes no --arg".to_owned()));
        }
        self.permissions.iter().for_each(|more| connector.permit(more));
        if let Some(permissions) = connector.permissions.as_mut().filter(|_| self.no_network) {
            permissions.network = false;
        }
        for program in &self.requires {
            connector
                .requires
                .extend((!connector.requires.contains(program)).then(|| program.clone()));
        }
        if let Some(range) = &self.runtime {
            let unused = || {
                PublishError::Invalid(
                    "--runtime is for a connector that Node or Python starts".into(),
                )
            };
            let language = Language::of(connector).ok_or_else(unused)?;
            connector.runtime = Some(Runtime::new(language.name(), Some(range.clone())));
            if RuntimeRequirement::by(connector, language).allows("1.0.0").is_none() {
                return Err(PublishError::Invalid(format!(
                    "{range:?} is not a range of versions, as >=20 or >=3.11 is"
                )));
            }
        }
        Ok(())
    }
}
