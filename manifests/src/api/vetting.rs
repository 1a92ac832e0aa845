//! The API types for vetting connectors: yanks, revocations, approvals, advisories, pulls and
//! webhooks.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use crate::advisory::Advisory;
use crate::packages::{Ecosystem, Package};
use crate::{Digest, Namespace, Repository, Tag};

/// The error code for content that is not served because it is revoked.
pub const REVOKED: &str = "REVOKED";
/// The error code for content that is not served because it has not been approved.
pub const NOT_APPROVED: &str = "NOT_APPROVED";
/// The error code for a connector that is refused because it contains known malware.
pub const MALWARE: &str = "MALWARE";
/// The error code for a change to a namespace that has been deleted.
pub const NAMESPACE_DELETED: &str = "NAMESPACE_DELETED";
/// The response header on a manifest that only some callers may read. Its value is [`REVOKED`] or
/// [`NOT_APPROVED`].
pub const WITHHELD_HEADER: &str = "mcpdepot-withheld";

/// Why a registry does not serve something to everyone.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Withheld {
    /// If this is false, the content has not been approved.
    pub is_revoked: bool,
    pub message: String,
}

impl Withheld {
    /// Returns `None` unless `code` is [`REVOKED`] or [`NOT_APPROVED`].
    pub fn from_code(code: &str, message: &str) -> Option<Self> {
        let withheld = Self { is_revoked: code == REVOKED, message: message.to_owned() };
        (withheld.code() == code).then_some(withheld)
    }

    pub fn code(&self) -> &'static str {
        if self.is_revoked { REVOKED } else { NOT_APPROVED }
    }
}

/// The times up to which a registry knows the revocations of its repositories.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Freshness {
    /// The time for every repository in `namespaces` that is not in `mirrored`.
    pub now: Time,
    /// The namespaces that the caller may read.
    pub namespaces: BTreeSet<Namespace>,
    /// The repositories that come from another registry, each with the time that its origin gave.
    pub mirrored: BTreeMap<Repository, Option<Time>>,
}

impl Freshness {
    /// Returns `None` if the time is unknown, or if the caller may not read the repository.
    pub fn of(&self, repository: &Repository) -> Option<Time> {
        let own = self.namespaces.contains(&repository.namespace()).then_some(self.now);
        self.mirrored.get(repository).copied().unwrap_or(own)
    }
}

/// A mirror's report that these repositories had no new revocations at their origin until these
/// times.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Renewal {
    pub as_of: BTreeMap<Repository, Time>,
}

/// How many things a request has changed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    pub count: u64,
}

/// A version that waits for approval.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Waiting {
    pub repository: Repository,
    pub digest: Digest,
    /// The tags that point to it, or that will once it is approved.
    pub tags: BTreeSet<Tag>,
    pub publisher: String,
    pub pushed_at: Time,
    /// Whether this is an MCPB bundle that was attached to a version that others can already pull.
    pub is_bundle: bool,
    /// The version to compare it with, which others can pull.
    pub baseline: Option<Tag>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub approved: bool,
    #[serde(default)]
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub digest: Digest,
    pub approved: bool,
    /// The version that `latest` now points to.
    pub latest: Option<Tag>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AdvisoryBatch {
    pub advisories: Vec<Advisory>,
}

/// A request for the advisories about some packages.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdvisoryQuery {
    /// Each name with its ecosystem, such as `npm/zod` or `pypi/ruamel-yaml`.
    pub packages: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct KnownAdvisories {
    /// The advisories about any version of the packages that were asked for.
    pub advisories: Vec<Advisory>,
    /// The ecosystems for which there is any advisory at all.
    pub ecosystems: BTreeSet<Ecosystem>,
    /// When the newest of all the advisories was modified.
    pub newest: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DependentsQuery {
    /// A package's name with an optional version, such as `zod@4.1.12`.
    pub package: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dependents {
    pub results: Vec<Dependent>,
    /// Whether the list was cut short.
    pub more: bool,
    /// Whether some versions have not been examined yet, so that the list may lack them.
    pub incomplete: bool,
}

/// A version of a connector that contains a package.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dependent {
    pub repository: Repository,
    pub digest: Digest,
    pub tags: BTreeSet<Tag>,
    pub package: Package,
    pub revoked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pulls {
    pub digest: Digest,
    /// Pulls before this time are no longer on record.
    pub since: Time,
    /// The most recent first.
    pub pulls: Vec<Pull>,
    /// Whether the list was cut short.
    pub more: bool,
}

/// The requests for one manifest that came with one token from one address.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Pull {
    /// Absent for an anonymous caller.
    pub user: Option<String>,
    /// The token's id.
    pub token: Option<String>,
    pub address: String,
    pub first_at: Time,
    pub last_at: Time,
    pub count: u64,
}

/// Something that a webhook can report.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Publish,
    /// An approval or a rejection.
    Approval,
    /// A revocation or its undo.
    Revocation,
    Finding,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    pub url: String,
    /// An empty set means every kind.
    #[serde(default)]
    pub events: BTreeSet<EventKind>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Webhook {
    pub id: String,
    pub url: String,
    pub events: BTreeSet<EventKind>,
    /// The number of events that have not been delivered yet.
    pub undelivered: u64,
    /// Why the last attempt failed, if it did.
    pub last_error: Option<String>,
    /// The signing secret. It is present only in the answer that creates the webhook.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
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
