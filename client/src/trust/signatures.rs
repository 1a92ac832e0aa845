//! Finding the signatures that a registry has.

use futures_util::TryStreamExt;
use mcpdepot_manifests::signature::{self, BUNDLE, Bundle, Claim, Signatures};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Repository, Tag, artifact};

use crate::oci::{OciError, RemoteRepository};

/// Bounds on what a registry can make us fetch for one digest.
const MAX_SIGNATURES: usize = 256;
const MAX_BUNDLE_SIZE: u64 = 256 * 1024;

/// What a signature has to say for `reference` to be what it names.
pub(crate) fn claim_of(repository: &Repository, tag: Option<&Tag>) -> Claim {
    Claim::new(repository, tag.filter(|tag| tag.version().is_some()))
}

/// Adds to `known` the signatures that a registry has for `subject`. Anyone may have made them.
pub(crate) async fn fetch_signatures(
    remote: &RemoteRepository,
    subject: &Digest,
    known: &mut Signatures,
) -> Result<(), OciError> {
    let mut listed = remote.referrers(subject).await?;
    // cosign lists its own with the wrong type, on a registry that has no referrers API.
    listed.retain(|referrer| {
        referrer
            .artifact_type
            .as_deref()
            .is_none_or(|kind| [BUNDLE, artifact::EMPTY].contains(&kind))
    });
    listed.retain(|referrer| !known.contains_key(&referrer.digest));
    for referrer in listed.into_iter().take(MAX_SIGNATURES.saturating_sub(known.len())) {
        let fetch = async {
            let manifest = remote.manifest(&referrer.digest).await?;
            let Some(layer) =
                signature::bundle_layer(&manifest).filter(|layer| layer.size <= MAX_BUNDLE_SIZE)
            else {
                return Ok(None);
            };
            let chunks: Vec<_> =
                Verifier::new(layer).stream(remote.download(layer, 0)).try_collect().await?;
            Ok(String::from_utf8(chunks.concat()).ok())
        };
        // One that is broken must not hide the others.
        match fetch.await {
            Err(OciError::Registry(error)) if !error.is_missing_or_forbidden() => {
                return Err(OciError::Registry(error));
            }
            Ok(Some(text)) => drop(known.insert(referrer.digest, Bundle(text))),
            _ => {}
        }
    }
    Ok(())
}
