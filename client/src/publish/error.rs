//! Errors from packing, probing and pushing a connector.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::text::Diagnostic;

use crate::cache::CacheError;
use crate::config::{ErrorKind, Explain, Explanation, explain_packing};
use crate::install::InstallError;
use crate::oci::{OciError, RegistryError};
use crate::pull::PullError;
use crate::run::{McpError, RunError};

pub(crate) type Result<T, E = PublishError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PublishError {
    /// The flags do not fit together, or do not fit the connector.
    #[error("{0}")]
    Invalid(String),
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error(transparent)]
    Pack(ArchiveError),
    #[error("these files hold a private key: {}", .0.join(", "))]
    PrivateKeys(Vec<String>),
    #[error("the native code is for {built}, and not for {asked}")]
    BuiltFor { built: String, asked: String },
    #[error("the variants cannot go together: {0}")]
    Join(String),
    #[error("it does not start as a user's machine would start it")]
    Probe(#[source] Box<Self>),
    #[error("nothing gives a version, and the reference has no tag")]
    NoVersion,
    #[error("a reference to publish to cannot have a digest, since the content decides that")]
    PublishToDigest,
    #[error("only a version can be yanked")]
    YankWithoutVersion,
    /// The registry has this version with another digest, and the ignore `file` may be the cause.
    #[error("{refusal}")]
    VersionTaken { refusal: Box<RegistryError>, file: &'static str },
    #[error(transparent)]
    Oci(#[from] OciError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Pull(#[from] PullError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for PublishError {
    fn explain(&self) -> Explanation {
        match self {
Self::Invalid(_) | Self::Join(_) | Self::PublishToDigest => ErrorKind::InvalidInput.no_hint(),
Self::Exists(_) => ErrorKind::Conflict.no_hint(),
Self::Pack(error) => explain_packing(error),
Self::PrivateKeys(_) => ErrorKind::InvalidInput.hint("list them in .mcpignore or .gitignore, or pass --allow-private-keys if they are meant to be public"),
Self::BuiltFor { .. } => ErrorKind::InvalidInput.hint("publish each build with --no-tag, and then use --join"),
Self::Probe(cause) => cause.explain_probe(),
Self::NoVersion => ErrorKind::InvalidInput.hint("add a tag such as `:1.0.0`, or `version = \"1.0.0\"` to connector.toml"),
Self::VersionTaken { file, .. } => ErrorKind::Conflict.hint(format!("earlier releases of mcpdepot did not follow {file}, so the same files may now have another digest; raise the version")),
            Self::YankWithoutVersion => ErrorKind::InvalidInput.hint("name one, as in acme/mcp/git:1.2.0"),
Self::Oci(error) => error.explain(),
            Self::Cache(error) => error.explain(),
            Self::Install(error) => error.explain(),
            Self::Pull(error) => error.explain(),
            Self::Run(error) => error.explain(),
            Self::TooLarge(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}

impl PublishError {
    /// Explains this error as the cause of a failed probe, when the author can still change flags.
    fn explain_probe(&self) -> Explanation {
        let explanation = self.explain();
        let hint = match self {
            Self::Run(RunError::Connector { error: McpError::Silent(_), .. }) => {
                "it has to serve MCP on stdin and stdout, which may take an --arg; \
                 the setting `probe_timeout` gives it longer, and --no-probe publishes it untried"
            }
            Self::Run(RunError::Connector { error: McpError::Ended(_), .. }) => {
                "--arg, --env, --secret and --allow-scripts give it what it needs, and \
                 --probe-arg, --probe-env and --probe-network what a user would; it is confined, \
                 so it gets only ${data}, a scratch home, $TMPDIR and what --allow-read, --allow-write \
                 and --allow-socket grant; --no-probe publishes it untried"
            }
            _ => explanation.hint.as_deref().unwrap_or("--no-probe publishes it untried"),
        };
        Explanation { hint: Some(hint.to_owned()), ..explanation }
    }
}
