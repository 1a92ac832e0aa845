//! The API types that describe a registry's content. Mirroring and search use them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Build, Time};
use crate::{Digest, Namespace, Repository, Tag};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// The search text. If it is empty, all connectors are listed by name.
    pub q: String,
    /// The maximum number of results, up to 100.
    pub limit: Option<usize>,
    pub offset: usize,
    /// Asks for the results that follow this connector. If it is no longer among the results of a
    /// search, `offset` is used.
    pub after: Option<Repository>,
    /// Like `after`, for the results that come before this connector.
    pub before: Option<Repository>,
    pub namespace: Option<Namespace>,
    pub kind: Option<Kind>,
    /// Whether to find only connectors that run confined on every platform.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
}

impl Search {
    pub fn has_filter(&self) -> bool {
        self.namespace.is_some() || self.kind.is_some() || self.confined
    }
}

/// Whether a connector runs on the user's machine, or is a service that it connects to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Local,
    Remote,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// The matching connectors, best match first.
    pub results: Vec<Listing>,
    pub more: bool,
    /// How many matches come before these.
    #[serde(default)]
    pub offset: usize,
    /// How many matches there are. A registry that has no filters leaves this out.
    pub total: Option<usize>,
    /// Whether the registry's search model has yet to read some connectors. Until then, those are
    /// found only by their words.
    #[serde(default)]
    pub embedding: bool,
}

/// A summary of a connector, taken from its newest version.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub repository: Repository,
    pub tag: Tag,
    pub digest: Digest,
    pub description: String,
    pub private: bool,
    pub yanked: bool,
    #[serde(default)]
    pub revoked: bool,
    pub has_icon: bool,
    /// How many tools it has, if that is known.
    pub tools: Option<u64>,
    pub pulls: u64,
    pub updated_at: Time,
    /// The tool that matched a search best, if one did.
    pub tool: Option<FoundTool>,
    /// That tool, and up to two more that matched nearly as well.
    #[serde(default)]
    pub matching_tools: Vec<FoundTool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundTool {
    pub name: String,
    pub description: String,
    /// Whether its description says that it is deprecated.
    #[serde(default)]
    pub deprecated: bool,
}

/// The tags and digests of everything in a repository.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    pub tags: BTreeMap<Tag, Digest>,
    /// Each yanked version, with the reason.
    pub yanked: BTreeMap<Tag, String>,
    /// Manifests that the registry keeps although they have no tag, such as a version whose tag was
    /// deleted.
    pub untagged: BTreeSet<Digest>,
    /// The digests of referrers, keyed by the digest of their subject.
    pub referrers: BTreeMap<Digest, BTreeSet<Digest>>,
    /// Whether the lists may be incomplete, because the repository is in a pull-through cache,
    /// which holds only what clients have requested.
    #[serde(default)]
    pub partial: bool,
    /// The manifests that have not been approved, each with its tags. The other lists leave them
    /// out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unapproved: BTreeMap<Digest, BTreeSet<Tag>>,
}

/// A tag of a connector, and who published it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub tag: Tag,
    pub digest: Digest,
    pub publisher: String,
    pub published_at: Time,
    /// The CI job that published it, if a trusted publisher did.
    #[serde(default)]
    pub build: Option<Build>,
}

/// One page of the change feed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Feed {
    /// The changes, oldest first.
    pub changes: Vec<FeedItem>,
    /// Pass this as `after` to get the changes that follow.
    pub cursor: String,
    pub more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FeedItem {
    pub at: Time,
    pub action: String,
    pub namespace: Namespace,
    /// Absent if the change may have made the whole namespace visible to the caller, for example by
    /// making it public.
    pub repository: Option<Repository>,
    pub tag: Option<Tag>,
    pub digest: Option<Digest>,
}

/// A special cursor. The response to it has no changes, only a cursor for the current end of the
/// feed.
pub const FEED_NOW: &str = "now";

/// The text of the `Warning` header on a yanked version.
pub fn yank_warning(tag: &Tag, reason: &str) -> String {
    format!("version {tag}{YANKED}{}{reason}", if reason.is_empty() { "" } else { ": " })
}

/// The reason, if `warning` is a [`yank_warning`].
pub fn yank_reason(warning: &str) -> Option<&str> {
    warning.split_once(YANKED).map(|(_, rest)| rest.strip_prefix(": ").unwrap_or(rest))
}

const YANKED: &str = " has been yanked";

/// The path under `/api/v1/` at which a version is yanked.
pub fn yank_path(repository: &Repository, tag: &Tag) -> String {
    format!("repositories/{repository}/versions/{tag}/yank")
}
