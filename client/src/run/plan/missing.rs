//! What the user has to provide before a connector can start.

use std::fmt;

use crate::config::{ErrorKind, Identity};
use crate::runtime::NoRuntime;
use crate::sys::shell_word;

#[derive(Debug)]
pub(crate) enum MissingRequirement {
    Runtime(NoRuntime),
    Program(String),
    Variable {
        name: String,
        description: Option<String>,
        /// The connector, if this is a secret that the vault could hold for it.
        connector: Option<Identity>,
    },
    /// A login at a remote connector, with these scopes if it named some.
    Authorization {
        connector: Identity,
        scopes: Option<String>,
    },
    /// A look at the tools of a remote connector, which have changed.
    Acceptance(Identity),
    /// Acceptance of something that has changed in the project.
    Sync(String),
}

impl MissingRequirement {
    pub(crate) fn kind(&self) -> ErrorKind {
        match self {
            Self::Runtime(_) | Self::Program(_) => ErrorKind::MissingProgram,
            Self::Variable { .. } => ErrorKind::MissingSetting,
            Self::Authorization { .. } => ErrorKind::Unauthorized,
            Self::Acceptance(_) | Self::Sync(_) => ErrorKind::Untrusted,
        }
    }

    /// What provides it.
    pub(crate) fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Runtime(_) | Self::Program(_) => return None,
            Self::Variable { name, connector: None, .. } => {
                format!("set {name} in the environment, or pass --env {name}=VALUE")
            }
            Self::Variable { name, connector: Some(connector), .. } => {
                format!("run `mcpdepot secret set {} {name}`", connector.word())
            }
            Self::Authorization { connector, scopes } => {
                let scopes = scopes.iter().map(|scopes| format!(" --scope {}", shell_word(scopes)));
                format!(
                    "run `mcpdepot authorize {}{}`",
                    connector.word(),
                    scopes.collect::<String>()
                )
            }
            Self::Sync(_) => {
                "run `mcpdepot sync` in the project, which shows the change and asks".to_owned()
            }
            Self::Acceptance(connector) => {
                format!("run `mcpdepot trust tools {}`", connector.word())
            }
        })
    }

    /// What it is, and what provides it.
    pub(crate) fn with_remedy(&self) -> String {
        format!(
            "needs {self}{}",
            self.remedy().map(|remedy| format!(": {remedy}")).unwrap_or_default()
        )
    }
}

impl fmt::Display for MissingRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Runtime(missing) => missing.fmt(f),
            Self::Program(name) => write!(f, "the program {name} (not found on PATH)"),
            Self::Variable { name, description: None, .. } => write!(f, "the variable {name}"),
            Self::Variable { name, description: Some(what), .. } => {
                write!(f, "the variable {name} ({what})")
            }
            Self::Authorization { .. } => f.write_str("authorization"),
            Self::Sync(change) => write!(f, "your acceptance ({change})"),
            Self::Acceptance(_) => f.write_str("its new and changed tools accepted"),
        }
    }
}
