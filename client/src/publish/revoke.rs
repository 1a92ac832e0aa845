//! Revoking a version, and undoing that.

use std::collections::BTreeSet;

use mcpdepot_manifests::graph;
use mcpdepot_manifests::signature::PrivateKey;
use mcpdepot_manifests::status::{Revocation, Status};
use mcpdepot_manifests::{Digest, Reference, Selector, Tag, version};

use super::Publisher;
use super::error::{PublishError, Result};
use crate::oci::{FromRegistry, OciError, RemoteRepository, RepositoryAccess, unless_absent};
use crate::trust::{Attempt, Heard, Knowledge};

/// What to do to a version.
pub(crate) enum RevokeAction<'a> {
    Revoke { reason: &'a str },
    Undo { sign_with: Option<&'a PrivateKey> },
}

/// The selector of a reference that must say exactly what it means, so `latest` is not assumed.
pub(super) fn explicit(reference: &Reference) -> Result<Selector> {
    let is_explicit = reference.tag.is_some() || reference.digest.is_some();
    is_explicit.then(|| reference.selector()).ok_or(PublishError::NoTagOrDigest)
}

impl Publisher {
    /// Adds a record for the digest that `reference` stands for, and returns both.
    pub(crate) async fn revoke(
        &self,
        reference: &Reference,
        action: RevokeAction<'_>,
    ) -> Result<(Digest, Revocation)> {
        let (selector, reference) = (explicit(reference)?, &self.config.qualify(reference));
        let remote = self.registries.open_repository(reference, RepositoryAccess::Push).await?;
        let is_ours = remote.connection.is_ours();
        let mut status = match remote.status().await? {
            None if is_ours => return Err(PublishError::RegistryTooOld),
            status => status.unwrap_or_default(),
        };
        let digest = remote.known_digest(&selector).await?;

        // This machine may know a higher number than the registry, if that was restored from a
        // backup.
        let local = Knowledge::load(&self.config.home, reference)?.status;
        let earlier = [&status, &local].map(|status| status.revocations.get(&digest));
        let previous = earlier.iter().flatten().map(|record| record.number).max();
        let record = match action {
            RevokeAction::Revoke { reason } => {
                self.revocation(&remote, &digest, previous, reason).await?
            }
            // An undo may be repeated, in order to sign it.
            RevokeAction::Undo { .. } if previous.is_none() => {
                return Err(PublishError::NotRevoked(
                    status.revocation_of(&digest).map(|(index, _)| index.clone()),
                ));
            }
            RevokeAction::Undo { sign_with } => {
                let mut undo = Revocation::after(previous, None);
                sign_with.inspect(|key| undo.sign(key, &reference.repository, &digest));
                undo
            }
        };
        let revoked = record.revoked;
        if is_ours {
            let revocations = [(digest.clone(), record)].into();
            remote.put_status(&Status { revocations, ..Status::default() }).await?;
        } else {
            status.revocations.insert(digest.clone(), record);
            update_other_registry(&remote, &mut status, &digest).await?;
        }

        let mut stored = remote.status().await?.unwrap_or_default();
        let source = remote.connection.registry().clone();
        let heard =
            Heard { source, attempt: Attempt::Answered, status: stored.clone(), etag: None };
        Knowledge::save(&self.config.home, reference, &[heard], &[])?;
        let record = stored.revocations.remove(&digest).filter(|record| record.revoked == revoked);
        Ok((digest, record.ok_or(PublishError::RecordLost)?))
    }

    /// Builds a revocation that names all the variants under `digest`.
    async fn revocation(
        &self,
        remote: &RemoteRepository,
        digest: &Digest,
        previous: Option<u64>,
        reason: &str,
    ) -> Result<Revocation> {
        let mut record = Revocation::after(previous, Some(reason));
        let root = match remote.manifest(digest).await {
            // The registry will say that this user may not revoke.
            Err(error) if error.withheld().is_some() => return Ok(record),
            root => unless_absent(root)?,
        };
        if root.is_none() {
            self.config.reporter.warn(
                "the registry does not have that digest; a revocation still stops cached copies",
            );
        }
        let mut pending = Vec::from_iter(root.map(|root| (root, 1)));
        while let Some((manifest, depth)) = pending.pop() {
            for child in manifest
                .children()
                .iter()
                .filter(|child| record.variants.insert(child.digest.clone()))
            {
                let limits = &self.config.settings.limits;
                let variant =
                    unless_absent(graph::child::<OciError>(remote, child, depth, limits).await)?;
                pending.extend(variant.map(|variant| (variant, depth + 1)));
            }
        }
        Ok(record)
    }
}

/// Does what an mcpdepot registry does by itself when it gets a record for `digest`: it names the
/// versions and their replacement, and keeps `latest` on a good version.
async fn update_other_registry(
    remote: &RemoteRepository,
    status: &mut Status,
    digest: &Digest,
) -> Result<()> {
    let mut tags = remote.tags().await?;
    tags.retain(|tag| tag.version().is_some());
    let own: BTreeSet<Tag> = remote.pointing_to(tags.clone(), digest).await?.into_iter().collect();
    status.revocations.entry(digest.clone()).and_modify(|record| record.versions = own);
    for record in status.revocations.values().filter(|record| record.revoked) {
        tags.retain(|tag| !record.versions.contains(tag));
    }
    for record in status.revocations.values_mut().filter(|record| record.revoked) {
        record.replacement = version::nearest(&tags, record.versions.first()).cloned();
    }
    remote.put_status(status).await?;
    if let Some(highest) = Tag::highest_stable(&tags) {
        let (manifest, _) = remote.fetch(&Selector::Tag(highest.clone())).await?;
        remote.put_manifest(&manifest, Some(&Tag::latest())).await?;
    }
    Ok(())
}
