//! Errors from installing a connector's dependencies.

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
    #[error("installing the dependencies requires {0}, which is not on PATH")]
    NoTool(&'static str),
    #[error("the dependencies are not installed, and --offline prevents downloading them")]
    Offline,
    #[error("{step} failed ({status})")]
    Failed { step: &'static str, status: ExitStatus, output: String, hint: &'static str },
    #[error("{step} timed out after {}", format_duration(*.limit))]
    TimedOut { step: &'static str, limit: Duration, output: String },
    #[error("{0} is not supported: mcpdepot can use only npm and uv lockfiles")]
    OtherLockfile(&'static str),
    #[error("cannot look for a lockfile in the package's source archive: {0}")]
    Sdist(String),
    #[error("{0:?} is not a valid package name with an optional version")]
    NotAName(String),
    #[error(
        "the dependency {0} is outside the connector's folder, or is excluded from the connector"
    )]
    Outside(String),
    #[error("cannot run install scripts for {0}, because they would build for this machine")]
    ScriptsForOtherPlatform(Box<Platform>),
    #[error("cannot install for the platform {0} with uv from this machine")]
    NoTriple(Box<Platform>),
    #[error(
        "the connector's requirements use the option {0}, which is not allowed because it could \
         run code during a pull"
    )]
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
            Self::NoTool("uv") => ErrorKind::MissingProgram.hint(
                "install it with `pip install uv`, or see \
                 https://docs.astral.sh/uv/getting-started/",
            ),
            Self::NoTool(_) => ErrorKind::MissingProgram
                .hint("install Node.js, which includes npm: https://nodejs.org/en/download"),
            Self::NoRuntime(_) | Self::NoPython => ErrorKind::MissingProgram.no_hint(),
            Self::Offline => ErrorKind::Offline.hint("run the command once without --offline"),
            Self::Failed { hint, output, .. } => ErrorKind::Install.hint(*hint).with_output(output),
            Self::TimedOut { output, .. } => ErrorKind::Install
                .hint("to allow more time, raise the setting `install_timeout`")
                .with_output(output),
            Self::OtherLockfile(name) if npm::OTHER_LOCKFILES.contains(name) => {
                ErrorKind::Unsupported.hint(
                    "create an npm lockfile with `npm install --package-lock-only`, or pass \
                     --no-lock to resolve the dependencies again",
                )
            }
            Self::OtherLockfile(_) => ErrorKind::Unsupported.hint(
                "export the lockfile as requirements.txt, run `uv lock`, or pass --no-lock to \
                 resolve the dependencies again",
            ),
            Self::Sdist(_) => ErrorKind::Install
                .hint("pass --no-lock to resolve the dependencies without a lockfile"),
            Self::NotAName(_) => {
                ErrorKind::InvalidInput.hint("write npm:NAME[@VERSION] or pypi:NAME[==VERSION]")
            }
            Self::Outside(_) => ErrorKind::Install.hint(
                "depend on a published version of the package, or move it into the connector's \
                 folder",
            ),
            Self::ScriptsForOtherPlatform(_) | Self::NoTriple(_) => ErrorKind::Unsupported.hint(
                "publish that variant with --no-tag from a machine of that platform, then \
                 combine the variants with --join",
            ),
            Self::Option(_) => ErrorKind::Install
                .hint("ask the connector's author to publish it with its dependencies included"),
            Self::Unpack(error) => explain_unpacking(error),
            Self::Cache(error) => error.explain(),
            Self::Verify(error) => error.explain(),
            Self::Diagnostic(error) => error.explain(),
            Self::Io(error) => error.explain(),
        }
    }
}
