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
    #[error("there is no {MANIFEST} here or above, nor one of your own")]
    NoManifest,
    #[error("{MANIFEST} has no connector {name}")]
    Unknown { name: String, suggestion: Option<String> },
    #[error("the name {name} is taken by {other}")]
    NameTaken { name: String, other: String },
    #[error("no version of {reference} matches {requirement}; there are: {available}")]
    NoVersion { reference: String, requirement: String, available: String },
    #[error("{LOCK} does not match {MANIFEST}, for {}", .0.join(", "))]
    Stale(Vec<String>),
    #[error("{0} is a secret, which has no place in {MANIFEST}")]
    Secret(String),
    #[error("cannot tell which project `${{project}}` is")]
    NoProject,
    #[error("{0}")]
    Setup(String),
    #[error("the project asks for what you have not accepted, so nothing was changed")]
    ConsentNotGiven,
    #[error("nothing was changed ({})", .0.join("; "))]
    ChangesNotAccepted(Vec<String>),
    #[error("two of these are called {0}; add one of them with --name")]
    SameName(String),
    #[error("cannot add {reference}")]
    Add { reference: String, source: Box<Self> },
    #[error("cannot pull {reference}")]
    CannotPull { reference: String, source: Box<Self> },
    #[error("cannot get {name}")]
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
            Self::NoManifest => ErrorKind::NotFound.hint("`mcpdepot add REF` makes one"),
            Self::Unknown { suggestion, .. } => ErrorKind::NotFound
                .optional_hint(suggestion.as_ref().map(|suggestion| format!("did you mean {suggestion}?"))),
            Self::NameTaken { .. } => ErrorKind::Conflict.hint("--name gives it another"),
            Self::NoVersion { .. } => ErrorKind::NotFound.no_hint(),
            Self::Stale(_) => ErrorKind::Conflict
                .hint("run `mcpdepot sync` without --locked, and commit the lock"),
            Self::Secret(name) => ErrorKind::InvalidInput
                .hint(format!("each person stores their own: `mcpdepot secret set REF {name}`")),
            Self::NoProject => {
                ErrorKind::NotFound.hint("run `mcpdepot sync` in it, and start the host there")
            }
            Self::ConsentNotGiven | Self::ChangesNotAccepted(_) => {
                ErrorKind::Untrusted.hint("read what is above; --accept-changes accepts it")
            }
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
