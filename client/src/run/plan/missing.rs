//! What the user has to provide before a connector can start.

use std::fmt;
use std::path::Path;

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
        /// The connector's identity, if the variable is a secret that can be stored in the vault.
        connector: Option<Identity>,
    },
    /// The user must log in to a remote connector. `scopes` holds the scopes that the server asked
    /// for, if any.
    Authorization {
        connector: Identity,
        scopes: Option<String>,
    },
    /// The user must review and accept a remote connector's new or changed tools.
    Acceptance(Identity),
    /// The user must accept a change in the project, by running `sync`.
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

    /// Returns what the user should do to meet the requirement, if there is any advice to give.
    pub(crate) fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::Program(_) => return None,
            Self::Runtime(missing) => format!(
                "install it, or have the registry's administrator run `mcpdepot runtime publish {}`",
                missing.spec()
            ),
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
                "run `mcpdepot sync` in the project to review and accept the change".to_owned()
            }
            Self::Acceptance(connector) => {
                format!("run `mcpdepot trust tools {}`", connector.word())
            }
        })
    }

    /// Returns "needs …", followed by the remedy if there is one. The caller adds the subject.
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
            Self::Program(name) if Path::new(name).is_absolute() && Path::new(name).is_file() => {
                write!(f, "the program {name} (this system cannot start that file)")
            }
            Self::Program(name) => write!(f, "the program {name} (not found on PATH)"),
            Self::Variable { name, description: None, .. } => write!(f, "the variable {name}"),
            Self::Variable { name, description: Some(what), .. } => {
                write!(f, "the variable {name} ({what})")
            }
            Self::Authorization { .. } => f.write_str("authorization"),
            Self::Sync(change) => write!(f, "your acceptance ({change})"),
            Self::Acceptance(_) => f.write_str("your acceptance of its new or changed tools"),
        }
    }
}
