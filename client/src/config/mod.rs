//! The user's home folder and settings, and the reporter for progress and warnings.

mod budget;
mod config_edit;
mod error;
mod explain;
mod home;
mod identity;
pub(crate) mod program_output;
mod reporter;
mod secret;
mod settings;
pub(crate) mod state_file;

use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::{Reference, Registry};

pub(crate) use self::budget::{ListBudget, ListTooLarge};
pub(crate) use self::config_edit::{EditableFile, followed, remove_table, set_value, table_in};
pub(crate) use self::error::ConfigFileError;
use self::error::Result;
pub use self::explain::ErrorKind;
pub(crate) use self::explain::{
    Explain, Explanation, REPLACE_REVOKED, explain_packing, explain_unpacking,
};
pub(crate) use self::home::{Home, user_home};
pub(crate) use self::identity::Identity;
pub use self::reporter::Event;
pub(crate) use self::reporter::{Reporter, short};
pub(crate) use self::secret::Secret;
pub(crate) use self::settings::Settings;
use crate::sys::variable;

/// The read-only configuration that all operations share.
#[derive(Clone)]
pub(crate) struct Config {
    pub home: Home,
    pub settings: Settings,
    /// The registry for references that do not name one.
    pub default_registry: Registry,
    /// Whether the default registry was chosen for this command only, as with `--registry`. If so,
    /// it overrides a project's registry.
    pub has_registry_flag: bool,
    pub offline: bool,
    pub insecure: bool,
    pub reporter: Reporter,
}

impl Config {
    /// Reads the settings in `home`. `registry` overrides the default registry.
    pub(crate) fn load(
        home: Home,
        registry: Option<Registry>,
        offline: bool,
        insecure: bool,
        reporter: Reporter,
    ) -> Result<Self> {
        let (settings, has_registry_flag) = (Settings::load(&home.settings())?, registry.is_some());
        let chosen = match registry {
            Some(registry) => registry,
            None => registry_from_env()?.or_else(|| settings.registry.clone()).unwrap_or_default(),
        };
        let default_registry = if insecure { chosen.insecure() } else { chosen };
        Ok(Self {
            home,
            settings,
            default_registry,
            has_registry_flag,
            offline,
            insecure,
            reporter,
        })
    }

    /// Returns the registry `named`, or the default registry if that is `None`.
    pub(crate) fn registry(&self, named: Option<&Registry>) -> Registry {
        let registry = named.unwrap_or(&self.default_registry).clone();
        if self.insecure { registry.insecure() } else { registry }
    }

    /// Returns `reference` with its registry filled in.
    pub(crate) fn qualify(&self, reference: &Reference) -> Reference {
        let mut reference = reference.clone();
        reference.registry = Some(self.registry(reference.registry.as_ref()));
        reference
    }
}

fn registry_from_env() -> Result<Option<Registry>> {
    const NAME: &str = "MCPDEPOT_REGISTRY";
    let parsed = variable(NAME).map(|text| text.parse()).transpose();
    Ok(parsed.map_err(|error| Diagnostic::new(NAME.as_ref(), error))?)
}
