//! Logging in to a registry, logging out, and asking who the user is there.

use mcpdepot_manifests::api::{Scope, Whoami};
use mcpdepot_manifests::{Registry, Username};

use super::Account;
use super::error::{AccountError, Result};
use crate::config::{Config, Explain, Settings};
use crate::oci::{BrowserLogin, Credential, FromRegistry, LoginKey, Registries, RegistryError};

pub(crate) enum LoginMethod {
    /// A token, or a name and a password.
    Credential(Credential),
    /// A login that the user is confirming in a browser.
    Browser(Box<BrowserLogin>),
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
        LoginMethod::Browser(login) => registries.finish_browser_login(&login).await?,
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

/// Deletes the saved login for a registry, and returns whether there was one. A login through the
/// identity provider is also ended at the registry.
pub(crate) async fn log_out(
    config: &Config,
    registries: &Registries,
    registry: &Registry,
) -> Result<bool> {
    let Some(saved) = Credential::replace(&config.home, registry, None)? else { return Ok(false) };
    let Some(id) = saved.refresh.as_ref().map(|refresh| refresh.id.clone()) else {
        return Ok(true);
    };
    let revoke = async {
        let connection = registries.connect_with(registry, Some(saved)).await?;
        Account { connection: registries.renewed(connection).await? }.revoke_token(&id, false).await
    };
    match revoke.await {
        Err(AccountError::Oci(error))
            if error.registry_error().is_some_and(RegistryError::is_missing_or_forbidden) => {}
        Err(error) => config.reporter.warn(&format!(
            "the login is gone from this machine, but was not ended at the registry ({}); to end \
             it, run `mcpdepot token revoke {id}`",
            error.full_message()
        )),
        Ok(_) => {}
    }
    Ok(true)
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
