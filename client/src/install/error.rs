//! Errors from installing a connector's dependencies.

use std::io;
use std::process::ExitStatus;
use std::sync::LazyLock;
use std::time::Duration;

use humantime::format_duration;
use mcpdepot_manifests::archive::ArchiveError;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;
use regex::Regex;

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
    #[error("{0} cannot be followed here")]
    OtherLockfile(&'static str),
    #[error("{0} has no effect on the versions that a lockfile pins")]
    Pinned(&'static str),
    #[error("yarn.lock was written by a later Yarn than the version 1 that is on PATH")]
    OldYarn,
    #[error("the dependency {0} was not installed")]
    NotInstalled(String),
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

impl InstallError {
    /// Whether ignoring a package's own lockfile might avoid this error.
    pub(crate) fn may_be_from_lockfile(&self) -> bool {
        matches!(self, Self::Sdist(_) | Self::Pinned(_))
            || matches!(self, Self::Failed { hint, .. } if hint.contains("--no-lock"))
    }
}

impl Explain for InstallError {
    fn explain(&self) -> Explanation {
        match self {
            Self::NoTool("uv") => ErrorKind::MissingProgram.hint(
                "install it with `pip install uv`, or see \
                 https://docs.astral.sh/uv/getting-started/",
            ),
            Self::NoTool(tool) if *tool != "npm" => ErrorKind::MissingProgram.hint(format!(
                "install {tool}, which wrote the project's lockfile, or pass --no-lock to ignore that"
            )),
            Self::NoTool(_) => ErrorKind::MissingProgram
                .hint("install Node.js, which includes npm: https://nodejs.org/en/download"),
            Self::NoRuntime(_) | Self::NoPython => ErrorKind::MissingProgram.hint("install that version, and put it on PATH"),
            Self::Offline => ErrorKind::Offline.hint("run the command once without --offline"),
            Self::Failed { hint, output, .. } => {
                let hint = uv_hint(output).unwrap_or((*hint).to_owned());
                ErrorKind::Install.hint(hint).with_output(output)
            }
            Self::TimedOut { output, .. } => ErrorKind::Install
                .hint("to allow more time, raise the setting `install_timeout`")
                .with_output(output),
            Self::Pinned(_) => ErrorKind::InvalidInput.hint("pass --no-lock too, or change the lockfile"),
            Self::OldYarn => ErrorKind::MissingProgram.hint("run `corepack enable`"),
            Self::NotInstalled(_) => ErrorKind::Install
                .hint("update the lockfile with your package manager, or pass --no-lock to ignore it"),
            Self::OtherLockfile(_) => ErrorKind::Unsupported.hint(
                "lock the dependencies with npm or uv, or pass --no-lock to resolve them again",
            ),
            Self::Sdist(_) => ErrorKind::Install
                .hint("pass --no-lock to resolve the dependencies without a lockfile"),
            Self::NotAName(_) => {
                ErrorKind::InvalidInput.hint("write NAME[@VERSION] for npm, or NAME[==VERSION] for PyPI")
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

/// Returns a hint if uv's `output` says that a package has no wheel, or needs another Python.
fn uv_hint(output: &str) -> Option<String> {
    static OTHER_PYTHON: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"does\s+not\s+satisfy\s+Python(\S+)").expect("the pattern is a constant")
    });
    static NO_WHEEL: LazyLock<Regex> = LazyLock::new(|| {
        let causes = [
            r"Wheels are required for `([\w.-]+)`",
            r"disabled,\s+but\s+attempted\s+to\s+build\s+`([\w.-]+)`",
            r"`([\w.-]+)[^`]*`\s+can't\s+be\s+installed\s+because\s+it\s+is\s+marked\s+as\s+`--no-build`",
            r"([\w.-]+)\S*\s+ha(?:s|ve)\s+no\s+usable\s+wheels",
        ];
        Regex::new(&causes.join("|")).expect("the pattern is a constant")
    });
    let found = |pattern: &Regex| Some(pattern.captures(output)?.extract::<1>().1[0]);
    let build =
        |name| format!("{name} has no wheel; pass --allow-scripts {name} to build it from source");
    let install = |range| format!("it needs Python {range}; install that, and put it on PATH");
    found(&NO_WHEEL).map(build).or(found(&OTHER_PYTHON).map(install))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uvs_complaint_about_the_version_of_python_becomes_the_hint() {
        let output =
            "Because the current Python version (3.11.7) does not satisfy\n Python>=3.12 and";
        assert_eq!(
            uv_hint(output).unwrap(),
            "it needs Python >=3.12; install that, and put it on PATH"
        );
        assert_eq!(uv_hint("No solution found"), None);
    }
}
