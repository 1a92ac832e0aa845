//! The request and response types of the registry's own API, `/api/v1/`. The registry and the
//! client share these definitions.
#![allow(missing_docs, reason = "docs/reference/api.md describes the fields")]

mod content;
mod identity;
mod vetting;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

pub use self::content::*;
pub use self::identity::*;
pub use self::vetting::*;
pub use crate::time::Time;
use crate::{Digest, Group, Namespace, Registry, Repository, Tag, Username};

/// A header that an mcpdepot registry sends on every response, so that a client can tell it from
/// other OCI registries.
pub const HEADER: &str = "mcpdepot-api-version";

/// Something that may be done in a namespace.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pull,
    /// Publishing and yanking.
    Push,
    Delete,
    /// Changing the namespace's settings and members, and approving and revoking versions.
    Manage,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Pull, Self::Push, Self::Delete, Self::Manage];

    /// The lowest role that is allowed to perform this action.
    pub fn role(self) -> Role {
        match self {
            Self::Pull => Role::Reader,
            Self::Push => Role::Publisher,
            Self::Delete | Self::Manage => Role::Owner,
        }
    }
}

/// A user's role in a namespace. A publisher can do everything that a reader can, and an owner
/// everything that a publisher can.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Reader,
    Publisher,
    Owner,
}

/// Implements `FromStr` and `Display` for a fieldless enum, using its serde names.
macro_rules! impl_text_via_serde {
    ($($type:ty),*) => {$(
        impl FromStr for $type {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                Self::deserialize(text.into_deserializer())
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
impl_text_via_serde!(Action, Role, EventKind, Kind, TokenKind);

/// The namespaces and actions that a token is restricted to. An empty set means no restriction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub namespaces: BTreeSet<Namespace>,
    pub actions: BTreeSet<Action>,
}

impl Scope {
    /// Whether the scope allows `action` in `namespace`. A scope that allows any action also allows
    /// pulling.
    pub fn allows(&self, action: Action, namespace: &Namespace) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(namespace))
            && (self.actions.is_empty() || action == Action::Pull || self.actions.contains(&action))
    }

    pub fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn list(items: &BTreeSet<impl ToString>, all: &str) -> String {
            let names: Vec<String> = items.iter().map(ToString::to_string).collect();
            if names.is_empty() { all.to_owned() } else { names.join(",") }
        }
        let (actions, namespaces) = (&self.actions, &self.namespaces);
        write!(f, "{} in {}", list(actions, "any action"), list(namespaces, "any namespace"))
    }
}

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
pub struct Membership {
    pub namespace: Namespace,
    pub user: Username,
    pub role: Role,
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
pub struct NamespaceDetails {
    pub name: Namespace,
    pub private: bool,
    /// Whether a new version waits until an owner or an administrator approves it.
    #[serde(default)]
    pub require_approval: bool,
    /// Absent for a caller who is not a member.
    pub storage: Option<Storage>,
    pub members: Vec<Membership>,
    #[serde(default)]
    pub groups: Vec<GroupRole>,
    /// Whether only a trusted publisher's job can publish a version.
    #[serde(default)]
    pub require_trusted_publishing: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Storage {
    pub used_bytes: u64,
    pub quota_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamespaceChange {
    pub private: Option<bool>,
    pub quota: Option<Quota>,
    // The remaining fields are left out when unset, because an older registry refuses them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_approval: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub require_trusted_publishing: Option<bool>,
    /// Makes this registry the origin of the repositories that were mirrored into the namespace.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub make_origin: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NamespaceDeletion {
    /// Whether to delete a namespace that still has content.
    pub force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quota {
    /// Use the default quota from the server's settings.
    Default,
    Unlimited,
    Bytes(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberChange {
    pub role: Role,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Yank {
    pub reason: String,
}

/// The result of yanking a version or undoing a yank, including the version that `latest` now
/// points to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Yanked {
    pub digest: Digest,
    pub yanked: bool,
    pub latest: Option<Tag>,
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

/// One row of the audit log.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub sequence: i64,
    pub at: Time,
    pub actor: String,
    /// The id of the token that the actor used.
    #[serde(default)]
    pub token: Option<String>,
    /// The IP address that the request came from.
    #[serde(default)]
    pub address: Option<String>,
    pub action: String,
    /// The repository, namespace, user, token or key that was changed.
    pub subject: String,
    pub tag: Option<Tag>,
    pub digest: Option<Digest>,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChangeFilter {
    pub before: Option<i64>,
    pub limit: Option<u32>,
    pub actor: Option<String>,
    pub namespace: Option<Namespace>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Collect {
    pub dry_run: bool,
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub grace: Option<Duration>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Collected {
    pub dry_run: bool,
    pub uploads: u64,
    pub manifests: u64,
    pub blobs: u64,
    pub bytes: u64,
    /// Whether some files were left for the next collection, because a backup is reading them.
    pub held_by_backup: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Scrubbed {
    pub blobs: u64,
    pub manifests: u64,
    pub bytes: u64,
    pub damaged: Vec<Damage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Damage {
    pub digest: Digest,
    /// `repository:tag`, or `repository@digest` for a manifest with no tag.
    pub affected: Vec<String>,
}

/// The name of the file in a backup that lists the blobs left out because they were damaged, one
/// digest per line.
pub const BACKUP_MISSING: &str = "missing";

macro_rules! impl_string_schema {
    ($($type:ident),*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    )*};
}
impl_string_schema!(Digest, Group, Namespace, Registry, Repository, Tag, Username);
