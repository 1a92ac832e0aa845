//! Why a request is refused, and why a server cannot start.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use mcpdepot_manifests::api::{Action, IssuerUrl, Withheld};
use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::connector::ConfigError;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::verify::VerifyError;
use mcpdepot_manifests::{Digest, Exceeded, NameError, Namespace, Repository, Tag};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of I/O error that means that the object store is temporarily unavailable.
pub(crate) const STORE_UNAVAILABLE: io::ErrorKind = io::ErrorKind::NetworkDown;

/// Why a request failed. These messages are sent to callers, so they must not reveal anything that
/// the caller did not already know.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// `scope` is the scope that the client should request from `/token`.
    #[error("{why}")]
    Unauthorized { why: &'static str, scope: Option<String> },
    #[error("the ID token is refused: {0}")]
    BadIdToken(String),
    #[error("you may not {action} in the namespace {namespace}: {why}")]
    NotAllowed { action: Action, namespace: Namespace, why: String },
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Withheld(#[from] Withheld),
    #[error("this registry refuses known malware, and the connector contains some: {0}")]
    Malware(String),
    #[error("the key {0} is waiting for an administrator to approve it")]
    KeyPending(String),
    #[error("{why}")]
    TooMany { why: String, retry_after: Duration },

    #[error("there is no such repository, or you do not have access to it")]
    RepositoryUnknown,
    #[error("the repository has no manifest {0}")]
    ManifestUnknown(String),
    #[error("the repository has no blob {0}")]
    BlobUnknown(Digest),
    #[error("there is no such upload: it was finished or cancelled, or it has expired")]
    UploadUnknown,
    #[error("there is no {0}")]
    NotFound(String),
    #[error("this route does not support that method")]
    Method,

    #[error("{0}")]
    BadRequest(String),
    #[error("{0}")]
    BadName(NameError),
    #[error("{0}")]
    BadDigest(NameError),
    #[error("{0}")]
    BadTag(NameError),
    #[error("{0}")]
    Mismatch(#[from] VerifyError),
    #[error("{0}")]
    BadManifest(#[from] ManifestError),
    #[error("{0}")]
    BadConfig(ConfigError),
    #[error("the layer {digest} is refused: {cause}")]
    BadLayer { digest: Digest, cause: ArchiveError },
    #[error("the manifest names {0}, which has not been pushed to this repository")]
    PartMissing(Digest),
    #[error("the manifest gives {digest} the size {claimed}, but it is {actual} bytes")]
    PartSize { digest: Digest, claimed: u64, actual: u64 },
    #[error("the {0} is {1}")]
    TooLarge(&'static str, Exceeded),
    #[error("the connection was lost before the request's body was complete")]
    BodyBroken,
    #[error("the request's body stalled for too long")]
    BodyStalled,
    #[error("the chunk is {actual} bytes long, but its Content-Range says {claimed}")]
    ChunkLength { claimed: u64, actual: u64 },
    #[error("the upload holds {size} bytes, so the next chunk must start there")]
    ChunkOutOfOrder { size: u64 },
    #[error("another request is writing to this upload")]
    UploadBusy,
    #[error("the blob is {size} bytes long, and that range is not in it")]
    Range { size: u64 },

    #[error(
        "{repository}:{tag} was published as {digest}, and a version never points at other \
         content, even after deletion; publish a new version"
    )]
    VersionTaken { repository: Repository, tag: Tag, digest: Digest },
    #[error("{part} is part of the manifest {parent}; delete that first")]
    InUse { part: Digest, parent: Digest },
    #[error("{0}")]
    Conflict(String),
    #[error(
        "the namespace {0} has been deleted; an administrator can create it again with \
         `mcpdepot namespace set {0} --private`, or `--public`"
    )]
    NamespaceDeleted(Namespace),
    #[error("that would take the namespace {namespace} past its quota of {quota}")]
    Quota { namespace: Namespace, quota: ByteSize },

    #[error(
        "the upstream registry failed or sent invalid content; this registry's log has the cause"
    )]
    Upstream,
    #[error("cannot use the issuer {issuer}: {cause}")]
    Issuer { issuer: IssuerUrl, cause: String },
    #[error(
        "the registry's disk is full; reads still work, and writes will work again once space is freed"
    )]
    DiskFull,
    /// The database or the store is temporarily unavailable. The cause is logged, and not sent to
    /// the caller.
    #[error("{0}")]
    Unavailable(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Database(sqlx::Error),
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    pub(crate) fn unauthorized(why: &'static str) -> Self {
        Self::Unauthorized { why, scope: None }
    }

    /// Whether the server or something that it depends on failed, as opposed to a refusal.
    pub(crate) fn is_failure(&self) -> bool {
        use Error::{Database, DiskFull, Io, Issuer, Unavailable};
        matches!(self, Database(_) | Io(_) | DiskFull | Unavailable(_) | Issuer { .. })
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::DiskFull,
            STORE_UNAVAILABLE => Self::Unavailable(error.into()),
            _ => Self::Io(error),
        }
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        const SQLITE_FULL: &str = "13";
        const SQLITE_IOERR_SHMSIZE: &str = "4874";
        use sqlx::Error::{Io, PoolClosed, PoolTimedOut, Protocol, Tls};
        const POSTGRES_FULL: &str = "53100";
        const POSTGRES_NUL: &str = "22021";
        /// PostgreSQL's error classes for a failed connection, a read-only replica, exhausted
        /// resources, and a shutdown or timeout.
        const POSTGRES_UNAVAILABLE: [&str; 4] = ["08", "25", "53", "57"];
        let is_unavailable = |code: &str| {
            code.len() == 5 && POSTGRES_UNAVAILABLE.iter().any(|class| code.starts_with(class))
        };
        match error.as_database_error().and_then(|error| error.code()).as_deref() {
            Some(SQLITE_FULL | SQLITE_IOERR_SHMSIZE | POSTGRES_FULL) => Self::DiskFull,
            Some(POSTGRES_NUL) => Self::BadRequest("text cannot have a NUL in it".to_owned()),
            Some(code) if is_unavailable(code) => Self::Unavailable(error.into()),
            None if matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed) => {
                Self::Unavailable(error.into())
            }
            _ => Self::Database(error),
        }
    }
}

