//! Fetching signatures from a registry.

use futures_util::TryStreamExt;
use mcpdepot_manifests::signature::{self, BUNDLE, Bundle, Signatures};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, artifact};

use crate::oci::{OciError, RemoteRepository};

/// Limits on how much a registry can make us fetch for one digest.
const MAX_SIGNATURES: usize = 256;
const MAX_BUNDLE_SIZE: u64 = 256 * 1024;

/// Adds the registry's signatures of `subject` to `known`. They are not verified here, and anyone
/// may have made them.
pub(crate) async fn fetch_signatures(
    remote: &RemoteRepository,
    subject: &Digest,
    known: &mut Signatures,
) -> Result<(), OciError> {
    let mut listed = remote.referrers(subject).await?;
    // On a registry that has no referrers API, cosign lists its signatures with the wrong artifact
    // type, so accept that type too.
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
        // Skip a missing or invalid signature, so that it does not hide the others.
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
