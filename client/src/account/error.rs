//! Errors from managing an account or a registry.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::Registry;
use mcpdepot_manifests::text::Diagnostic;

use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};
use crate::oci::OciError;

pub(crate) type Result<T, E = AccountError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AccountError {
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("you are not logged in")]
    NotLoggedIn(Registry),
    #[error("the backup did not complete")]
    BackupIncomplete(#[source] io::Error),
    #[error("a decision needs a version or a digest, because any other tag can move")]
    NotExact,
    #[error("this registry runs an older mcpdepot, whose search has no filters")]
    NoSearchFilters,
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for AccountError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Exists(_) => ErrorKind::Conflict.no_hint(),
            Self::BackupIncomplete(_) => ErrorKind::Unavailable.hint(
                "see the server's log for the cause, and run `admin scrub` to find damaged blobs",
            ),
            Self::NotLoggedIn(registry) => ErrorKind::Unauthorized
                .hint(format!("log in with `mcpdepot login {registry} --username NAME`")),
            Self::NotExact => {
                ErrorKind::InvalidInput.hint("`mcpdepot review` shows the reference to use")
            }
            Self::NoSearchFilters => ErrorKind::InvalidInput.hint("search without them"),
            Self::Diagnostic(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Oci(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
