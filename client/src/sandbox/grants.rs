//! What the user has granted to connectors, beyond what those declare.

use std::collections::BTreeMap;

use mcpdepot_manifests::connector::Permissions;
use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::config::{Identity, state_file};
use crate::error::Result;

#[derive(Default, Serialize, Deserialize)]
struct Grants {
    connectors: BTreeMap<String, Permissions>,
}

impl Client {
    /// By identity. Each of these connectors runs confined.
    pub(crate) fn grants(&self) -> Result<BTreeMap<String, Permissions>> {
        Ok(state_file::read::<Grants>(&self.home.grants())?.unwrap_or_default().connectors)
    }

    /// Adds to what a connector was granted, and returns all of it.
    pub(crate) fn grant(&self, connector: &Identity, more: &Permissions) -> Result<Permissions> {
        self.check_grants(more)?;
        state_file::update(&self.home.grants(), |grants: &mut Grants| {
            let granted = grants.connectors.entry(connector.to_string()).or_default();
            granted.add(more);
            granted.clone()
        })
    }

    /// Returns whether it had been granted anything.
    pub(crate) fn revoke_grants(&self, connector: &Identity) -> Result<bool> {
        state_file::update(&self.home.grants(), |grants: &mut Grants| {
            grants.connectors.remove(&connector.to_string()).is_some()
        })
    }
}
