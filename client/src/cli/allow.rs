//! The flags that grant something to a confined connector.

use mcpdepot_manifests::connector::{Permissions, Template, WrittenPermissions};

use crate::run::granted_path;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Confinement")]
pub(super) struct Allow {
    /// Confine it, and let it read this file or folder
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<String>,
    /// Likewise, to read and write
    #[arg(long, value_name = "PATH")]
    allow_write: Vec<String>,
    /// Likewise, to connect to this Unix socket
    #[arg(long, value_name = "PATH")]
    allow_socket: Vec<String>,
    /// Likewise, to use the network
    #[arg(long)]
    allow_network: bool,
}

pub(super) fn template(text: &str) -> Result<Template, String> {
    text.parse::<Template>().map_err(|error| format!("{error}; {}", error.suggestion()))
}

impl Allow {
    /// For `mcpdepot.toml`, whose placeholders are not those of a connector.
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

    /// `None` if nothing is granted, unless it is to be `confined` even so. `relative` gives the
    /// path that a relative one stands for.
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

/// A path from the current folder.
pub(super) fn from_current_dir(path: &str) -> anyhow::Result<Template> {
    Ok(granted_path(path.as_ref()))
}

/// What a confined connector is granted, in a line.
pub(super) fn describe_grants(grants: &[String]) -> String {
    let offline = (!grants.iter().any(|grant| grant == "network")).then(|| "no network".to_owned());
    offline.iter().chain(grants).cloned().collect::<Vec<_>>().join(", ")
}
