//! Where a version comes from: who published it, who signed it, and which other versions there are.

use std::collections::BTreeMap;

use mcpdepot_manifests::api::Release;
use mcpdepot_manifests::signature::Claim;
use mcpdepot_manifests::signature::Signatures;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::version::Versions;
use mcpdepot_manifests::{Digest, Reference};
use serde::Serialize;

use super::Puller;
use super::error::Result;
use super::origin::PullSource;
use crate::cache::Cache;
use crate::oci::unless_absent;
use crate::trust::{TrustStore, fetch_signatures, find_valid_signature};

#[derive(Default)]
pub(crate) struct Provenance {
    /// The record of who published the version and when. Only an mcpdepot registry has one.
    pub release: Option<Release>,
    pub signers: Vec<Signer>,
    pub versions: Versions,
    /// Why the version is revoked, if it is.
    pub revoked: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Signer {
    /// The key's fingerprint.
    pub key: Digest,
    /// Whether the user or the project trusts this key and the signature is valid. If false, `key`
    /// is only what the signature claims.
    pub verified: bool,
}

impl Puller {
    /// Returns the provenance of `digest`, which `reference` resolved to. Offline, or if the
    /// registry fails, the result contains only the signers of the cached signatures.
    pub(crate) async fn provenance(
        &self,
        reference: &Reference,
        digest: &Digest,
    ) -> Result<Provenance> {
        let cached = Cache::open(&self.config).await?.signatures(digest);
        let (status, mut found) = (self.status(reference).await?.status, None);
        if !self.config.offline {
            match self
                .via_mirrors(reference, |origin| fetch_provenance(origin, digest, &status))
                .await
            {
                Ok(answer) => found = Some(answer),
                Err(error) => self.config.reporter.warn(&format!(
                    "cannot fetch the connector's publisher, signers and versions: {error}"
                )),
            }
        }
        let (provenance, signatures) = found.unwrap_or((Provenance::default(), cached));

        let namespace = reference.repository.namespace();
        let mut keys = TrustStore(&self.config.home).keys(&namespace)?;
        keys.extend(
            self.project_rules.get(&namespace).into_iter().flat_map(|rule| rule.keys.clone()),
        );
        let claim = Claim::of(&reference.repository, reference.tag.as_ref());
        let claimed = signatures.values().filter_map(|bundle| Some((bundle.claimed_key()?, false)));
        let verified = keys.chunks(1).filter_map(|key| {
            Some((
                find_valid_signature(key, &signatures, digest, &claim).ok()?.0.fingerprint(),
                true,
            ))
        });
        let signers: BTreeMap<Digest, bool> = claimed.chain(verified).collect();
        let signers = signers.into_iter().map(|(key, verified)| Signer { key, verified }).collect();
        let revoked = status.revocation_of(digest).map(|(_, record)| record.reason.clone());
        Ok(Provenance { signers, revoked, ..provenance })
    }
}

async fn fetch_provenance(
    origin: PullSource<'_>,
    digest: &Digest,
    status: &Status,
) -> Result<(Provenance, Signatures)> {
    let (remote, mut signatures) = (origin.remote().await?, Signatures::new());
    fetch_signatures(remote, digest, &mut signatures).await?;
    let mut releases: Vec<Release> = Vec::new();
    if remote.connection.is_ours() {
        let path = format!("repositories/{}/releases", remote.repository);
        releases = unless_absent(remote.connection.get(&path, &()).await)?.unwrap_or_default();
    }
    // The publisher is whoever pushed the content first. Others may have tagged it later.
    let release = releases
        .into_iter()
        .filter(|release| release.digest == *digest)
        .min_by_key(|release| (release.published_at, release.tag.version().is_none()));
    Ok((
        Provenance { release, versions: origin.versions(status).await?, ..Provenance::default() },
        signatures,
    ))
}
