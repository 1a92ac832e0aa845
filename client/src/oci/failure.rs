//! The ways in which a request to a registry can fail, and which of them are worth retrying.

use std::error::Error;
use std::time::Duration;
use std::{fmt, io};

use mcpdepot_manifests::Registry;
use mcpdepot_manifests::api::{ACCOUNT_DISABLED, MALWARE, NAMESPACE_DELETED, REVOKED, Withheld};
use oci_distribution::errors::{OciDistributionError, OciEnvelope, OciErrorCode};
use serde_json::{Value, json};

use super::hints;
use crate::config::{ErrorKind, REPLACE_REVOKED};

type Source = Box<dyn Error + Send + Sync>;

#[derive(Debug)]
pub(crate) struct RegistryError {
    pub(super) registry: Registry,
    pub(super) failure: Failure,
    /// Whether this may be another kind of registry than mcpdepot's.
    pub(super) is_foreign: bool,
}

#[derive(Debug)]
pub(super) enum Failure {
    /// The connection could not be made, or it broke.
    Network(Source),
    /// The registry sent or accepted nothing for this long.
    Timeout(Duration),
    /// The registry responded with an error status.
    Status { status: u16, code: String, message: String, retry_after: Option<Duration> },
    /// The response violates the protocol.
    Protocol(String),
    /// The request needs a feature that only an mcpdepot registry has.
    NotMcpdepot,
}

impl Failure {
    /// Builds a failure from an error response. The body need not be in the OCI specification's
    /// error format.
    pub(super) fn from_response(status: u16, body: &[u8], retry_after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let field = |name: &str| json["errors"][0][name].as_str().unwrap_or_default().to_owned();
        let mut message = field("message");
        // GitLab's message is only "manifest invalid", and its detail has the cause.
        match &json["errors"][0]["detail"] {
            Value::String(detail) if !message.contains(detail) => message += &format!(": {detail}"),
            Value::Object(detail) if !detail.is_empty() => {
                message += &format!(": {}", json!(detail))
            }
            _ => {}
        }
        message.truncate(message.floor_char_boundary(2000));
        Self::Status { status, code: field("code"), message, retry_after }
    }

    pub(super) fn withheld(why: Withheld) -> Self {
        Self::Status {
            status: 403,
            code: why.code().into(),
            message: why.message,
            retry_after: None,
        }
    }

    /// Turns a token service's refusal into a 401. Some answer 400 or 404 to a wrong password, and
    /// a 404 would otherwise mean that the connector does not exist.
    pub(super) fn into_unauthorized(mut self) -> Self {
        let is_final = !self.is_retryable();
        if let Self::Status { status: status @ 400..500, code, .. } = &mut self
            && is_final
            && code != "NAME_INVALID"
        {
            *status = 401;
        }
        self
    }

    pub(super) fn is_unauthorized(&self) -> bool {
        matches!(self, Self::Status { status: 401, .. })
    }

    /// Whether the failure may be temporary, so that the request is worth retrying.
    pub(super) fn is_retryable(&self) -> bool {
        match self {
            Self::Timeout(_) => true,
            Self::Status { status, .. } => matches!(status, 408 | 429 | 500 | 502 | 503 | 504),
            // A bad certificate or a redirect loop will be the same next time.
            Self::Network(source) => !causes(&**source).any(|cause| {
                cause.downcast_ref().is_some_and(reqwest::Error::is_redirect) || is_tls(cause)
            }),
            Self::Protocol(_) | Self::NotMcpdepot => false,
        }
    }

    /// Whether no connection was made at all.
    pub(super) fn is_unreachable(&self) -> bool {
        let Self::Network(source) = self else { return false };
        causes(&**source).any(|cause| cause.downcast_ref().is_some_and(reqwest::Error::is_connect))
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // `io::Error::source` skips the error that it wraps, so get that one with `get_ref`.
    std::iter::successors(Some(error), |&error| {
        match error.downcast_ref().map(io::Error::get_ref) {
            Some(Some(inner)) => Some(inner as &dyn Error),
            _ => error.source(),
        }
    })
}

fn is_tls(cause: &(dyn Error + 'static)) -> bool {
    cause
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::InvalidData)
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        match error.status() {
            Some(status) => Self::from_response(status.as_u16(), b"", None),
            None if error.is_builder() => {
                Self::Protocol(format!("cannot make the request: {error}"))
            }
            // Leave out the URL, because the URL of a redirect may contain a signature.
            None => Self::Network(error.without_url().into()),
        }
    }
}

impl From<OciDistributionError> for Failure {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Oci;
        match error {
            Oci::RequestError(error) => error.into(),
            Oci::ServerError { code, message, .. } => {
                Self::from_response(code, message.as_bytes(), None)
            }
            Oci::AuthenticationFailure(body) => Self::from_response(401, body.as_bytes(), None),
            Oci::UnauthorizedError { .. } => Self::from_response(401, b"", None),
            // oci-distribution keeps the body of a 4xx response, but not its status.
            Oci::RegistryError { envelope, .. } => {
                let body = serde_json::to_vec(&envelope).unwrap_or_default();
                Self::from_response(likely_status(&envelope), &body, None)
            }
            other => Self::Protocol(other.to_string()),
        }
    }
}

fn likely_status(envelope: &OciEnvelope) -> u16 {
    match envelope.errors.first().map(|error| &error.code) {
        Some(OciErrorCode::Toomanyrequests) => 429,
        Some(OciErrorCode::Denied) => 403,
        Some(OciErrorCode::BlobUnknown | OciErrorCode::NameUnknown) => 404,
        _ => 400,
    }
}

