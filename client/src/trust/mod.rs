//! What this machine requires of a connector: the user's rules about signatures, the company's
//! policy, and the revocations that it has heard of.

mod error;
mod keys;
mod policy;
mod revocations;
mod rules;
mod signatures;

pub(crate) use self::error::TrustError;
pub(crate) use self::keys::{PrivateKeyFile, generate_keys, listed_key, read_public_key};
pub(crate) use self::policy::{Policy, PolicyFile};
pub(crate) use self::revocations::{Attempt, Heard, Knowledge};
pub(crate) use self::rules::{
    RuleViolation, TrustRule, TrustStore, TrustedKey, Unsigned, describe_claim,
    find_valid_signature,
};
pub(crate) use self::signatures::fetch_signatures;
