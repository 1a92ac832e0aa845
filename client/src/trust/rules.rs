//! The user's trust rules. A rule lists keys for a namespace, and every connector in that namespace
//! must be signed by one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::signature::{Claim, PublicKey, Signatures};
use mcpdepot_manifests::{Digest, Namespace};
use serde::{Deserialize, Serialize};

use super::error::{Result, TrustError};
use super::keys::read_public_key;
use crate::config::{ErrorKind, Explain, Explanation, Home, short, state_file};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrustedKey {
    pub key: PublicKey,
    /// Whether to accept a signature that names only a digest, as cosign's signatures do.
    pub allow_unnamed: bool,
    /// The path of the key's file, as written in a project's `[trust]` table.
    #[serde(skip)]
    pub path: Option<String>,
}

impl TrustedKey {
    pub(crate) fn new(key: PublicKey, allow_unnamed: bool) -> Self {
        Self { key, allow_unnamed, path: None }
    }
}

/// A rule that each connector in a namespace must be signed by one of these keys.
#[derive(Clone)]
pub(crate) struct TrustRule {
    pub keys: Vec<TrustedKey>,
    /// The file that defines the rule: the user's `trust.json`, or a project's `mcpdepot.toml`.
    pub file: PathBuf,
}

/// A connector lacks the signature that a trust rule requires.
#[derive(Debug, thiserror::Error)]
#[error("{connector} is not signed by {keys}, which {} requires", .file.display())]
pub(crate) struct RuleViolation {
    connector: String,
    keys: String,
    file: PathBuf,
    #[source]
    pub cause: Unsigned,
}

impl TrustRule {
    /// Checks that one of the keys has signed `digest` as the connector that was `asked` for. A
    /// rule with no keys allows everything.
    pub(crate) fn check(
        &self,
        signatures: &Signatures,
        digest: &Digest,
        asked: &Claim,
    ) -> Result<(), Box<RuleViolation>> {
        let cause = match find_valid_signature(&self.keys, signatures, digest, asked) {
            Err(cause) if !self.keys.is_empty() => cause,
            _ => return Ok(()),
        };
        let name = |TrustedKey { key, path, .. }: &TrustedKey| {
            path.clone().unwrap_or_else(|| format!("the key {}", short(&key.fingerprint())))
        };
        let keys = self.keys.iter().map(name).collect::<Vec<_>>().join(" or ");
        Err(Box::new(RuleViolation {
            connector: describe_claim(asked),
            keys,
            file: self.file.clone(),
            cause,
        }))
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub namespaces: BTreeMap<Namespace, Vec<TrustedKey>>,
}

/// The reason why none of a connector's signatures is acceptable.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsigned {
    #[error("it has no signature")]
    None,
    #[error("none of its signatures is by {0}")]
    OtherKey(&'static str),
    #[error("its signature names only a digest, and not a connector")]
    Unnamed,
    #[error("it was signed as {signed}, and not as {asked}")]
    OtherName { signed: String, asked: String },
}

impl Explain for Unsigned {
    fn explain(&self) -> Explanation {
        ErrorKind::Untrusted.hint(match self {
            Self::None => {
                "ask the publisher to sign it; if it is signed, try again without --offline, and \
                 check whether a mirror dropped the signature"
            }
            Self::OtherKey(_) => "ask the publisher to sign it with the required key",
            Self::Unnamed => {
                "to accept such signatures, pass --allow-unnamed to `mcpdepot trust add`"
            }
            Self::OtherName { .. } => {
                "check whether a mirror is serving one connector under the name of another"
            }
        })
    }
}

pub(crate) fn describe_claim(Claim { repository, version }: &Claim) -> String {
    repository.iter().chain(version).cloned().collect::<Vec<_>>().join(":")
}

/// Finds a valid signature of `digest` by one of `keys`, and returns its key and its claim. A
/// signature whose claim covers `asked` is preferred. Failing that, a signature that names only a
/// digest is accepted if its key has `allow_unnamed`.
pub(crate) fn find_valid_signature<'k>(
    keys: &'k [TrustedKey],
    signatures: &Signatures,
    digest: &Digest,
    asked: &Claim,
) -> Result<(&'k PublicKey, Claim), Unsigned> {
    let by = |trusted: &'k TrustedKey| {
        signatures
            .values()
            .filter_map(move |bundle| Some((trusted, bundle.verify(&trusted.key, digest)?)))
    };
    let valid: Vec<(&TrustedKey, Claim)> = keys.iter().flat_map(by).collect();
    let named = valid.iter().find(|(_, claim)| claim.covers(asked));
    let unnamed =
        valid.iter().find(|(trusted, claim)| claim.repository.is_none() && trusted.allow_unnamed);
    if let Some((trusted, claim)) = named.or(unnamed) {
        return Ok((&trusted.key, claim.clone()));
    }
    Err(match valid.iter().find(|(_, claim)| claim.repository.is_some()) {
        Some((_, other)) => {
            Unsigned::OtherName { signed: describe_claim(other), asked: describe_claim(asked) }
        }
        None if !valid.is_empty() => Unsigned::Unnamed,
        None if signatures.is_empty() => Unsigned::None,
        None => Unsigned::OtherKey(if keys.len() == 1 { "that key" } else { "one of those keys" }),
    })
}

