//! Storing, listing and removing a connector's secrets by name.

use mcpdepot_manifests::connector::{Connector, Variable};
use mcpdepot_manifests::text::closest;
use serde::Serialize;

use super::error::{Result, VaultError};
use super::{SecretOwner, Vault, VaultEntries};
use crate::config::{Identity, Secret};

/// The name under which an OAuth login is listed and removed. No variable can have this name.
const OAUTH_LOGIN: &str = "oauth-login";

/// A secret that the vault holds, without its value.
#[derive(Serialize)]
pub(crate) struct SecretName {
    #[serde(flatten)]
    pub owner: SecretOwner,
    pub name: String,
}

impl Vault {
    /// Stores the value of a connector's variable `name`, for all versions of that connector.
    pub(crate) async fn set_secret(
        &self,
        identity: &Identity,
        connector: &Connector,
        name: &str,
        value: Secret,
    ) -> Result<SecretName> {
        if !Variable::is_name(name) {
            // The error does not quote the name, because the user may have typed a secret there by
            // mistake.
            return Err(VaultError::InvalidSecret("its name must be letters, digits and `_`"));
        }
        if value.expose().is_empty() || value.expose().contains('\0') {
            return Err(VaultError::InvalidSecret("its value is empty or has a NUL character"));
        }
        if !connector.env.contains_key(name) {
            let meant = closest(name, connector.env.keys().map(String::as_str));
            let meant = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            self.reporter.warn(&format!(
                "the connector does not declare {name}, \
                 so it receives this secret only if you pass --env {name}{meant}"
            ));
        }
        let (owner, name) = (SecretOwner::of(identity, connector), name.to_owned());
        self.change(move |entries| {
            entries.entry(owner.clone()).or_default().secrets.insert(name.clone(), value);
            SecretName { owner, name }
        })
        .await
    }

    /// Lists the secrets of one connector, or of all.
    pub(crate) async fn list_secrets(&self, only: Option<&Identity>) -> Result<Vec<SecretName>> {
        let only = only.map(Identity::to_string);
        let is_wanted =
            move |owner: &SecretOwner| only.as_ref().is_none_or(|only| *only == owner.connector);
        Ok(names(&self.read(is_wanted).await?))
    }

    /// Removes a connector's secret `name`. If `name` is `None`, this removes all its secrets and
    /// its OAuth login. Returns how many were removed.
    pub(crate) async fn remove_secrets(
        &self,
        identity: &Identity,
        name: Option<String>,
    ) -> Result<usize> {
        let connector = identity.to_string();
        let is_named = move |stored: &str| name.as_ref().is_none_or(|name| name == stored);
        self.change(move |entries| {
            let before = names(entries).len();
            for (_, entry) in entries.iter_mut().filter(|(owner, _)| owner.connector == connector) {
                entry.secrets.retain(|stored, _| !is_named(stored));
                entry.authorization.take_if(|_| is_named(OAUTH_LOGIN));
            }
            before - names(entries).len()
        })
        .await
    }
}

fn names(entries: &VaultEntries) -> Vec<SecretName> {
    let mut all = Vec::new();
    for (owner, entry) in entries.iter().filter(|(owner, _)| **owner != SecretOwner::import()) {
        let login = entry.authorization.as_ref().map(|_| OAUTH_LOGIN.to_owned());
        let names = entry.secrets.keys().cloned().chain(login);
        all.extend(names.map(|name| SecretName { owner: owner.clone(), name }));
    }
    all
}
