//! The flags that grant permissions to a confined connector.

use mcpdepot_manifests::connector::{Permissions, Template, WrittenPermissions};

use crate::run::granted_path;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Confinement")]
pub(super) struct Allow {
    /// Run the connector in a sandbox, and let it read this file or folder
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<String>,
    /// Run the connector in a sandbox, and let it read and write this file or folder
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<String>,
    /// Run the connector in a sandbox, and let it connect to this Unix socket
    #[arg(long, value_name = "PATH")]
    allow_socket: Vec<String>,
    /// Run the connector in a sandbox, and let it use the network
    #[arg(long)]
    allow_network: bool,
}

pub(super) fn template(text: &str) -> Result<Template, String> {
    text.parse::<Template>().map_err(|error| format!("{error}; {}", error.suggestion()))
}

impl Allow {
    /// Returns the permissions with their paths unparsed, because `mcpdepot.toml` has different
    /// placeholders from a connector. Returns `None` if nothing is granted and `confined` is false.
    pub(super) fn as_typed(&self, confined: bool) -> Option<WrittenPermissions> {
        let Self {
            allow_read: read,
            allow_write: write,
            allow_socket: sockets,
            allow_network: network,
        } = self.clone();
        Some(WrittenPermissions { network, read, write, sockets })
            .filter(|grants| confined || *grants != WrittenPermissions::default())
    }

    /// Parses the permissions, and calls `relative` to resolve each relative path. Returns `None`
    /// if nothing is granted and `confined` is false.
    pub(super) fn permissions(
        self,
        confined: bool,
        relative: impl Fn(&str) -> anyhow::Result<Template>,
    ) -> anyhow::Result<Option<Permissions>> {
        let absolute = |path: &String| {
            let parsed = template(path).map_err(anyhow::Error::msg)?;
            parsed.into_absolute().map_or_else(|| relative(path), Ok)
        };
        self.as_typed(confined).map(|typed| typed.parse(absolute)).transpose()
    }
}

/// Resolves a relative path against the current folder.
pub(super) fn from_current_dir(path: &str) -> anyhow::Result<Template> {
    Ok(granted_path(path.as_ref()))
}

/// Formats grants as one line, which starts with "no network" unless the network is granted.
pub(super) fn describe_grants(grants: &[String]) -> String {
    let offline = (!grants.iter().any(|grant| grant == "network")).then(|| "no network".to_owned());
    offline.iter().chain(grants).cloned().collect::<Vec<_>>().join(", ")
}
