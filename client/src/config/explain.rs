//! The details that accompany an error's message: its kind, a hint, and the output of the program
//! that failed. Each module's error type implements [`Explain`].

use std::error::Error;
use std::io;

use mcpdepot_manifests::archive::{ArchiveError, Violation};
use mcpdepot_manifests::connector::ConfigError;
use mcpdepot_manifests::graph::TooLarge;
use mcpdepot_manifests::oci::ManifestError;
use mcpdepot_manifests::text::Diagnostic;
use mcpdepot_manifests::verify::VerifyError;

/// The category of an [`Error`](crate::Error), for a program to match on.
///
/// Later releases may add kinds, and may give a more specific kind to an error that is
/// [`Other`](Self::Other) today.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such connector, version or variant.
    NotFound,
    /// A registry or a remote connector requires a login, or refused the one that was sent.
    Unauthorized,
    /// The client is offline, and the cache does not have what is needed.
    Offline,
    /// A server could not be reached, or failed. Trying again later may work.
    Unavailable,
    /// A required signature is missing, the user has not accepted a change in the connector, or its
    /// version has not been approved.
    Untrusted,
    /// A required secret or other variable has no value.
    MissingSetting,
    /// A runtime or another required program is not installed.
    MissingProgram,
    /// Content does not match its digest, or is not safe to unpack.
    Integrity,
    /// The request conflicts with what exists, such as a version that has other content.
    Conflict,
    /// An argument or a file is not valid, or exceeds a limit.
    InvalidInput,
    /// This system or this version of mcpdepot cannot do what was asked.
    Unsupported,
    /// Installing the connector's dependencies failed.
    Install,
    /// The connector exited, timed out, or did not follow the protocol.
    Connector,
    /// Reading or writing a file, or starting a program, failed on this machine.
    Io,
    /// Anything else.
    Other,
    /// The version has been revoked.
    Revoked,
    /// The company's policy for this machine does not allow the connector.
    Policy,
}

pub(crate) struct Explanation {
    pub kind: ErrorKind,
    /// What the user can do about the error.
    pub hint: Option<String>,
    /// The last lines that a failed installer or connector wrote.
    pub output: Option<String>,
}

impl ErrorKind {
    pub(crate) fn hint(self, hint: impl Into<String>) -> Explanation {
        self.optional_hint(Some(hint))
    }

    pub(crate) fn optional_hint(self, hint: Option<impl Into<String>>) -> Explanation {
        Explanation { kind: self, hint: hint.map(Into::into), output: None }
    }

    pub(crate) fn no_hint(self) -> Explanation {
        self.optional_hint(None::<String>)
    }
}

impl Explanation {
    pub(crate) fn with_output(self, output: &str) -> Self {
        Self { output: Some(output.trim().to_owned()).filter(|text| !text.is_empty()), ..self }
    }
}

pub(crate) trait Explain: Error + Send + Sync + 'static {
    fn explain(&self) -> Explanation;

    /// The error's own message, followed by the message of each of its causes.
    fn messages(&self) -> Vec<String> {
        let causes = std::iter::successors(self.source(), |&cause| cause.source());
        std::iter::once(self.to_string()).chain(causes.map(ToString::to_string)).collect()
    }

    /// The error's message and those of its causes, joined on one line.
    fn full_message(&self) -> String {
        self.messages().join(": ")
    }
}

/// The hint for a file or a connector that only a later release can read.
pub(crate) const UPGRADE: &str = "upgrade mcpdepot";

/// The hint for a version that has been revoked.
pub(crate) const REPLACE_REVOKED: &str = "use another version. `mcpdepot pull` brings a tag such as `latest` up to date. \
     In a project, run `mcpdepot update`, or `mcpdepot add NAME:VERSION` for an older version, and then `mcpdepot sync`";

impl Explain for io::Error {
    fn explain(&self) -> Explanation {
        ErrorKind::Io.no_hint()
    }
}

impl Explain for Diagnostic {
    fn explain(&self) -> Explanation {
        ErrorKind::InvalidInput.optional_hint(self.suggestion())
    }
}

impl Explain for VerifyError {
    fn explain(&self) -> Explanation {
        ErrorKind::Integrity.hint(
            "the content was discarded; check the registry and any proxy, since one changed it",
        )
    }
}

impl Explain for TooLarge {
    fn explain(&self) -> Explanation {
        ErrorKind::InvalidInput.no_hint()
    }
}

impl Explain for ManifestError {
    fn explain(&self) -> Explanation {
        ErrorKind::Integrity.no_hint()
    }
}

impl Explain for ConfigError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Needs(_) => ErrorKind::Unsupported.hint(UPGRADE),
            _ => ErrorKind::Integrity.no_hint(),
        }
    }
}

/// Explains an error from packing the author's files.
pub(crate) fn explain_packing(error: &ArchiveError) -> Explanation {
    match error {
        ArchiveError::Refused { violation: Violation::TooLarge(_), .. } => ErrorKind::InvalidInput
            .hint("list the files that are not needed in .mcpignore or .gitignore"),
        ArchiveError::Refused { .. } => {
            ErrorKind::InvalidInput.hint("change that file, or list it in .mcpignore or .gitignore")
        }
        _ => ErrorKind::Io.no_hint(),
    }
}

/// Explains an error from unpacking an archive that was downloaded.
pub(crate) fn explain_unpacking(error: &ArchiveError) -> Explanation {
    match error {
        ArchiveError::Io { .. } => ErrorKind::Io.no_hint(),
        ArchiveError::Unportable { .. } => ErrorKind::Unsupported.hint(
            "nothing was cached; ask the connector's publisher to rename or remove that entry",
        ),
        _ => ErrorKind::Integrity
            .hint("nothing was cached; report this to the connector's publisher"),
    }
}
