//! The documents about what a registry holds: for mirrors, and for search.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use crate::{Digest, Namespace, Repository, Tag};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Search {
    /// Any text. With none, all connectors are listed by name.
    pub q: String,
    /// At most 100.
    pub limit: Option<usize>,
    pub offset: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    /// The best first.
    pub results: Vec<Listing>,
    pub more: bool,
}

/// A connector, as its newest version is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub repository: Repository,
    pub tag: Tag,
    pub digest: Digest,
    pub description: String,
    pub private: bool,
    pub yanked: bool,
    pub has_icon: bool,
    /// How many tools it has, if that is known.
    pub tools: Option<u64>,
    pub pulls: u64,
    pub updated_at: Time,
    /// The tool that matched a search best, if one did.
    pub tool: Option<FoundTool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FoundTool {
    pub name: String,
    pub description: String,
}

/// All that a repository holds, by name and digest.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Contents {
    pub tags: BTreeMap<Tag, Digest>,
    /// Each yanked version, with the reason.
    pub yanked: BTreeMap<Tag, String>,
    /// What is kept though it has no tag, as a version whose tag was deleted is.
    pub untagged: BTreeSet<Digest>,
    /// By their subject.
    pub referrers: BTreeMap<Digest, BTreeSet<Digest>>,
    /// Whether this is only as much as a pull-through cache has been asked for.
    #[serde(default)]
    pub partial: bool,
}

/// A tag of a connector, and who published it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    pub tag: Tag,
    pub digest: Digest,
    pub publisher: String,
    pub published_at: Time,
}

/// One page of the change feed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Feed {
    /// The oldest first.
    pub changes: Vec<FeedItem>,
    /// What to ask for the changes after.
    pub cursor: String,
    pub more: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FeedItem {
    pub at: Time,
    pub action: String,
    pub namespace: Namespace,
    /// Absent where the namespace as a whole may have come into view.
    pub repository: Option<Repository>,
    pub tag: Option<Tag>,
    pub digest: Option<Digest>,
}

/// The cursor that asks for no changes, and only for a cursor to go on from.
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
