//! The API types for namespaces, and for who may do what in them.

use std::collections::BTreeSet;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Group, Namespace, Username};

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
pub struct Membership {
    pub namespace: Namespace,
    pub user: Username,
    pub role: Role,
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

/// The role that a group has in a namespace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GroupRole {
    pub group: Group,
    pub role: Role,
    /// How many users are known to be in the group.
    pub members: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GroupRoleChange {
    pub group: Group,
    /// `null` takes the group's role away.
    pub role: Option<Role>,
}
