//! The API types for users, their tokens and their SSH keys.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Build, Identity, Membership, Scope, Time};
use crate::{Group, Namespace, Registry, Username};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Whoami {
    pub user: Username,
    pub admin: bool,
    /// Absent when the server runs with `--no-auth`.
    pub token: Option<Token>,
    /// For a token from `/token`, the scopes that it was granted.
    pub scopes: Option<Vec<String>>,
    pub namespaces: Vec<Membership>,
    #[serde(default)]
    pub groups: BTreeSet<Group>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub user: Username,
    pub name: String,
    pub scope: Scope,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub revoked: bool,
    /// The fingerprint of the SSH key, if the token was issued by logging in with a key.
    pub key: Option<String>,
    #[serde(default)]
    pub kind: TokenKind,
    /// The id of the token that created this one, or of the trusted publisher that a job matched.
    #[serde(default)]
    pub parent: Option<String>,
    #[serde(default)]
    pub last_used_at: Option<Time>,
    /// Whether the token does not work because its user is disabled or suspended.
    #[serde(default)]
    pub suspended: bool,
    /// The CI job that the token was issued to, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Box<Build>>,
}

impl Token {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Time::now())
    }

    /// `active`, or why it does not work.
    pub fn state(&self) -> &'static str {
        match self {
            Self { revoked: true, .. } => "revoked",
            token if token.has_expired() => "expired",
            Self { suspended: true, .. } => "suspended",
            _ => "active",
        }
    }
}

/// How a token was issued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    /// By `token create`, along with a new account, or for a key.
    #[default]
    Token,
    /// For a client that logged in through the identity provider. It can only be exchanged for
    /// access tokens.
    Login,
    /// For a browser that signed in through the identity provider.
    Browser,
    /// In exchange for a CI job's ID token.
    Job,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRevocation {
    /// Whether to also revoke the tokens that it created, and those that they created.
    pub with_children: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokedToken {
    #[serde(flatten)]
    pub token: Token,
    /// The tokens that were made from it, directly or not, and that still worked until now. A
    /// registry that does not record this leaves it out.
    pub children: Option<Vec<Token>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    pub user: Option<Username>,
    pub scope: Scope,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub expires_in: Option<Duration>,
}

/// A new token and its secret. The secret is never shown again.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct IssuedToken {
    pub token: String,
    #[serde(flatten)]
    pub details: Token,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUser {
    pub name: Username,
    #[serde(default)]
    pub admin: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct User {
    pub name: Username,
    pub admin: bool,
    pub disabled: bool,
    pub created_at: Time,
    #[serde(default)]
    pub groups: BTreeSet<Group>,
    /// The person's identity at the identity provider, if the account is linked to one.
    #[serde(default)]
    pub identity: Option<Identity>,
    /// For a robot, the namespace that it belongs to.
    #[serde(default)]
    pub robot_of: Option<Namespace>,
}

impl User {
    /// Whether the identity provider has refused the person, or has not confirmed them in time.
    pub fn is_suspended(&self) -> bool {
        let until = self.identity.as_ref().and_then(|identity| identity.confirmed_until);
        until.is_some_and(|until| until <= Time::now())
    }

    /// Whether the provider has refused the person, as opposed to not answering.
    pub fn is_refused(&self) -> bool {
        let until = self.identity.as_ref().and_then(|identity| identity.confirmed_until);
        until == Some(Time::from_millis(0))
    }

    pub fn is_active(&self) -> bool {
        !self.disabled && !self.is_suspended()
    }
}

/// A user after a change, and what disabling them has affected.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangedUser {
    #[serde(flatten)]
    pub user: User,
    /// The user's namespaces that have no other active owner.
    #[serde(default)]
    pub orphaned_namespaces: Vec<Namespace>,
    #[serde(default)]
    pub stopped_tokens: Vec<Token>,
    /// The tokens that the user made for other accounts, such as robots. They keep working.
    #[serde(default)]
    pub tokens_for_others: Vec<Token>,
}

/// The message with which a registry refuses a disabled account. Logging in again would not help.
pub const ACCOUNT_DISABLED: &str = "the account has been disabled";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    pub disabled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Nonce {
    pub nonce: String,
}

/// The data that a client signs with its SSH key to log in.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Challenge {
    pub registry: Registry,
    pub scope: Scope,
    pub nonce: String,
}

impl Challenge {
    /// The namespace of the SSH signature. It prevents the signature from being valid for any other
    /// purpose.
    pub const PURPOSE: &str = "mcpdepot-login-v1";
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyLogin {
    /// A [`Challenge`] as JSON: the exact text that was signed.
    pub challenge: String,
    /// An armoured SSH signature, which carries the public key.
    pub signature: String,
    /// The user that the key claims to belong to. This is shown to the administrator who approves
    /// the key.
    #[serde(default)]
    pub user: Option<Username>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Key {
    pub fingerprint: String,
    pub user: Option<Username>,
    pub approved: bool,
    pub address: String,
    pub created_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyChoice {
    pub fingerprint: String,
    #[serde(default)]
    pub user: Option<Username>,
}
