//! Errors from planning a launch, starting a connector and talking to it.

use std::io;

use mcpdepot_manifests::connector::HostError;
use mcpdepot_manifests::text::Diagnostic;

use super::{BridgeError, McpError, MissingRequirement, OAuthError};
use crate::config::{ConfigFileError, ErrorKind, Explain, Explanation};
use crate::sandbox::SandboxError;
use crate::trust::TrustError;
use crate::vault::VaultError;

pub(crate) type Result<T, E = RunError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error(
        "the connector needs {}",
        .0.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
    )]
    Needs(Vec<MissingRequirement>),
    #[error("this connector does not specify how to start it")]
    NotStartable,
    #[error("a remote connector does not accept arguments")]
    ArgumentsForRemote,
    #[error("this is not a remote connector")]
    NotRemote,
    #[error("this system cannot prevent the connector from {0}")]
    Unenforced(String),
    #[error("{0:?} cannot be granted as a host: {1}")]
    Host(String, HostError),
    #[error("{error}")]
    Connector { error: McpError, stderr: String },
    #[error("the connector has no recorded tool {0}")]
    UnknownTool(String),
    #[error("its verify step {outcome}")]
    VerifyStep { outcome: String, output: String },
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error(transparent)]
    OAuth(#[from] OAuthError),
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    File(#[from] ConfigFileError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for RunError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Needs(needs) => {
                let remedies: Vec<_> =
                    needs.iter().filter_map(MissingRequirement::remedy).collect();
                let kind = needs.first().map_or(ErrorKind::Other, MissingRequirement::kind);
                kind.optional_hint((!remedies.is_empty()).then(|| remedies.join("; ")))
            }
            Self::NotStartable => ErrorKind::Unsupported.no_hint(),
            Self::ArgumentsForRemote | Self::NotRemote => ErrorKind::InvalidInput.no_hint(),
            Self::Unenforced(_) => ErrorKind::Unsupported.hint(
                "to run it all the same, omit --require-sandbox, or remove `require_sandbox` from \
                 mcpdepot.toml; this has no effect if the policy has `require_confinement`",
            ),
            Self::Host(_, error) => ErrorKind::InvalidInput.hint(error.suggestion()),
            Self::Connector { error, stderr } => {
                let hint = matches!(error, McpError::Text(_))
                    .then_some("make the server write its log to stderr");
                ErrorKind::Connector.optional_hint(hint).with_output(stderr)
            }
            Self::UnknownTool(_) => ErrorKind::NotFound.no_hint(),
            Self::VerifyStep { output, .. } => ErrorKind::Connector.no_hint().with_output(output),
            Self::Bridge(error) => error.explain(),
            Self::OAuth(error) => error.explain(),
            Self::Trust(error) => error.explain(),
            Self::Vault(error) => error.explain(),
            Self::Sandbox(error) => error.explain(),
            Self::File(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
