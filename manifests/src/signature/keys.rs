//! ECDSA P-256 keys, in the PEM forms that cosign and OpenSSL read.

use p256::ecdsa::signature::{Signer, Verifier};
use p256::ecdsa::{DerSignature, Signature, SigningKey, VerifyingKey};
use p256::elliptic_curve::rand_core::{OsRng, RngCore};
use p256::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, LineEnding,
};
use pkcs8::PrivateKeyInfo;
use pkcs8::pkcs5::pbes2;
use serde::{Deserialize, Serialize};

use crate::Digest;

const ENCRYPTED_LABEL: &str = "ENCRYPTED PRIVATE KEY";
/// The number of PBKDF2-SHA256 iterations that OWASP recommends for passwords.
const KDF_ITERATIONS: u32 = 600_000;

/// Text that is not a key of the expected kind.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct KeyError(&'static str);

/// Undoes what a text editor may have done to a PEM file. Removes any text before `-----BEGIN`,
/// blank lines and whitespace around lines, and converts line endings to LF.
fn normalize_pem(text: &str) -> String {
    let lines = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
    lines
        .skip_while(|line| !line.starts_with("-----BEGIN"))
        .map(|line| format!("{line}\n"))
        .collect()
}

/// A private key, used for signing. It does not implement `Debug`, so that it cannot end up in a
/// message by accident.
pub struct PrivateKey(SigningKey);

impl PrivateKey {
    /// A new, random key.
    pub fn generate() -> Self {
        Self(SigningKey::random(&mut OsRng))
    }

    /// Parses a key in PKCS #8 format, or in OpenSSL's older SEC1 format.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let pem = normalize_pem(text);
        let key = SigningKey::from_pkcs8_pem(&pem).ok();
        let key = key.or_else(|| p256::SecretKey::from_sec1_pem(&pem).ok().map(Into::into));
        key.map(Self).ok_or(KeyError(match () {
            () if pem.contains("PUBLIC KEY") => "this is a public key; use the private key to sign",
            () if pem.contains("ENCRYPTED") => {
                "this key is encrypted in a form other than PKCS #8; if it is cosign's, sign with cosign"
            }
            () => "this is not a P-256 private key in PEM form",
        }))
    }

    /// Whether `text` is a key for [`Self::from_encrypted_pem`].
    pub fn needs_passphrase(text: &str) -> bool {
        text.contains(&format!("BEGIN {ENCRYPTED_LABEL}"))
    }

    /// Parses a key in PKCS #8 format that has a passphrase.
    pub fn from_encrypted_pem(text: &str, passphrase: &str) -> Result<Self, KeyError> {
        SigningKey::from_pkcs8_encrypted_pem(&normalize_pem(text), passphrase).map(Self).map_err(
            |_| KeyError("the passphrase is wrong, or this is not a P-256 key encrypted with AES"),
        )
    }

    /// Encodes the key as PKCS #8, encrypted with AES-256 in the way that OpenSSL does by default.
    pub fn to_encrypted_pem(&self, passphrase: &str) -> String {
        let (mut salt, mut iv) = ([0; 16], [0; 16]);
        OsRng.fill_bytes(&mut salt);
        OsRng.fill_bytes(&mut iv);
        let encrypt = || -> pkcs8::Result<String> {
            let scheme = pbes2::Parameters::pbkdf2_sha256_aes256cbc(KDF_ITERATIONS, &salt, &iv)?;
            let plain = self.0.to_pkcs8_der()?;
            let sealed = PrivateKeyInfo::try_from(plain.as_bytes())?
                .encrypt_with_params(scheme, passphrase)?;
            Ok(sealed.to_pem(ENCRYPTED_LABEL, LineEnding::LF)?.to_string())
        };
        encrypt().expect("a key can be encoded")
    }

    /// Encodes the key as PKCS #8, with no passphrase.
    pub fn to_pem(&self) -> String {
        self.0.to_pkcs8_pem(LineEnding::LF).expect("a key can be encoded").to_string()
    }

    /// The corresponding public key.
    pub fn public(&self) -> PublicKey {
        PublicKey(*self.0.verifying_key())
    }

    /// Signs `message`. Signing is deterministic (RFC 6979), so the same message always gets the
    /// same signature.
    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        Signer::<DerSignature>::sign(&self.0, message).as_bytes().to_vec()
    }
}

/// A public key, used for verifying signatures.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// Parses a PEM public key, in the same format as `cosign.pub`.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        VerifyingKey::from_public_key_pem(&normalize_pem(text)).map(Self).map_err(|_| {
            match text.contains("PRIVATE KEY") {
                true => KeyError("this is a private key; use its public key to verify"),
                false => KeyError("this is not a P-256 public key in PEM form"),
            }
        })
    }

    /// Encodes the key as PEM, in the same format as `cosign.pub`.
    pub fn to_pem(&self) -> String {
        self.0.to_public_key_pem(LineEnding::LF).expect("a key can be encoded")
    }

    /// The SHA-256 digest of the key's DER encoding.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self.0.to_public_key_der().expect("a key can be encoded").as_bytes())
    }

    pub(crate) fn verify_signature(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_der(signature)
            .is_ok_and(|signature| self.0.verify(message, &signature).is_ok())
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        Self::from_pem(&text)
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_pem()
    }
}
