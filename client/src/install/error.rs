//! Why dependencies were not installed.

use std::process::ExitStatus;
use std::time::Duration;

use humantime::format_duration;
use mcpdepot_manifests::connector::Platform;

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
    ScriptsElsewhere(Platform),
    #[error("uv has no name for the platform {0}")]
    NoTriple(Platform),
    #[error("the connector's requirements have the option {0}, which could run code at a pull")]
    Option(String),
}

impl InstallError {
    pub(crate) fn hint(&self) -> &'static str {
        match self {
            Self::NoTool("uv") => {
                "install it with `pip install uv`, or see https://docs.astral.sh/uv/getting-started/"
            }
            Self::NoTool(_) => "it comes with Node.js: https://nodejs.org/en/download",
            Self::Offline => "do this once with the network",
            Self::Failed { hint, .. } => hint,
            Self::TimedOut { .. } => "the setting `install_timeout` raises it",
            Self::OtherLockfile(name)
                if name.contains("yarn") || name.contains("pnpm") || name.contains("bun") =>
            {
                "make one with `npm install --package-lock-only`, or pass --no-lock to resolve afresh"
            }
            Self::OtherLockfile(_) => {
                "export it as requirements.txt, run `uv lock`, or pass --no-lock to resolve afresh"
            }
            Self::Sdist(_) => "--no-lock resolves its dependencies afresh",
            Self::NotAName(_) => "write npm:NAME[@VERSION] or pypi:NAME[==VERSION]",
            Self::Outside(_) => "depend on a published version of it, or move it inside",
            Self::ScriptsElsewhere(_) | Self::NoTriple(_) => {
                "publish that variant from such a machine with --no-tag, and then use --join"
            }
            Self::Option(_) => "ask whoever published it to publish it with its dependencies",
        }
    }

    pub(crate) fn output(&self) -> Option<&str> {
        match self {
            Self::Failed { output, .. } | Self::TimedOut { output, .. } => Some(output),
            _ => None,
        }
    }
}