/// The file in which the user's trust rules are kept.
pub(crate) struct TrustStore<'a>(pub &'a Home);

impl TrustStore<'_> {
    /// Reads all the rules. A file that cannot be read is an error, and is never treated as having
    /// no rules.
    pub(crate) fn rules(&self) -> Result<Rules> {
        Ok(state_file::read(&self.0.trust())?.unwrap_or_default())
    }

    pub(crate) fn keys(&self, namespace: &Namespace) -> Result<Vec<TrustedKey>> {
        Ok(self.rules()?.namespaces.remove(namespace).unwrap_or_default())
    }

    /// The user's rule for `namespace`, which has no keys if the user has made none.
    pub(crate) fn rule(&self, namespace: &Namespace) -> Result<TrustRule> {
        Ok(TrustRule { keys: self.keys(namespace)?, file: self.0.trust() })
    }

    /// Trusts a key for `namespace`. If it is trusted already, its options are replaced.
    pub(crate) fn add(&self, namespace: &Namespace, new: TrustedKey) -> Result<()> {
        self.change(namespace, |keys| {
            keys.retain(|trusted| trusted.key != new.key);
            keys.push(new);
        })
    }

    /// Stops trusting one key for `namespace`, or all its keys if `key` is `None`. `key` is the
    /// path of a public key, or a short fingerprint. Returns how many keys were removed and how
    /// many are left.
    pub(crate) fn remove(
        &self,
        namespace: &Namespace,
        key: Option<&Path>,
    ) -> Result<(usize, usize)> {
        let fingerprint = match key {
            Some(file) if file.exists() => {
                Some(short(&read_public_key(file)?.fingerprint()).to_owned())
            }
            typed => typed.map(|typed| typed.display().to_string()),
        };
        let is_named = |trusted: &mut TrustedKey| {
            fingerprint.as_ref().is_none_or(|named| short(&trusted.key.fingerprint()) == named)
        };
        match self.change(namespace, |keys| (keys.extract_if(.., is_named).count(), keys.len()))? {
            (0, _) => Err(TrustError::NoSuchKey(namespace.clone())),
            counts => Ok(counts),
        }
    }

    /// Changes the keys of one namespace. If no key is left, the namespace's rule is removed.
    fn change<T>(
        &self,
        namespace: &Namespace,
        change: impl FnOnce(&mut Vec<TrustedKey>) -> T,
    ) -> Result<T> {
        Ok(state_file::update(&self.0.trust(), |rules: &mut Rules| {
            let outcome = change(rules.namespaces.entry(namespace.clone()).or_default());
            rules.namespaces.retain(|_, keys| !keys.is_empty());
            outcome
        })?)
    }
}
