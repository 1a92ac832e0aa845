//! The API types for the audit log, garbage collection, scrubbing and backups.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;
use crate::{Digest, Namespace, Tag};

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
    /// An action such as `version.revoke`, or `version` for all actions that start with that word.
    pub action: Option<String>,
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
