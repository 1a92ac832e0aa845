//! Finds the hint for a failed command, and defines the errors that the commands raise themselves.

use clap::CommandFactory;
use mcpdepot_manifests::text::Diagnostic;

use crate::account::AccountError;
use crate::audit::AuditError;
use crate::cache::CacheError;
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};
use crate::error::Error;
use crate::import::ImportError;
use crate::mirror::MirrorError;
use crate::oci::OciError;
use crate::project::ProjectError;
use crate::publish::PublishError;
use crate::pull::PullError;
use crate::run::{OAuthError, RunError};
use crate::sandbox::SandboxError;
use crate::trust::TrustError;
use crate::vault::VaultError;

/// Returns the explanation of the underlying error, ignoring any context that a command added.
/// `anyhow` erases the type, so each error type that a command can receive must be listed here.
pub(super) fn explain(error: &anyhow::Error) -> Option<Explanation> {
    fn explain_as<E: Explain>(error: &anyhow::Error) -> Option<Explanation> {
        error.downcast_ref::<E>().map(E::explain)
    }
    let types = [
        explain_as::<AccountError>,
        explain_as::<AuditError>,
        explain_as::<CacheError>,
        explain_as::<ConfigFileError>,
        explain_as::<Diagnostic>,
        explain_as::<Error>,
        explain_as::<Hinted>,
        explain_as::<ImportError>,
        explain_as::<MirrorError>,
        explain_as::<OAuthError>,
        explain_as::<OciError>,
        explain_as::<ProjectError>,
        explain_as::<PublishError>,
        explain_as::<PullError>,
        explain_as::<RunError>,
        explain_as::<SandboxError>,
        explain_as::<TrustError>,
        explain_as::<VaultError>,
    ];
    types.iter().find_map(|explain| explain(error))
}

/// Prints a usage error that clap cannot detect itself, and exits with code 2 as clap does.
pub(super) fn wrong_usage(message: impl std::fmt::Display) -> ! {
    super::Cli::command().error(clap::error::ErrorKind::InvalidValue, message).exit()
}

/// An error that a command raises itself, with a hint that says what to do next.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Hinted {
    message: String,
    hint: String,
}

impl Explain for Hinted {
    fn explain(&self) -> Explanation {
        ErrorKind::Other.hint(&self.hint)
    }
}

pub(super) fn hinted(message: impl ToString, hint: impl ToString) -> anyhow::Error {
    Hinted { message: message.to_string(), hint: hint.to_string() }.into()
}

/// The failure of a command that has already printed its error.
#[derive(Debug, thiserror::Error)]
#[error("the command failed")]
pub(super) struct Reported;
