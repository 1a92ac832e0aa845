//! What can go wrong, and what to do next.

use std::io;
use std::path::PathBuf;

use mcpdepot_manifests::archive::{ArchiveError, Violation};
use mcpdepot_manifests::connector::ConfigError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::text::Mistake;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Digest, Namespace, Reference};

use crate::remote::RemoteError;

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
}

/// The inside of [`Error`], which is free to change.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Remote(#[from] Box<RemoteError>),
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
    #[error("there is no variant for this machine, which is {here}; there are: {offered}")]
    NoVariant { here: String, offered: String },
    #[error(transparent)]
    Unpack(ArchiveError),
    #[error("{} is in the way, and mcpdepot did not put it there", .0.display())]
    InTheWay(PathBuf),

    #[error(transparent)]
    Mistake(#[from] Mistake),
    #[error(transparent)]
    Pack(ArchiveError),
    #[error("these files hold a private key: {}", .0.join(", "))]
    PrivateKeys(Vec<String>),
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

impl From<RemoteError> for Fault {
    fn from(error: RemoteError) -> Self {
        Self::Remote(Box::new(error))
    }
}

impl Fault {
    pub(crate) fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Remote(error) => return error.hint(),
            Self::Mistake(mistake) => mistake.suggestion()?,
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
                "list what need not ship in .mcpignore"
            }
            Self::Pack(ArchiveError::Refused { .. }) => "change it, or list it in .mcpignore",
            Self::InTheWay(_) => "move it away, or choose another folder; nothing was changed",
            Self::PrivateKeys(_) => {
                "list them in .mcpignore, or pass --allow-private-keys if they are meant to be public"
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
