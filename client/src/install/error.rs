//! Why dependencies were not installed.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use humantime::format_duration;
use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;

use super::npm;
use crate::cache::CacheError;
use crate::config::{ErrorKind, Explain, Explanation, explain_unpacking};
use crate::runtime::NoRuntime;

pub(crate) type Result<T, E = InstallError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum InstallError {
    #[error("the dependencies are installed with {0}, which is not on PATH")]
    NoTool(&'static str),
    #[error("the dependencies have to be installed, and --offline forbids fetching them")]
    Offline,
    #[error("{step} failed ({status})")]
    Failed { step: &'static str, status: ExitStatus, output: String, hint: &'static str },
    #[error("{step} was stopped at the limit of {}", format_duration(*.limit))]
    TimedOut { step: &'static str, limit: Duration, output: String },
    #[error("{0} cannot be honoured, since only npm's and uv's lockfiles can")]
    OtherLockfile(&'static str),
    #[error("cannot look for a lockfile in the package's source archive: {0}")]
    Sdist(String),
    #[error("{0:?} is not a package's name, with perhaps a version")]
    NotAName(String),
    #[error("the dependency {0} is outside the connector's folder, or does not ship")]
    Outside(String),
    #[error("install scripts would build for this machine, and not for {0}")]
    ScriptsForOtherPlatform(Box<Platform>),
    #[error("uv has no name for the platform {0}")]
    NoTriple(Box<Platform>),
    #[error("the connector's requirements have the option {0}, which could run code at a pull")]
    Option(String),
    #[error("the connector needs {0}")]
    NoRuntime(NoRuntime),
    #[error("no installed Python can install this package")]
    NoPython,
    #[error(transparent)]
    Unpack(ArchiveError),
    #[error(transparent)]
    Cache(#[from] CacheError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Explain for InstallError {
    fn explain(&self) -> Explanation {
        match self {
Self::NoTool("uv") => ErrorKind::MissingProgram.hint("install it with `pip install uv`, or see https://docs.astral.sh/uv/getting-started/"),
Self::NoTool(_) => ErrorKind::MissingProgram.hint("it comes with Node.js: https://nodejs.org/en/download"),
Self::NoRuntime(_) | Self::NoPython => ErrorKind::MissingProgram.no_hint(),
Self::Offline => ErrorKind::Offline.hint("do this once with the network"),
Self::Failed { hint, output, .. } => ErrorKind::Install.hint(*hint).with_output(output),
Self::TimedOut { output, .. } => ErrorKind::Install.hint("the setting `install_timeout` raises it").with_output(output),
Self::OtherLockfile(name) if npm::OTHER_LOCKFILES.contains(name) => ErrorKind::Unsupported.hint("make one with `npm install --package-lock-only`, or pass --no-lock to resolve afresh"),
Self::OtherLockfile(_) => ErrorKind::Unsupported.hint("export it as requirements.txt, run `uv lock`, or pass --no-lock to resolve afresh"),
Self::Sdist(_) => ErrorKind::Install.hint("--no-lock resolves its dependencies afresh"),
Self::NotAName(_) => ErrorKind::InvalidInput.hint("write npm:NAME[@VERSION] or pypi:NAME[==VERSION]"),
Self::Outside(_) => ErrorKind::Install.hint("depend on a published version of it, or move it inside"),
Self::ScriptsForOtherPlatform(_) | Self::NoTriple(_) => ErrorKind::Unsupported.hint("publish that variant from such a machine with --no-tag, and then use --join"),
Self::Option(_) => ErrorKind::Install.hint("ask whoever published it to publish it with its dependencies"),
Self::Unpack(error) => explain_unpacking(error),
            Self::Cache(error) => error.explain(),
            Self::Verify(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
