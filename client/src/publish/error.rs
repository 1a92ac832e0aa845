//! Errors from packing, probing and pushing a connector.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::text::Diagnostic;

use crate::cache::CacheError;
use crate::config::{ErrorKind, Explain, Explanation, explain_packing};
use crate::install::InstallError;
use crate::oci::OciError;
use crate::pull::PullError;
use crate::run::{McpError, RunError};
use crate::trust::TrustError;

pub(crate) type Result<T, E = PublishError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PublishError {
    /// The flags conflict with each other, or do not apply to the connector.
    #[error("{0}")]
    Invalid(String),
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error(transparent)]
    Pack(ArchiveError),
    #[error("these files contain a private key: {}", .0.join(", "))]
    PrivateKeys(Vec<String>),
    #[error("the native code is for {built}, and not for {asked}")]
    BuiltFor { built: String, asked: String },
    #[error("the variants cannot be joined: {0}")]
    Join(String),
    #[error("the connector failed its test start")]
    Probe(#[source] Box<Self>),
    #[error("the connector's files state no version, and the reference has no tag")]
    NoVersion,
    #[error(
        "cannot publish to a reference that has a digest, because the digest is computed from the \
         content"
    )]
    PublishToDigest,
    #[error("cannot download {path}")]
    Download { path: String, source: io::Error },
    #[error("{0} does not have the checksum that is listed for it")]
    Checksum(String),
    #[error("--strict does not allow the warnings above")]
    Strict,
    #[error("there is no recipe named {name:?}")]
    NoRecipe { name: String, suggestion: Option<&'static str> },
    #[error("only a version can be yanked")]
    YankWithoutVersion,
    #[error("the reference has no tag and no digest")]
    NoTagOrDigest,
    /// This holds the digest of an index, if the digest is revoked only as one of its variants.
    #[error("there is no revocation of it to undo")]
    NotRevoked(Option<Digest>),
    #[error("the registry runs a release of mcpdepot that cannot revoke")]
    RegistryTooOld,
    #[error(
        "the registry has not kept the record, probably because someone else changed it at the same time"
    )]
    RecordLost,
    /// The registry already has this version with a different digest. The cause may be that `file`
    /// is now followed.
    #[error("{cause}")]
    VersionTaken { cause: String, file: Option<&'static str> },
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
    Trust(#[from] TrustError),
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
            Self::Invalid(_) | Self::Join(_) | Self::PublishToDigest => {
                ErrorKind::InvalidInput.no_hint()
            }
            Self::Download { .. } => ErrorKind::Unavailable
                .hint("to use a mirror or an archive on this machine, pass --from"),
            Self::Checksum(_) => {
                ErrorKind::Integrity.hint("nothing was published; download it again")
            }
            Self::Strict => ErrorKind::InvalidInput.no_hint(),
            Self::NoRecipe { suggestion, .. } => ErrorKind::NotFound.hint(match suggestion {
                Some(name) => format!("did you mean {name}?"),
                None => "`mcpdepot recipes` lists them".to_owned(),
            }),
            Self::Exists(_) => ErrorKind::Conflict.no_hint(),
            Self::Pack(error) => explain_packing(error),
            Self::PrivateKeys(_) => ErrorKind::InvalidInput.hint(
                "list them in .mcpignore or .gitignore, or pass --allow-private-keys if they are \
                 meant to be public",
            ),
            Self::BuiltFor { .. } => ErrorKind::InvalidInput
                .hint("publish each build with --no-tag, and then use --join"),
            Self::Probe(cause) => cause.explain_probe(),
            Self::NoVersion => ErrorKind::InvalidInput.hint(
                "add a tag such as `:1.0.0` to the reference, or add `version = \"1.0.0\"` to \
                 connector.toml",
            ),
            Self::VersionTaken { file, .. } => {
                let cause = file.map(|file| format!(
                    "; if you changed nothing, the cause may be that earlier releases of mcpdepot \
                     did not follow {file}"
                ));
                ErrorKind::Conflict.hint(format!(
                    "raise the version, or add to it in the reference, as in :1.2.0+2{}",
                    cause.unwrap_or_default()
                ))
            }
            Self::NotRevoked(index) => ErrorKind::Conflict.optional_hint(
                index.as_ref().map(|index| format!("it is a variant of {index}, so undo that")),
            ),
            Self::RegistryTooOld => ErrorKind::Unsupported.hint("ask its operator to upgrade it"),
            Self::RecordLost => ErrorKind::Conflict.hint("run the command again"),
            Self::Trust(error) => error.explain(),
            Self::YankWithoutVersion | Self::NoTagOrDigest => ErrorKind::InvalidInput
                .hint("add the version to the reference, as in acme/mcp/git:1.2.0"),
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
    /// Whether the registry knows who the user is, and does not let them publish there.
    pub(crate) fn is_forbidden(&self) -> bool {
        matches!(self, Self::Oci(OciError::Registry(refusal)) if refusal.is_forbidden())
    }

    /// Explains this error as the cause of a failed probe. The hints name flags of `publish`,
    /// because the author can still change how the connector is packed.
    fn explain_probe(&self) -> Explanation {
        let explanation = self.explain();
        let hint = match self {
            Self::Run(RunError::Connector { error: McpError::Silent(_), .. }) => {
                "the server must speak MCP on stdin and stdout, so use --arg if it needs an \
                 argument for that; raise the setting `probe_timeout` if it is slow to start, or \
                 pass --no-probe to publish without a test start"
            }
            Self::Run(RunError::Connector { error: McpError::Ended(_), stderr })
                if ["EACCES", "EPERM", "ermission denied", "not permitted"]
                    .iter()
                    .any(|sign| stderr.contains(sign)) =>
            {
                "the test start is confined to its own temporary folders, so grant other paths with \
                 --allow-read or --allow-write"
            }
            Self::Run(RunError::Connector { error: McpError::Ended(_), .. }) => {
                "give the server what it asks for with --arg, --env or --secret, or pass --no-probe to \
                 publish without a test start"
            }
            _ => explanation
                .hint
                .as_deref()
                .unwrap_or("pass --no-probe to publish without a test start"),
        };
        Explanation { hint: Some(hint.to_owned()), ..explanation }
    }
}
