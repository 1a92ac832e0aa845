//! The permissions that the user has granted to connectors, in addition to those that the
//! connectors declare.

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
    /// Refuses a grant that every start would refuse. Paths with a placeholder other than `${home}`
    /// are not checked, because their values are known only at a start.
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

    /// Returns all grants, keyed by the connector's identity. Each of these connectors runs
    /// confined.
    pub(crate) fn all(&self) -> Result<BTreeMap<String, Permissions>> {
        Ok(state_file::read::<GrantsFile>(&self.0.grants())?.unwrap_or_default().connectors)
    }

    /// Adds `more` to a connector's grants, and returns all of its grants.
    pub(crate) fn add(&self, connector: &Identity, more: &Permissions) -> Result<Permissions> {
        self.check(more)?;
        Ok(state_file::update(&self.0.grants(), |grants: &mut GrantsFile| {
            let granted = grants.connectors.entry(connector.to_string()).or_default();
            granted.add(more);
            granted.clone()
        })?)
    }

    /// Removes all of a connector's grants, and returns whether it had any.
    pub(crate) fn clear(&self, connector: &Identity) -> Result<bool> {
        Ok(state_file::update(&self.0.grants(), |grants: &mut GrantsFile| {
            grants.connectors.remove(&connector.to_string()).is_some()
        })?)
    }
}
