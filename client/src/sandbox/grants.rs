//! What the user has granted to connectors, beyond what those declare.

use std::collections::BTreeMap;

use mcpdepot_manifests::connector::{Folder, Part, Permissions};
use serde::{Deserialize, Serialize};

use super::error::Result;
use super::paths::SandboxRequest;
use crate::config::{Home, Identity, state_file, user_home};

#[derive(Default, Serialize, Deserialize)]
struct GrantsFile {
    connectors: BTreeMap<String, Permissions>,
}

/// The file in which the user's grants are kept.
pub(crate) struct GrantStore<'a>(pub &'a Home);

impl GrantStore<'_> {
    /// Refuses now what would be refused at each start, as far as that can be told without one.
    fn check(&self, permissions: &Permissions) -> Result<()> {
        let home = user_home()?;
        let is_known =
            |part: &Part| matches!(part, Part::Text(_) | Part::Folder { folder: Folder::Home });
        let known = permissions.paths().filter(|path| path.parts().iter().all(is_known));
        let read = known.map(|path| path.expand(|_| home.clone().into()).into()).collect();
        Ok(SandboxRequest { ours: self.0.private(), read, ..SandboxRequest::default() }
            .confinement()
            .map(drop)?)
    }

    /// By identity. Each of these connectors runs confined.
    pub(crate) fn all(&self) -> Result<BTreeMap<String, Permissions>> {
        Ok(state_file::read::<GrantsFile>(&self.0.grants())?.unwrap_or_default().connectors)
    }

    /// Adds to what a connector was granted, and returns all of it.
    pub(crate) fn add(&self, connector: &Identity, more: &Permissions) -> Result<Permissions> {
        self.check(more)?;
        Ok(state_file::update(&self.0.grants(), |grants: &mut GrantsFile| {
            let granted = grants.connectors.entry(connector.to_string()).or_default();
            granted.add(more);
            granted.clone()
        })?)
    }

    /// Returns whether it had been granted anything.
    pub(crate) fn clear(&self, connector: &Identity) -> Result<bool> {
        Ok(state_file::update(&self.0.grants(), |grants: &mut GrantsFile| {
            grants.connectors.remove(&connector.to_string()).is_some()
        })?)
    }
}
