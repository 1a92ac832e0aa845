//! Signing a connector that is already in a registry.

use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::signature::{BUNDLE, Bundle, Claim, PrivateKey};
use mcpdepot_manifests::{Digest, Reference};

use super::Publisher;
use super::blobs::Packed;
use super::error::{PublishError, Result};
use crate::cache::Cache;
use crate::oci::{RemoteRepository, RepositoryAccess};

impl Publisher {
    /// Signs the manifest that `reference` points to, and returns its digest and the signed claims.
    /// If the reference names a version, only that version is signed. Otherwise every version with
    /// the same digest is signed, or just the repository and the digest if there is no such
    /// version.
    pub(crate) async fn sign(
        &self,
        reference: &Reference,
        key: &PrivateKey,
    ) -> Result<(Digest, Vec<Claim>)> {
        let (remote, repository) = (
            self.registries.open_repository(reference, RepositoryAccess::Push).await?,
            &reference.repository,
        );
        let subject = remote.resolve(&reference.selector()).await?;
        let named = reference.tag.clone().filter(|tag| tag.version().is_some());
        let mut candidates =
            if let Some(tag) = &named { vec![tag.clone()] } else { remote.tags().await? };
        candidates.retain(|tag| tag.version().is_some());
        let versions = remote.pointing_to(candidates, subject.digest()).await?;
        let mut claims: Vec<_> =
            versions.iter().map(|tag| Claim::of(repository, Some(tag))).collect();
        if claims.is_empty() {
            let mismatch = |tag| {
                Err(PublishError::Invalid(format!(
                    "the version {tag} does not point to that digest"
                )))
            };
            claims.push(named.map_or(Ok(Claim::of(repository, None)), mismatch)?);
        }
        for claim in &claims {
            self.attach_signature(&remote, &subject, key, claim).await?;
        }
        Ok((subject.digest().clone(), claims))
    }

    pub(crate) async fn attach_signature(
        &self,
        remote: &RemoteRepository,
        subject: &Manifest,
        key: &PrivateKey,
        claim: &Claim,
    ) -> Result<()> {
        let (bundle, mut packed) = (
            Bundle::sign(key, subject.digest(), claim),
            Packed::new(Cache::open(&self.config).await?),
        );
        packed.add_bytes(BUNDLE, bundle.0.as_bytes())?;
        self.attach(remote, packed, &bundle.manifest(subject)).await
    }
}
