//! Checking a version's signatures against the keys that its namespace has registered.

use mcpdepot_manifests::api::SigningKey;
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::signature::{self, BUNDLE, Claim};

use super::Catalogue;
use crate::db::{Release, Sql};
use crate::error::Result;

/// Any further signatures count as unverified.
const MAX_CHECKED: usize = 32;
const MAX_BUNDLE_SIZE: u64 = 64 * 1024;

#[derive(Default)]
pub(crate) struct Signatures {
    pub signers: Vec<Signer>,
    /// How many are by an unknown key, are invalid, or were made for another name or version.
    pub unverified: usize,
}

pub(crate) struct Signer {
    pub key: SigningKey,
    /// Whether it signed the name and the version too. cosign signs only the digest.
    pub is_named: bool,
}

impl Catalogue {
    pub(super) async fn signatures(
        &self,
        release: &Release,
        referrers: &[Descriptor],
    ) -> Result<Signatures> {
        let is_signature = |it: &&Descriptor| it.artifact_type.as_deref() == Some(BUNDLE);
        let all = Vec::from_iter(referrers.iter().filter(is_signature));
        let namespace = release.repository.namespace();
        let keys = self.db.read(async |sql| sql.signing_keys(&namespace).await).await?;
        let mut found = Signatures { signers: Vec::new(), unverified: all.len() };
        for referrer in all.into_iter().take(if keys.is_empty() { 0 } else { MAX_CHECKED }) {
            let Some(signer) = self.signer(release, referrer, &keys).await? else { continue };
            found.unverified -= 1;
            match found.signers.iter_mut().find(|known| known.key.name == signer.key.name) {
                Some(known) => known.is_named |= signer.is_named,
                None => found.signers.push(signer),
            }
        }
        Ok(found)
    }

    async fn signer(
        &self,
        Release { repository, tag, digest, .. }: &Release,
        referrer: &Descriptor,
        keys: &[SigningKey],
    ) -> Result<Option<Signer>> {
        let read =
            async |sql: &mut Sql<'_>| sql.parsed_manifest(repository, &referrer.digest).await;
        let manifest = self.db.read(read).await?;
        let Some(layer) = manifest.as_ref().and_then(signature::bundle_layer) else {
            return Ok(None);
        };
        let Some(blob) = self.blob(repository, layer, MAX_BUNDLE_SIZE).await? else {
            return Ok(None);
        };
        let text = blob.read_with(|text| std::io::read_to_string(text)).await?;
        let bundle = signature::Bundle(text.unwrap_or_default());
        let verify = |key: &SigningKey| {
            let claim = bundle.verify(&key.key, digest)?;
            let is_named = claim.covers(&Claim::of(repository, Some(tag)));
            (is_named || claim.repository.is_none()).then(|| Signer { key: key.clone(), is_named })
        };
        let claimed = bundle.claimed_key();
        Ok(keys.iter().find(|key| Some(&key.fingerprint) == claimed.as_ref()).and_then(verify))
    }
}
