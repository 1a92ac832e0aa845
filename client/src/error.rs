//! What can go wrong, and what to do next.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::archive::{ArchiveError, Violation};
use mcpdepot_manifests::connector::ConfigError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Digest, Namespace, Reference};

use crate::install::InstallError;
use crate::mirror::MirrorError;
use crate::oci::RegistryError;
use crate::project::TeamError;
use crate::run::{BridgeError, McpError, MissingRequirement, OAuthError};
use crate::sandbox::Refused;
use crate::trust::Unsigned;
use crate::vault::VaultError;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Something failed. The message and its chain of sources say what and why.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] pub(crate) Fault);

impl Error {
    /// What the user can do about it, where that is known.
    pub fn hint(&self) -> Option<String> {
        self.0.hint()
    }

    /// The end of what an installer or a connector wrote before it failed.
    pub fn output(&self) -> Option<&str> {
        self.0.output()
    }
}

/// The inside of [`Error`], which is free to change.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Remote(#[from] Box<RegistryError>),
    #[error("{0} is not in the cache, or not whole, and --offline forbids fetching it")]
    NotCached(Box<Reference>),
    #[error("this needs the registry, and --offline forbids that")]
    Offline,
    #[error("{reference} is not in the cache")]
    NotListed { reference: Box<Reference>, others: Vec<String> },

    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0} is not a connector: it has no layer of a type application/vnd.*.mcp")]
    NotConnector(Digest),
    #[error("there is no variant for {wanted}; there are: {offered}")]
    NoVariant { wanted: String, offered: String },
    #[error(
        "a deps layer must hold only node_modules or .pydeps, and the code must not have it too"
    )]
    BadDeps,
    #[error(transparent)]
    Install(Box<InstallError>),
    #[error(transparent)]
    Unpack(ArchiveError),
    #[error("{} is in the way, and mcpdepot did not put it there", .0.display())]
    InTheWay(PathBuf),

    #[error("the connector needs {}", .0.iter().map(MissingRequirement::to_string).collect::<Vec<_>>().join(" and "))]
    Needs(Vec<MissingRequirement>),
    #[error("nothing says how to start this connector")]
    NotStartable,
    #[error(transparent)]
    Grant(#[from] Refused),
    #[error("this system cannot keep the connector from {0}")]
    Unenforced(String),
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    Bridge(#[from] BridgeError),
    #[error(transparent)]
    OAuth(#[from] OAuthError),
    #[error("{error}")]
    Connector { error: McpError, stderr: String },
    #[error("the connector has no recorded tool {0}")]
    UnknownTool(String),
    #[error("this is not a remote connector")]
    NotRemote,
    #[error("its verify step {how}")]
    VerifyStep { how: String, output: String },

    #[error("you trust only signed connectors in the namespace {namespace}, or this project does")]
    Untrusted {
        namespace: Namespace,
        #[source]
        why: Unsigned,
    },
    #[error(transparent)]
    Unsigned(#[from] Unsigned),
    #[error(transparent)]
    Mirror(#[from] MirrorError),

    #[error(transparent)]
    Team(#[from] TeamError),

    #[error("{0}")]
    Flag(String),
    #[error("the native code is for {built}, and not for {asked}")]
    BuiltFor { built: String, asked: String },
    #[error("the variants cannot go together: {0}")]
    Join(String),
    #[error("it does not start as a user's machine would start it")]
    Probe(#[source] Box<Fault>),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Pack(ArchiveError),
    #[error("these files hold a private key: {}", .0.join(", "))]
    PrivateKeys(Vec<String>),
    #[error("{refusal}")]
    VersionTaken { refusal: Box<RegistryError>, file: &'static str },
    #[error("nothing gives a version, and the reference has no tag")]
    NoVersion,
    #[error("a reference to publish to cannot have a digest, since the content decides that")]
    PublishToDigest,
    #[error("the namespace {0} is public, so nothing was uploaded")]
    NamespaceIsPublic(Namespace),

    #[error("{} is not a usable ed25519 key in OpenSSH's format: {cause}", .file.display())]
    Key { file: PathBuf, cause: String },
    #[error("{} was written by a newer mcpdepot", .0.display())]
    Newer(PathBuf),
    #[error("{} already exists", .0.display())]
    Exists(PathBuf),
    #[error("the backup was cut short")]
    BackupCut(#[source] io::Error),
    #[error("cannot tell where your home folder is")]
    NoHome,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<RegistryError> for Fault {
    fn from(error: RegistryError) -> Self {
        Self::Remote(Box::new(error))
    }
}

impl From<InstallError> for Fault {
    fn from(error: InstallError) -> Self {
        Self::Install(Box::new(error))
    }
}

impl Fault {
    /// Its own message, and then that of each cause.
    pub(crate) fn causes(&self) -> Vec<String> {
        let chain = std::iter::successors(Some(self as &dyn std::error::Error), |e| e.source());
        chain.map(ToString::to_string).collect()
    }

    pub(crate) fn output(&self) -> Option<&str> {
        let output = match self {
            Self::Install(error) => error.output()?,
            Self::Probe(cause) | Self::Team(TeamError::In { source: cause, .. }) => {
                cause.output()?
            }
            Self::Connector { stderr: output, .. } | Self::VerifyStep { output, .. } => output,
            _ => return None,
        };
        Some(output.trim()).filter(|output| !output.is_empty())
    }

    pub(crate) fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Remote(error) => return error.hint(),
            Self::Diagnostic(diagnostic) => diagnostic.suggestion()?,
            Self::Install(error) => error.hint(),
            Self::Untrusted { why, .. } | Self::Unsigned(why) => why.hint(),
            Self::Needs(needs) => {
                let remedies = needs
                    .iter()
                    .filter_map(MissingRequirement::remedy)
                    .collect::<Vec<_>>()
                    .join("; ");
                return Some(remedies).filter(|remedies| !remedies.is_empty());
            }
            Self::Grant(Refused::Ours { .. }) => {
                "the kernel can allow a folder only as a whole, so grant the ones in it that are needed"
            }
            Self::Unenforced(_) => "without --require-sandbox, it runs with the rest enforced",
            Self::Vault(error) => error.hint(),
            Self::Bridge(BridgeError::Credentials(_)) => {
                "`mcpdepot secret set` stores them; a probe takes them by --probe-env"
            }
            Self::Team(error) => return error.hint(),
            Self::OAuth(error) => error.hint()?,
            Self::Connector { error: McpError::Text(_), .. } => "a server's log belongs on stderr",
            Self::Probe(cause) => match &**cause {
                Self::Connector { error: McpError::Silent(_), .. } => {
                    "it has to serve MCP on stdin and stdout, which may take an --arg; \
                     the setting `probe_timeout` gives it longer, and --no-probe publishes it untried"
                }
                Self::Connector { error: McpError::Ended(_), .. } => {
                    "--arg, --env, --secret and --allow-scripts give it what it needs, and \
                     --probe-arg, --probe-env and --probe-network what a user would; it is confined, \
                     so it gets only ${data}, a scratch home, $TMPDIR and what --allow-read, --allow-write \
                     and --allow-socket grant; --no-probe publishes it untried"
                }
                other => {
                    return other.hint().or(Some("--no-probe publishes it untried".to_owned()));
                }
            },
            Self::BuiltFor { .. } => "publish each build with --no-tag, and then use --join",
            Self::NotCached(_) => "pull it once with the network",
            Self::NotListed { others, .. } if others.is_empty() => "`mcpdepot list` shows what is",
            Self::NotListed { others, .. } => {
                return Some(format!("there is {}", others.join(", ")));
            }
            Self::Verify(_) => "the registry, or something on the way, changed it; it was not kept",
            Self::Unpack(ArchiveError::Refused { .. } | ArchiveError::Malformed(_)) => {
                "nothing was cached; tell whoever published this connector"
            }
            Self::Pack(ArchiveError::Refused { violation: Violation::TooLarge(_), .. }) => {
                "list what need not ship in .mcpignore or .gitignore"
            }
            Self::Pack(ArchiveError::Refused { .. }) => {
                "change it, or list it in .mcpignore or .gitignore"
            }
            Self::InTheWay(_) => "move it away, or choose another folder; nothing was changed",
            Self::PrivateKeys(_) => {
                "list them in .mcpignore or .gitignore, or pass --allow-private-keys if they are meant to be public"
            }
            Self::VersionTaken { file, .. } => {
                return Some(format!(
                    "earlier releases of mcpdepot did not follow {file}, so the same files may now have another digest; raise the version"
                ));
            }
            Self::NoVersion => {
                "add a tag such as `:1.0.0`, or `version = \"1.0.0\"` to connector.toml"
            }
            Self::NamespaceIsPublic(name) => {
                return Some(format!("`mcpdepot namespace set {name} --private` hides all of it"));
            }
            Self::Key { .. } => {
                "`ssh-keygen -t ed25519` makes one, and so does `login --key` alone"
            }
            Self::Newer(_) | Self::Config(ConfigError::Needs(_)) => "upgrade mcpdepot",
            Self::BackupCut(_) => {
                "the server's log has the cause; `admin scrub` finds damaged blobs"
            }
            Self::NoHome => "set MCPDEPOT_HOME",
            _ => return None,
        };
        Some(hint.to_owned())
    }
}
