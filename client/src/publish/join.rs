//! Joining separately built variants under one index.

use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, artifact};

use super::error::{PublishError, Result};
use crate::oci::RemoteRepository;
use crate::pull::PullError;

/// Builds the index of `variants`. Fails if two are for the same platform, because a pull could not
/// choose between them, or if their versions differ.
pub(super) fn index(mut variants: Vec<Descriptor>) -> Result<Manifest> {
    variants.sort_by_key(|variant| (artifact::platform(variant), variant.digest.clone()));
    variants.dedup_by(|one, other| one.digest == other.digest);
    for [one, other] in variants.array_windows() {
        let pair = format!("{} and {}", one.digest, other.digest);
        if artifact::platform(one) == artifact::platform(other) {
            let platform = artifact::platform(one).map_or("any machine".into(), |p| p.to_string());
            return Err(PublishError::Join(format!("{pair} are both for {platform}")));
        } else if artifact::version(one) != artifact::version(other) {
            return Err(PublishError::Join(format!("{pair} have different versions")));
        }
    }
    Ok(artifact::index(variants))
}

/// Returns the variants that `manifest` lists if it is an index, and otherwise the manifest itself.
pub(super) fn variants_of(manifest: &Manifest) -> Result<Vec<Descriptor>> {
    match manifest.is_index() {
        true => Ok(manifest.children().to_vec()),
        false if artifact::is_connector(manifest) => Ok(vec![manifest.descriptor()]),
        false => Err(PullError::NotConnector(manifest.digest().clone()).into()),
    }
}

/// Fetches the descriptors of the variants that were already pushed as `digests`.
pub(super) async fn pushed(
    remote: &RemoteRepository,
    digests: &[Digest],
) -> Result<Vec<Descriptor>> {
    let mut variants = Vec::new();
    for digest in digests {
        variants.extend(variants_of(&remote.manifest(digest).await?)?);
    }
    Ok(variants)
}
