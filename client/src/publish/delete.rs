//! Deleting a version or a tag from a registry.

use mcpdepot_manifests::{Digest, Reference, Selector};

use super::Publisher;
use super::error::Result;
use super::revoke::explicit;
use crate::oci::{FromRegistry, OciError, RegistryError, RemoteRepository, RepositoryAccess};

pub(crate) struct Deleted {
    pub digest: Digest,
    /// If this is false, only the tag was removed, because something else still names the content.
    pub content_deleted: bool,
}

impl Publisher {
    /// Deletes a digest with all its tags. If `reference` has only a tag, this deletes that tag,
    /// and also its content unless another tag points to it.
    pub(crate) async fn delete(&self, reference: &Reference) -> Result<Deleted> {
        let selector = explicit(reference)?;
        let remote = self.registries.open_repository(reference, RepositoryAccess::Push).await?;
        let digest = remote.known_digest(&selector).await?;
        let by_digest = Selector::Digest(digest.clone());
        // A token that may only delete cannot read a withheld index. Its variants are collected
        // later.
        let variants =
            remote.manifest(&digest).await.map(|root| root.children().to_vec()).unwrap_or_default();

        let content_deleted = match &selector {
            Selector::Digest(_) => remote.delete(&selector).await.map(|()| true)?,
            Selector::Tag(_) if remote.connection.is_ours() => {
                remote.delete(&selector).await?;
                !has_tag(&remote, &digest).await? && unless_in_use(remote.delete(&by_digest).await)?
            }
            // Many other registries cannot delete only a tag, so use the digest if that is the
            // same.
            Selector::Tag(tag) => {
                let is_only =
                    remote.pointing_to(remote.tags().await?, &digest).await? == [tag.clone()];
                remote
                    .delete(if is_only { &by_digest } else { &selector })
                    .await
                    .map(|()| is_only)?
            }
        };
        // Only an mcpdepot registry refuses to delete a variant that another index lists.
        for variant in variants.iter().filter(|_| content_deleted && remote.connection.is_ours()) {
            if !has_tag(&remote, &variant.digest).await? {
                unless_in_use(remote.delete(&Selector::Digest(variant.digest.clone())).await)?;
            }
        }
        Ok(Deleted { digest, content_deleted })
    }
}

async fn has_tag(remote: &RemoteRepository, digest: &Digest) -> Result<bool> {
    let contents = remote.known_contents().await?;
    Ok(contents.tags.values().any(|tagged| tagged == digest)
        || contents.unapproved.get(digest).is_some_and(|tags| !tags.is_empty()))
}

/// Returns false if the registry kept a manifest because an index lists it.
fn unless_in_use(deleted: Result<(), OciError>) -> Result<bool, OciError> {
    match deleted {
        Err(error) if error.registry_error().is_some_and(RegistryError::is_conflict) => Ok(false),
        deleted => deleted.map(|()| true),
    }
}
