//! The user's trust rules: the keys, one of which must have signed anything in a namespace.

use std::collections::BTreeMap;

use mcpdepot_manifests::signature::{Claim, PublicKey, Signatures};
use mcpdepot_manifests::{Digest, Namespace};
use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::config::{ErrorKind, Explain, Explanation, Home, state_file};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TrustedKey {
    pub key: PublicKey,
    /// Whether a signature that names only a digest will do, as cosign's own do.
    pub allow_unnamed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub namespaces: BTreeMap<Namespace, Vec<TrustedKey>>,
}

/// Why some signatures do not vouch for a connector.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsigned {
    #[error("it has no signature")]
    None,
    #[error("none of its signatures is by {0}")]
    OtherKey(&'static str),
    #[error("its signature names only a digest, and not which connector that is")]
    Unnamed,
    #[error("it was signed as {signed}, and not as {asked}")]
    OtherName { signed: String, asked: String },
}

impl Explain for Unsigned {
    fn explain(&self) -> Explanation {
        ErrorKind::Untrusted.hint(match self {
            Self::None => {
                "its publisher has to sign it, unless a mirror on the way dropped the signature"
            }
            Self::OtherKey(_) => "`mcpdepot trust list` shows the keys that you trust",
            Self::Unnamed => "`mcpdepot trust add` takes such signatures with --allow-unnamed",
            Self::OtherName { .. } => "a mirror may be passing one connector off as another",
        })
    }
}

pub(crate) fn describe_claim(Claim { repository, version }: &Claim) -> String {
    repository.iter().chain(version).cloned().collect::<Vec<_>>().join(":")
}

/// The best signature by one of `keys` that `digest` is what was `asked` for.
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
    /// A file that cannot be read is an error, and never the same as no rules.
    pub(crate) fn rules(&self) -> Result<Rules> {
        Ok(state_file::read(&self.0.trust())?.unwrap_or_default())
    }

    pub(crate) fn keys(&self, namespace: &Namespace) -> Result<Vec<TrustedKey>> {
        Ok(self.rules()?.namespaces.remove(namespace).unwrap_or_default())
    }

    /// Changes the keys of one namespace. With none left, it has no rule.
    pub(crate) fn change<T>(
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
