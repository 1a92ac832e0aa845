//! A repository's status: which digests are revoked, and when each was published.
//!
//! The status travels as a manifest with the tag [`tag`], so any OCI registry can hold it. It does
//! not refer to the manifests that it describes, and therefore outlives them.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::oci::{self, Document, Manifest, ManifestError};
use crate::signature::{PrivateKey, PublicKey};
use crate::time::Time;
use crate::{Digest, Repository, Tag, artifact};

/// The `artifactType` of a status manifest.
pub const ARTIFACT_TYPE: &str = "application/vnd.mcpdepot.status.v1";
/// The annotation that holds the [`Status`] as JSON.
pub const ANNOTATION: &str = "vnd.mcpdepot.status";
/// The response header that holds [`Status::as_of`] in milliseconds since 1970. An mcpdepot
/// registry also sends it with a 304, so an unchanged status is renewed without being sent again.
pub const AS_OF_HEADER: &str = "mcpdepot-as-of";
/// The response header that is present if [`Status::mirrored`] is set, also in a 304.
pub const MIRRORED_HEADER: &str = "mcpdepot-mirrored";
/// The `Prefer` header of a client that cannot wait. A pull-through cache then answers with what it
/// knows, and adds `Retry-After` if it is still asking its upstream.
pub const NO_WAIT: &str = "wait=0";
const TAG: &str = "_mcpdepot-status";

/// The tag of a repository's status.
pub fn tag() -> Tag {
    TAG.parse().expect("the tag is a constant")
}

/// Whether `tag` is the tag of a repository's status.
pub fn is_tag(tag: impl AsRef<str>) -> bool {
    tag.as_ref() == TAG
}

/// What a repository's origin says about its connectors. The origin is the registry that they were
/// published to, as opposed to a mirror.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The time at which the origin had no revocations but these. Mirrors carry it unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Time>,
    /// Whether this is a copy of another registry's status.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mirrored: bool,
    /// The newest record for each digest that was ever revoked.
    pub revocations: BTreeMap<Digest, Revocation>,
    /// When each digest first got a tag at the origin.
    pub published: BTreeMap<Digest, Time>,
}

/// A record that revokes one digest in one repository, or that undoes such a record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revocation {
    /// A record replaces one with a lower number.
    pub number: u64,
    /// This is false in an undo.
    pub revoked: bool,
    /// Why the digest is revoked.
    #[serde(default)]
    pub reason: String,
    /// The manifests under the digest, if that is an index. They are revoked too.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub variants: BTreeSet<Digest>,
    /// The versions that the digest was published as.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub versions: BTreeSet<Tag>,
    /// The nearest good version. This is only advice, and it changes as versions are published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Tag>,
    /// The signature of an undo, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Revocation {
    /// Creates the record that follows the one numbered `previous`. With no `reason`, it is an
    /// undo.
    ///
    /// Its number is at least the time in seconds. A registry that was restored from a backup
    /// therefore does not reuse a number that clients have already seen.
    pub fn after(previous: Option<u64>, reason: Option<&str>) -> Self {
        let next = previous.map_or(0, |number| number.saturating_add(1));
        Self {
            number: next.max(Time::now().millis().unsigned_abs() / 1000),
            revoked: reason.is_some(),
            reason: reason.unwrap_or_default().to_owned(),
            variants: BTreeSet::new(),
            versions: BTreeSet::new(),
            replacement: None,
            signature: None,
        }
    }

    /// Whether this record replaces `known`. If the numbers are equal, a revocation wins.
    pub fn supersedes(&self, known: Option<&Self>) -> bool {
        known.is_none_or(|known| (self.number, self.revoked) > (known.number, known.revoked))
    }

    /// Signs this undo, so that clients also accept it from a mirror.
    pub fn sign(&mut self, key: &PrivateKey, repository: &Repository, digest: &Digest) {
        self.signature = Some(BASE64.encode(key.sign(&self.signed_text(repository, digest))));
    }

    /// Whether `key` has signed this record for exactly this repository and digest.
    pub fn is_signed_by(&self, key: &PublicKey, repository: &Repository, digest: &Digest) -> bool {
        let signature = self.signature.as_ref().and_then(|text| BASE64.decode(text).ok());
        signature.is_some_and(|bytes| {
            key.verify_signature(&self.signed_text(repository, digest), &bytes)
        })
    }

    fn signed_text(&self, repository: &Repository, digest: &Digest) -> Vec<u8> {
        format!("mcpdepot-undo-v1\n{repository}\n{digest}\n{}\n", self.number).into_bytes()
    }

    /// Says that `digest` is revoked, why, and which version to use instead.
    pub fn describe(&self, digest: &Digest) -> String {
        let name = match self.versions.first() {
            Some(version) => format!("version {version}"),
            None => digest.to_string(),
        };
        let advice = match &self.replacement {
            Some(tag) => format!("the nearest good version is {tag}"),
            None => "no good version is known".to_owned(),
        };
        format!("{name} has been revoked: {} ({advice})", self.reason)
    }
}