/// Why a server did not start, or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum StartError {
    #[error("cannot listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error(
        "--no-auth would make anyone who can reach {0} the administrator, so it is allowed only on a loopback address"
    )]
    NoAuthOffLoopback(String),
    #[error("--no-auth and `private` contradict each other")]
    NoAuthAndPrivate,
    #[error("an `idle_timeout` of zero would close every connection at once")]
    NoIdleTime,
    #[error("`{0}` must be at least one second")]
    TooShort(&'static str),
    #[error("[oidc] needs `client_secret`, or the variable MCPDEPOT_OIDC_CLIENT_SECRET")]
    NoClientSecret,
    #[error("a registry cannot be its own upstream")]
    OwnUpstream,
    #[error("another server is using the data folder {}", .0.display())]
    Locked(PathBuf),
    #[error("the data folder {} is from a newer mcpdepot, and was left untouched", .0.display())]
    Newer(PathBuf),
    #[error("the data folder {} has blobs but no database; restore it from a backup", .0.display())]
    DatabaseMissing(PathBuf),
    #[error("cannot serve TLS with {}: {cause}", .file.display())]
    Tls { file: PathBuf, cause: String },
    #[error("the database is from a newer mcpdepot, and was left untouched")]
    NewerDatabase,
    #[error("cannot use the object store: {0}")]
    Storage(String),
    #[error("that bucket and prefix belong to a registry with another database")]
    ForeignBucket,
    #[error("this registry's blobs are not in that bucket and prefix; `admin migrate` moves them")]
    BlobsElsewhere,
    #[error("this registry's blobs are in a bucket; name it with --storage")]
    BlobsInBucket,
    #[error("`redirect` needs blobs to be in an object store; name one with --storage")]
    NothingToRedirectTo,
    #[error("cannot use the search model {name}: {cause}")]
    SearchModel { name: String, cause: Box<dyn std::error::Error + Send + Sync> },
    #[error("cannot migrate: {0}")]
    Migration(String),
    #[error("cannot use the database")]
    Database(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self::Database(error.into())
    }
}
