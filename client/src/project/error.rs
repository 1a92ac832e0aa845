//! Errors from reading, resolving and syncing a project.

use std::io;

use mcpdepot_manifests::text::Diagnostic;

use super::{LOCK, MANIFEST};
use crate::cache::CacheError;
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};
use crate::pull::PullError;
use crate::run::RunError;
use crate::trust::TrustError;

pub(crate) type Result<T, E = ProjectError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProjectError {
    #[error("there is no {MANIFEST} in this folder or above it, and you have no personal one")]
    NoManifest,
    #[error("{MANIFEST} has no connector called `{name}`")]
    Unknown { name: String, suggestion: Option<String> },
    #[error("the name {name} is already taken by {other}")]
    NameTaken { name: String, other: String },
    #[error("no version of {reference} matches {requirement}; available versions: {available}")]
    NoVersion { reference: String, requirement: String, available: String },
    #[error("{LOCK} does not match {MANIFEST} for {}", .0.join(", "))]
    Stale(Vec<String>),
    #[error("{0} is a secret, so its value must not be in {MANIFEST}")]
    Secret(String),
    #[error("cannot tell which project `${{project}}` refers to")]
    NoProject,
    #[error("{0}")]
    Setup(String),
    #[error("the registry has no runtime {0}")]
    NoRuntime(String),
    #[error("the project asks for settings that you have not accepted, so nothing was changed")]
    ConsentNotGiven,
    #[error("the changes were not accepted, so nothing was changed ({})", .0.join("; "))]
    ChangesNotAccepted(Vec<String>),
    #[error("two of these connectors are called {0}; add one of them separately, with --name")]
    SameName(String),
    #[error("cannot add {reference}")]
    Add { reference: String, source: Box<Self> },
    #[error("cannot pull {reference}")]
    CannotPull { reference: String, source: Box<Self> },
    #[error("cannot get the connector `{name}`")]
    ForConnector { name: String, source: Box<Self> },
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for ProjectError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NoManifest => ErrorKind::NotFound.hint("run `mcpdepot add REF` to create one"),
            Self::Unknown { suggestion, .. } => ErrorKind::NotFound.optional_hint(
                suggestion.as_ref().map(|suggestion| format!("did you mean {suggestion}?")),
            ),
            Self::NameTaken { .. } => ErrorKind::Conflict.hint("choose another name with --name"),
            Self::NoVersion { reference, .. } => ErrorKind::NotFound
                .hint(format!("to use one of those, run `mcpdepot add {reference}:VERSION`")),
            Self::Stale(_) => ErrorKind::Conflict
                .hint("run `mcpdepot sync` without --locked, and commit the lockfile"),
            Self::Secret(name) => ErrorKind::InvalidInput.hint(format!(
                "have each person store their own value with `mcpdepot secret set REF {name}`"
            )),
            Self::NoProject => ErrorKind::NotFound.hint(
                "run `mcpdepot sync` in the project's folder, and start the editor from there",
            ),
            Self::ConsentNotGiven | Self::ChangesNotAccepted(_) => ErrorKind::Untrusted
                .hint("review the output above, and pass --accept-changes to accept it"),
            Self::NoRuntime(spec) => ErrorKind::NotFound
                .hint(format!("have its administrator run `mcpdepot runtime publish {spec}`")),
            Self::Setup(_) | Self::SameName(_) => ErrorKind::InvalidInput.no_hint(),
            Self::Add { source, .. }
            | Self::CannotPull { source, .. }
            | Self::ForConnector { source, .. } => source.explain(),
            Self::Pull(error) => error.explain(),
            Self::Run(error) => error.explain(),
            Self::Cache(error) => error.explain(),
            Self::Trust(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
