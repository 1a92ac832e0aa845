//! Signatures in the format that cosign 3 uses when it signs with a key. A signature is a Sigstore
//! bundle that holds a DSSE envelope around an in-toto statement, and is stored as a referrer.
//!
//! mcpdepot's signatures also name the repository and the version, in annotations on the
//! statement's subject.

mod keys;

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::keys::{KeyError, PrivateKey, PublicKey};
use crate::oci::{Descriptor, Manifest};
use crate::{Digest, Repository, Tag, artifact};

/// The `artifactType` of a signature's manifest, and the type of its one layer.
pub const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD: &str = "application/vnd.in-toto+json";
const PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const REPOSITORY: &str = "vnd.mcpdepot.repository";
const VERSION: &str = "vnd.mcpdepot.version";

/// The repository and version that a signer claims for a digest. Signatures made by cosign have
/// neither.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Claim {
    /// The repository, without the registry's address.
    pub repository: Option<String>,
    /// The version's tag.
    pub version: Option<String>,
}

impl Claim {
    /// Creates a claim for `version` of `repository`. Pass `None` for a manifest that is not
    /// identified by a version.
    pub fn new(repository: &Repository, version: Option<&Tag>) -> Self {
        Self { repository: Some(repository.to_string()), version: version.map(Tag::to_string) }
    }

    /// Returns the claim that a signature must make for this repository and tag. The tag is part of
    /// the claim only if it is a version.
    pub fn of(repository: &Repository, tag: Option<&Tag>) -> Self {
        Self::new(repository, tag.filter(|tag| tag.version().is_some()))
    }

    /// Whether this claim satisfies `asked`. The repositories must be equal. The versions must be
    /// equal too, unless `asked` has no version.
    pub fn covers(&self, asked: &Self) -> bool {
        self.repository == asked.repository
            && (asked.version.is_none() || self.version == asked.version)
    }
}

/// A bundle's exact text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bundle(pub String);

/// The signatures of one manifest, keyed by the digest of the referrer that holds each.
pub type Signatures = BTreeMap<Digest, Bundle>;

/// The bytes that DSSE signs. They include the payload's type, so that the signature is not valid
/// for a payload of another type.
fn pre_auth_encoding(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD} {} ", PAYLOAD.len(), payload.len()).as_bytes(), payload].concat()
}

impl Bundle {
    /// Signs `digest` with `claim`. The same key, digest and claim always give the same bundle.
    pub fn sign(key: &PrivateKey, digest: &Digest, claim: &Claim) -> Self {
        let names = [(REPOSITORY, &claim.repository), (VERSION, &claim.version)];
        let names: BTreeMap<_, _> =
            names.into_iter().filter_map(|(key, name)| Some((key, name.as_ref()?))).collect();
        let payload = json!({
            "_type": "https://in-toto.io/Statement/v1",
            "predicate": {},
            "predicateType": PREDICATE,
            "subject": [{ "annotations": names, "digest": { digest.algorithm().as_str(): digest.hex() } }],
        });
        let payload = payload.to_string().into_bytes();
        let hint = hex::decode(key.public().fingerprint().hex()).unwrap_or_default();
        let bundle = json!({
            "dsseEnvelope": {
                "payload": BASE64.encode(&payload),
                "payloadType": PAYLOAD,
                "signatures": [{ "sig": BASE64.encode(key.sign(&pre_auth_encoding(&payload))) }],
            },
            "mediaType": BUNDLE,
            "verificationMaterial": { "publicKey": { "hint": BASE64.encode(hint) } },
        });
        Self(bundle.to_string())
    }

    /// Returns the bundle's claim if it is a valid signature of `digest` by `key`.
    pub fn verify(&self, key: &PublicKey, digest: &Digest) -> Option<Claim> {
        let bundle: Value = serde_json::from_str(&self.0).ok()?;
        let (envelope, bytes) =
            (&bundle["dsseEnvelope"], |text: &Value| BASE64.decode(text.as_str()?).ok());
        let payload = bytes(&envelope["payload"])?;
        let signature = bytes(&envelope["signatures"][0]["sig"])?;
        key.verify_signature(&pre_auth_encoding(&payload), &signature).then_some(())?;

        // Check the predicate type, because the same key may have signed another kind of
        // attestation for this digest, such as the report of a failed scan.
        let statement = serde_json::from_slice::<Value>(&payload)
            .ok()
            .filter(|s| s["predicateType"] == PREDICATE)?;
        let matches_digest =
            |subject: &&Value| subject["digest"][digest.algorithm().as_str()] == digest.hex();
        let names = &statement["subject"].as_array()?.iter().find(matches_digest)?["annotations"];
        let [repository, version] =
            [REPOSITORY, VERSION].map(|key| names[key].as_str().map(str::to_owned));
        Some(Claim { repository, version })
    }

    /// The fingerprint of the key that the bundle names as its signer. This is not verified: anyone
    /// can write any fingerprint there.
    pub fn claimed_key(&self) -> Option<Digest> {
        let bundle: Value = serde_json::from_str(&self.0).ok()?;
        let hint =
            BASE64.decode(bundle["verificationMaterial"]["publicKey"]["hint"].as_str()?).ok()?;
        format!("sha256:{}", hex::encode(hint)).parse().ok()
    }

    /// Builds the referrer that attaches this bundle to `subject`. Its config is OCI's empty `{}`.
    pub fn manifest(&self, subject: &Manifest) -> Manifest {
        let annotations = [
            ("dev.sigstore.bundle.content", "dsse-envelope"),
            ("dev.sigstore.bundle.predicateType", PREDICATE),
        ];
        let layer = Descriptor::new(BUNDLE, Digest::of(self.0.as_bytes()), self.0.len() as u64);
        artifact::referrer(
            layer,
            subject,
            annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        )
    }
}

/// The layer with the bundle, if `referrer` is a signature.
pub fn bundle_layer(referrer: &Manifest) -> Option<&Descriptor> {
    referrer.layers().iter().find(|layer| layer.media_type == BUNDLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_verifies_only_with_its_original_key_digest_and_payload() {
        let (key, digest) = (PrivateKey::generate(), Digest::of(b"a"));
        let claim = Claim::new(&"acme/mcp/a".parse().unwrap(), Some(&"1.0.0".parse().unwrap()));
        let bundle = Bundle::sign(&key, &digest, &claim);
        assert_eq!(bundle.verify(&key.public(), &digest), Some(claim));
        assert_eq!(bundle.verify(&PrivateKey::generate().public(), &digest), None);
        assert_eq!(bundle.verify(&key.public(), &Digest::of(b"b")), None);

        let payload = |bundle: &Bundle| {
            serde_json::from_str::<Value>(&bundle.0).unwrap()["dsseEnvelope"]["payload"].to_string()
        };
        let other = Bundle::sign(&key, &digest, &Claim::default());
        let forged = Bundle(bundle.0.replace(&payload(&bundle), &payload(&other)));
        assert_eq!(forged.verify(&key.public(), &digest), None);
    }

    #[test]
    fn pem_keys_parse_despite_crlf_indentation_and_leading_text() {
        let key = PrivateKey::generate();
        let mangled =
            |pem: String| format!("our key\r\n\r\n  {}\r\n", pem.replace('\n', " \r\n  "));
        assert_eq!(PrivateKey::from_pem(&mangled(key.to_pem())).unwrap().public(), key.public());
        assert_eq!(PublicKey::from_pem(&mangled(key.public().to_pem())).unwrap(), key.public());
    }
}
