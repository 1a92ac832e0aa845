//! Errors from reading and writing keys and trust rules, and from enforcing the policy.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::text::Diagnostic;

use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};

pub(crate) type Result<T, E = TrustError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TrustError {
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("no matching key is trusted for the namespace {0}")]
    NoSuchKey(Namespace),
    #[error("the policy cannot be read, so no connector may start")]
    UnreadablePolicy(#[source] Diagnostic),
    #[error("the policy in {} does not allow this: {why}", .file.display())]
    Forbidden { file: PathBuf, why: String },
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for TrustError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Exists(_) => ErrorKind::Conflict.no_hint(),
            Self::NoSuchKey(_) => {
                ErrorKind::NotFound.hint("`mcpdepot trust list` shows the keys that you trust")
            }
            Self::UnreadablePolicy(cause) => ErrorKind::Policy.hint(match cause.suggestion() {
                Some(fix) => format!("ask whoever manages this machine to correct the file: {fix}"),
                None => "ask whoever manages this machine to correct the file".to_owned(),
            }),
            Self::Forbidden { .. } => {
                ErrorKind::Policy.hint("`mcpdepot doctor` shows the policy in force")
            }
            Self::File(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
