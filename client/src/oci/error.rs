//! Errors from talking to a registry.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::api::Withheld;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Namespace, Repository};

use super::RegistryError;
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};

pub(crate) type Result<T, E = OciError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OciError {
    #[error(transparent)]
    Registry(Box<RegistryError>),
    #[error("this command needs the registry, but --offline is set")]
    Offline,
    #[error("Docker Hub has only names with two parts, so it cannot hold {0}")]
    DockerHubName(Repository),
    #[error("the namespace {0} is public, so nothing was uploaded")]
    NamespaceIsPublic(Namespace),
    #[error("{} is not a usable ed25519 key in OpenSSH's format: {cause}", .file.display())]
    Key { file: PathBuf, cause: String },
    #[error("cannot get this job's ID token from GitHub Actions: {0}")]
    NoIdToken(String),
    #[error("{refusal}")]
    JobRefused { refusal: Box<RegistryError>, namespace: Namespace },
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for OciError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Registry(error) => error.kind().optional_hint(error.hint()),
            Self::Offline => ErrorKind::Offline.no_hint(),
            Self::DockerHubName(name) => ErrorKind::InvalidInput.hint(format!(
                "write docker.io/{}/{}",
                name.namespace(),
                name.name()
            )),
            Self::NamespaceIsPublic(name) => ErrorKind::Conflict.hint(format!(
                "run `mcpdepot namespace set {name} --private` to make everything in it private"
            )),
            Self::Key { .. } => ErrorKind::InvalidInput.hint(
                "create a key with `ssh-keygen -t ed25519`, or run `login --key` without a file",
            ),
            Self::NoIdToken(_) => ErrorKind::Unavailable.no_hint(),
            Self::JobRefused { refusal, namespace } if refusal.is_forbidden() => {
                ErrorKind::Unauthorized.hint(format!(
                    "an owner can see which jobs may publish with `mcpdepot namespace publisher \
                     list {namespace}`"
                ))
            }
            Self::JobRefused { refusal, .. } if refusal.is_not_found() => ErrorKind::Unsupported
                .hint("this registry is too old for trusted publishing; set MCPDEPOT_TOKEN"),
            Self::JobRefused { .. } => ErrorKind::Unauthorized.no_hint(),
            Self::Verify(error) => error.explain(),
            Self::Manifest(error) => error.explain(),
            Self::TooLarge(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}

impl From<RegistryError> for OciError {
    fn from(error: RegistryError) -> Self {
        Self::Registry(Box::new(error))
    }
}

/// An error type that can wrap a failed request to a registry.
pub(crate) trait FromRegistry: Sized {
    fn registry_error(&self) -> Option<&RegistryError>;

    /// Whether a registry answered 404.
    fn is_not_found(&self) -> bool {
        self.registry_error().is_some_and(RegistryError::is_not_found)
    }

    /// Says why, if a registry refused content because it is revoked or has not been approved.
    fn withheld(&self) -> Option<Withheld> {
        self.registry_error()?.withheld()
    }
}

impl FromRegistry for OciError {
    fn registry_error(&self) -> Option<&RegistryError> {
        if let Self::Registry(error) = self { Some(error) } else { None }
    }
}

/// Turns a registry's 404 into `None`.
pub(crate) fn unless_absent<T, E: FromRegistry>(result: Result<T, E>) -> Result<Option<T>, E> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
