//! Making keys, signing what a registry holds, and finding the signatures that it has.

use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::TryStreamExt;
use mcpdepot_manifests::graph::Source;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::signature::{self, BUNDLE, Bundle, Claim, PrivateKey, PublicKey};
use mcpdepot_manifests::text::{Mistake, TextFile};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Reference, Repository, Selector, Tag, artifact};

use crate::Client;
use crate::cache::Signatures;
use crate::error::{Fault, Result};
use crate::publish::Packed;
use crate::remote::{Access, Remote};

/// Bounds on what a registry can make us fetch for one digest.
const MOST_SIGNATURES: usize = 256;
const LARGEST_BUNDLE: u64 = 256 * 1024;

pub(crate) fn read_private_key(path: &Path) -> Result<PrivateKey> {
    let mistake = |error| Mistake::new(path, error).suggest("`mcpdepot keygen` makes a pair");
    Ok(PrivateKey::from_pem(&TextFile::required(path)?.text).map_err(mistake)?)
}

pub(crate) fn read_public_key(path: &Path) -> Result<PublicKey> {
    Ok(PublicKey::from_pem(&TextFile::required(path)?.text)
        .map_err(|error| Mistake::new(path, error))?)
}

/// Writes `NAME.key` and `NAME.pub`, and never over a file that is there.
pub(crate) fn generate_keys(name: &Path) -> Result<([PathBuf; 2], PublicKey)> {
    use fs_err::os::unix::fs::OpenOptionsExt;
    let (key, paths) =
        (PrivateKey::generate(), ["key", "pub"].map(|end| name.with_added_extension(end)));
    if let Some(taken) = paths.iter().find(|path| path.symlink_metadata().is_ok()) {
        return Err(Fault::Exists(taken.clone()));
    }
    for (path, (text, mode)) in
        paths.iter().zip([(key.to_pem(), 0o600), (key.public().to_pem(), 0o644)])
    {
        let mut file =
            fs_err::File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
    }
    Ok((paths, key.public()))
}

/// What a signature has to say for `reference` to be what it names.
pub(crate) fn claim_of(repository: &Repository, tag: Option<&Tag>) -> Claim {
    Claim::new(repository, tag.filter(|tag| tag.version().is_some()))
}

impl Client {
    /// Signs what `reference` names: as that version, or else as each version that it is.
    pub(crate) async fn sign(
        &self,
        reference: &Reference,
        key: &PrivateKey,
    ) -> Result<(Digest, Vec<Claim>)> {
        let (remote, repository) =
            (self.open_repository(reference, Access::Push).await?, &reference.repository);
        let subject = remote.resolve(&reference.selector()).await?;
        let named = reference.tag.clone().filter(|tag| tag.version().is_some());
        let candidates =
            if let Some(tag) = &named { vec![tag.clone()] } else { remote.tags().await? };
        let mut claims = Vec::new();
        for tag in candidates.into_iter().filter(|tag| tag.version().is_some()) {
            if remote.digest_of(&Selector::Tag(tag.clone())).await?.as_ref()
                == Some(subject.digest())
            {
                claims.push(claim_of(repository, Some(&tag)));
            }
        }
        if claims.is_empty() {
            let wrong = |tag| Err(Fault::Flag(format!("the version {tag} is not that digest")));
            claims.push(named.map_or(Ok(claim_of(repository, None)), wrong)?);
        }
        for claim in &claims {
            self.attach_signature(&remote, &subject, key, claim).await?;
        }
        Ok((subject.digest().clone(), claims))
    }

    pub(crate) async fn attach_signature(
        &self,
        remote: &Remote,
        subject: &Manifest,
        key: &PrivateKey,
        claim: &Claim,
    ) -> Result<()> {
        let (bundle, mut packed) =
            (Bundle::sign(key, subject.digest(), claim), Packed::new(self.cache().await?));
        packed.add_bytes(BUNDLE, bundle.0.as_bytes())?;
        self.attach(remote, packed, &bundle.manifest(subject)).await
    }
}

/// Adds to `known` the signatures that a registry has for `subject`. Anyone may have made them.
pub(crate) async fn fetch_signatures(
    remote: &Remote,
    subject: &Digest,
    known: &mut Signatures,
) -> Result<()> {
    let mut listed = remote.referrers(subject).await?;
    // cosign lists its own with the wrong type, on a registry that has no referrers API.
    listed.retain(|referrer| {
        referrer
            .artifact_type
            .as_deref()
            .is_none_or(|kind| [BUNDLE, artifact::EMPTY].contains(&kind))
    });
    listed.retain(|referrer| !known.contains_key(&referrer.digest));
    for referrer in listed.into_iter().take(MOST_SIGNATURES.saturating_sub(known.len())) {
        let fetch = async {
            let manifest = remote.manifest(&referrer.digest).await?;
            let Some(layer) =
                signature::bundle_layer(&manifest).filter(|layer| layer.size <= LARGEST_BUNDLE)
            else {
                return Ok(None);
            };
            let chunks: Vec<_> =
                Verifier::new(layer).stream(remote.blob(layer, 0).await?).try_collect().await?;
            Ok(String::from_utf8(chunks.concat()).ok())
        };
        // One that is broken must not hide the others.
        match fetch.await {
            Err(Fault::Remote(error)) if !error.is_withheld() => return Err(Fault::Remote(error)),
            Ok(Some(text)) => drop(known.insert(referrer.digest, Bundle(text))),
            _ => {}
        }
    }
    Ok(())
}