impl RegistryError {
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.failure, Failure::Status { status: 404, .. })
    }

    /// Whether the registry refused because of who is asking, and not because of the content.
    pub(crate) fn is_forbidden(&self) -> bool {
        matches!(&self.failure, Failure::Status { status: 403, code, .. } if ![REVOKED, MALWARE].contains(&&**code))
    }

    /// Whether the registry understood the request, and will never allow it.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.failure, Failure::Status { status: 400..500, .. })
            && !self.failure.is_retryable()
    }

    /// Whether this is one of the ways in which registries say that they do not have a route.
    pub(super) fn is_unsupported(&self) -> bool {
        matches!(self.failure, Failure::Status { status: 400 | 404 | 405 | 406 | 501, .. })
    }

    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.failure, Failure::Status { status: 409, .. })
    }

    pub(crate) fn is_namespace_deleted(&self) -> bool {
        matches!(&self.failure, Failure::Status { code, .. } if code == NAMESPACE_DELETED)
    }

    /// Whether the registry itself reported that the repository does not exist. A plain 404 does
    /// not prove that, because any proxy can send one.
    pub(crate) fn is_unknown_name(&self) -> bool {
        matches!(&self.failure, Failure::Status { status: 404, code, .. } if code == "NAME_UNKNOWN")
    }

    /// Whether the status is 401, 403 or 404. A registry may send any of these both for something
    /// that is hidden from the user and for something that does not exist.
    pub(crate) fn is_missing_or_forbidden(&self) -> bool {
        matches!(self.failure, Failure::Status { status: 401 | 403 | 404, .. })
    }

    /// Says why, if the registry refused content because it is revoked or has not been approved.
    pub(crate) fn withheld(&self) -> Option<Withheld> {
        let Failure::Status { status: 403, code, message, .. } = &self.failure else { return None };
        Withheld::from_code(code, message)
    }

    pub(super) fn kind(&self) -> ErrorKind {
        match &self.failure {
            _ if let Some(why) = self.withheld() => {
                if why.is_revoked {
                    ErrorKind::Revoked
                } else {
                    ErrorKind::Untrusted
                }
            }
            Failure::Status { status: 401 | 403, .. } => ErrorKind::Unauthorized,
            Failure::Status { status: 404, .. } => ErrorKind::NotFound,
            Failure::Status { status: 409, .. } => ErrorKind::Conflict,
            Failure::NotMcpdepot => ErrorKind::Unsupported,
            Failure::Network(_) => ErrorKind::Unavailable,
            failure if failure.is_retryable() => ErrorKind::Unavailable,
            _ => ErrorKind::Other,
        }
    }

    pub(super) fn hint(&self) -> Option<String> {
        let registry = &self.registry;
        Some(match &self.failure {
            _ if self.withheld().is_some_and(|why| why.is_revoked) => REPLACE_REVOKED.into(),
            Failure::Network(source) if causes(&**source).any(is_tls) => {
                hints::for_tls(&causes(&**source).last()?.to_string()).into()
            }
            Failure::Status { code, message, .. }
                if let Some(hint) = hints::for_refusal(code, message)
                    && self.is_foreign =>
            {
                hint.into()
            }
            failure if failure.is_unreachable() && registry.is_loopback() => {
                "start the registry with `mcpdepot serve`, choose another with --registry, \
                 or pass --offline to use the cache"
                    .into()
            }
            Failure::Network(_) => {
                "check the address and your network, or pass --offline to use the cache".into()
            }
            Failure::Timeout(_) => "try again, or raise `timeout` in settings.toml".into(),
            Failure::Status { code, message, .. } if code == "KEY_PENDING" => {
                let key = message.split(' ').find(|word| word.starts_with("SHA256:"))?;
                format!(
                    "ask an administrator to run `mcpdepot admin key approve {key}`, \
                     then log in again"
                )
            }
            Failure::Status { status: 401, message, .. } if message == ACCOUNT_DISABLED => {
                "logging in again will not help; ask an administrator of the registry".into()
            }
            Failure::Status { status: 401, .. } => {
                format!("log in with `mcpdepot login {registry}`")
            }
            Failure::Status { retry_after: Some(wait), .. } => {
                format!("try again in {}", humantime::format_duration(*wait))
            }
            _ => return None,
        })
    }
}

impl fmt::Display for RegistryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registry = &self.registry;
        match &self.failure {
            Failure::Network(source) => {
                let what = if self.failure.is_unreachable() {
                    "cannot reach"
                } else {
                    "lost the connection to"
                };
                let root = causes(&**source).last().map(ToString::to_string).unwrap_or_default();
                write!(f, "{what} {registry}: {root}")
            }
            Failure::Timeout(time) => {
                write!(
                    f,
                    "{registry} timed out: no answer for {}",
                    humantime::format_duration(*time)
                )
            }
            Failure::Status { message, .. } if self.withheld().is_some() && !message.is_empty() => {
                f.write_str(message)
            }
            Failure::Status { status, message, .. } => {
                let status = reqwest::StatusCode::from_u16(*status).map_err(|_| fmt::Error)?;
                let colon = if message.is_empty() { "" } else { ": " };
                write!(f, "{registry} answered {status}{colon}{message}")
            }
            Failure::Protocol(what) => write!(f, "{registry}: {what}"),
            Failure::NotMcpdepot => {
                write!(f, "{registry} is not an mcpdepot registry, so it lacks this feature")
            }
        }
    }
}

impl Error for RegistryError {}
