//! Signatures, and the user's rules about whose signatures a connector must have.

mod error;
mod keys;
mod rules;
mod signatures;

pub(crate) use self::error::TrustError;
pub(crate) use self::keys::{generate_keys, read_private_key, read_public_key};
pub(crate) use self::rules::{
    RuleViolation, TrustRule, TrustStore, TrustedKey, Unsigned, describe_claim,
    find_valid_signature,
};
pub(crate) use self::signatures::{claim_of, fetch_signatures};