impl Status {
    /// Returns the record that revokes `manifest`, with the digest that the record is for. That is
    /// another digest if `manifest` is a variant of a revoked index.
    pub fn revocation_of(&self, manifest: &Digest) -> Option<(&Digest, &Revocation)> {
        self.revocations.iter().find(|(digest, record)| {
            record.revoked && (*digest == manifest || record.variants.contains(manifest))
        })
    }

    /// Takes the records of `other` that supersede ours, and returns their digests. An undo is
    /// taken only if `may_undo` allows it. This does not change any time.
    pub fn take_revocations(
        &mut self,
        other: &Self,
        may_undo: impl Fn(&Digest, &Revocation) -> bool,
    ) -> Vec<Digest> {
        let mut taken = Vec::new();
        for (digest, record) in &other.revocations {
            if record.supersedes(self.revocations.get(digest)) {
                if record.revoked || may_undo(digest, record) {
                    self.revocations.insert(digest.clone(), record.clone());
                    taken.push(digest.clone());
                }
            } else if let Some(known) = self.revocations.get_mut(digest)
                && known.number == record.number
            {
                known.replacement.clone_from(&record.replacement);
            }
        }
        taken
    }

    /// Merges in the status of a mirror's source. Returns the digests whose records changed.
    pub fn merge(&mut self, source: &Self) -> Vec<Digest> {
        (self.as_of, self.mirrored) = (self.as_of.max(source.as_of), true);
        self.published.extend(source.published.clone());
        self.take_revocations(source, |_, _| true)
    }

    /// The status as JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a status has only string keys")
    }

    /// The manifest that carries this status. Its only blob is OCI's empty `{}`.
    pub fn to_manifest(&self) -> Manifest {
        Manifest::from_document(&Document {
            schema_version: 2,
            media_type: Some(oci::MANIFEST.to_owned()),
            artifact_type: Some(ARTIFACT_TYPE.to_owned()),
            config: Some(artifact::empty_blob()),
            layers: Some(vec![artifact::empty_blob()]),
            annotations: [(ANNOTATION.to_owned(), self.to_json())].into(),
            ..Document::default()
        })
    }

    /// Reads the status that `manifest` carries.
    pub fn from_manifest(manifest: &Manifest) -> Result<Self, ManifestError> {
        let missing = || ManifestError::Malformed(format!("{TAG} has no annotation {ANNOTATION}"));
        Self::from_json(manifest.annotations().get(ANNOTATION).ok_or_else(missing)?)
    }

    /// Parses the result of [`Self::to_json`].
    pub fn from_json(text: &str) -> Result<Self, ManifestError> {
        serde_json::from_str(text)
            .map_err(|error| ManifestError::Malformed(format!("its status is not valid: {error}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(number: u64, revoked: bool) -> Status {
        let record = Revocation { number, ..Revocation::after(None, revoked.then_some("bad")) };
        Status { revocations: [(Digest::of(b"a"), record)].into(), ..Status::default() }
    }

    #[test]
    fn only_a_higher_number_from_a_trusted_source_undoes_a_revocation() {
        let cases = [(4, true, true), (5, true, true), (6, false, true), (6, true, false)];
        for (number, is_trusted, stays_revoked) in cases {
            let mut known = status(5, true);
            known.take_revocations(&status(number, false), |_, _| is_trusted);
            assert_eq!(known.revocation_of(&Digest::of(b"a")).is_some(), stays_revoked, "{number}");
        }
    }

    #[test]
    fn any_source_can_revoke_unless_its_record_is_older_than_the_undo() {
        for (number, is_revoked) in [(4, false), (5, true), (6, true)] {
            let mut known = status(5, false);
            known.take_revocations(&status(number, true), |_, _| false);
            assert_eq!(known.revocation_of(&Digest::of(b"a")).is_some(), is_revoked, "{number}");
        }
    }

    #[test]
    fn a_signed_undo_is_valid_for_no_other_repository_digest_or_number() {
        let (key, digest) = (PrivateKey::generate(), Digest::of(b"a"));
        let [ours, theirs] = ["acme/mcp/a", "evil/mcp/a"].map(|name| name.parse().unwrap());
        let mut undo = Revocation::after(None, None);
        undo.sign(&key, &ours, &digest);
        assert!(undo.is_signed_by(&key.public(), &ours, &digest));
        assert!(!undo.is_signed_by(&key.public(), &theirs, &digest));
        assert!(!undo.is_signed_by(&key.public(), &ours, &Digest::of(b"b")));
        undo.number += 1;
        assert!(!undo.is_signed_by(&key.public(), &ours, &digest));
    }
}
