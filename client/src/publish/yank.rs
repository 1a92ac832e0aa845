//! Yanking a published version, and restoring it.

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::Yanked;

use super::Publisher;
use super::error::{PublishError, Result};
use crate::oci::RepositoryAccess;

impl Publisher {
    /// Yanks the version that `reference` names. If `reason` is `None`, this undoes the yank.
    pub(crate) async fn set_yank(
        &self,
        reference: &Reference,
        reason: Option<&str>,
    ) -> Result<Yanked> {
        let version = reference.tag.as_ref().filter(|tag| tag.version().is_some());
        let version = version.ok_or(PublishError::YankWithoutVersion)?;
        let remote = self.registries.open_repository(reference, RepositoryAccess::Push).await?;
        Ok(remote.set_yank(version, reason).await?)
    }
}
