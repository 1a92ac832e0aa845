//! The user's home folder and settings, and the files kept there.

mod budget;
mod config_edit;
mod home;
mod identity;
mod secret;
mod settings;
pub(crate) mod state_file;

pub(crate) use self::budget::{ListBudget, ListTooLarge};
pub(crate) use self::config_edit::{EditableFile, followed, remove_table, set_value, table_in};
pub(crate) use self::home::Home;
pub(crate) use self::identity::Identity;
pub(crate) use self::secret::Secret;
pub(crate) use self::settings::Settings;
