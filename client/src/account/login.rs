//! Logging in to a registry, logging out, and asking who the user is there.

use mcpdepot_manifests::api::{Scope, Whoami};
use mcpdepot_manifests::{Registry, Username};

use super::Account;
use super::error::{AccountError, Result};
use crate::config::{Config, Settings};
use crate::oci::{Credential, LoginKey, Registries};

pub(crate) enum LoginMethod {
    /// A token, or a name and a password.
    Credential(Credential),
    /// An SSH key, which is used to get a token for `scope`. If the key is new to the registry,
    /// `user` is the username to request for it.
    Key { key: Box<LoginKey>, scope: Scope, user: Option<Username> },
}

pub(crate) struct LoggedIn {
    /// The user's name, which only an mcpdepot registry reports.
    pub user: Option<Username>,
    /// Whether this login changed the default registry.
    pub is_new_default: bool,
}

pub(crate) enum CurrentUser {
    /// The user, as an mcpdepot registry describes them.
    Described(Box<Whoami>),
    /// The username of a login that another kind of registry has accepted.
    Named(String),
}

/// Checks a login and saves it. With `make_default`, the registry becomes the default one.
pub(crate) async fn log_in(
    config: &Config,
    registries: &Registries,
    registry: &Registry,
    method: LoginMethod,
    make_default: bool,
) -> Result<LoggedIn> {
    let whoami = match method {
        LoginMethod::Credential(credential) => registries.login(registry, credential).await?,
        LoginMethod::Key { key, scope, user } => {
            registries.login_with_key(registry, &key, scope, user).await?
        }
    };
    let is_new_default =
        make_default && config.settings.registry.clone().unwrap_or_default() != *registry;
    if is_new_default {
        Settings::save_registry(&config.home.settings(), registry)?;
    }
    Ok(LoggedIn { user: whoami.map(|whoami| whoami.user), is_new_default })
}

/// Deletes the saved login for a registry, and returns whether there was one.
pub(crate) fn log_out(config: &Config, registry: &Registry) -> Result<bool> {
    Ok(Credential::replace(&config.home, registry, None)?.is_some())
}

impl Account {
    pub(crate) async fn current_user(&self) -> Result<CurrentUser> {
        match (self.connection.check_login().await?, self.connection.username()) {
            (Some(whoami), _) => Ok(CurrentUser::Described(whoami.into())),
            (None, Some(name)) => Ok(CurrentUser::Named(name.to_owned())),
            (None, None) => Err(AccountError::NotLoggedIn(self.connection.registry().clone())),
        }
    }
}
