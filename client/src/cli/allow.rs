//! The flags that grant permissions to a confined connector.

use mcpdepot_manifests::connector::{
    Host, HostPattern, Permissions, Template, WrittenNetwork, WrittenPermissions,
};

use crate::run::{RunError, granted_path};

/// The value that a bare `--allow-network` gets. No argument can contain it, so an empty value, as
/// in `--allow-network=$UNSET`, is an error and does not open the network.
const WHOLE_NETWORK: &str = "\0";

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
    /// Run the connector in a sandbox, and let it reach this host, such as api.example.com,
    /// '*.example.com' or localhost:5432. With no host, let it use the whole network
    #[arg(
        long,
        value_name = "HOST",
        num_args = 0..=1,
        require_equals = true,
        value_delimiter = ',',
        default_missing_value = WHOLE_NETWORK
    )]
    allow_network: Vec<String>,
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
            allow_network: hosts,
        } = self.clone();
        let network = match hosts.iter().any(|host| host == WHOLE_NETWORK) {
            false if !hosts.is_empty() => WrittenNetwork::Hosts(hosts),
            is_whole => WrittenNetwork::Any(is_whole),
        };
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
        let host = |host: &String| {
            Ok(HostPattern::template(host).map_err(|error| RunError::Host(host.clone(), error))?)
        };
        self.as_typed(confined).map(|typed| typed.parse(host, absolute)).transpose()
    }
}

/// Exits if a bare `--allow-network` is followed by what looks like a host. That would allow the
/// whole network, and take the host for a connector's name.
pub(super) fn refuse_detached_host() {
    let words: Vec<_> = std::env::args_os().take_while(|word| word != "--").collect();
    let after = words.array_windows().filter(|[flag, _]| flag == "--allow-network");
    for word in after.filter_map(|[_, next]| next.to_str()) {
        let is_host =
            word.parse::<HostPattern>().is_ok_and(|HostPattern { host, port, .. }| {
                host.to_string().contains('.') || (host == Host::localhost() && port.is_some())
            });
        if is_host && !word.contains('/') && !std::path::Path::new(word).exists() {
            super::wrong_usage(format!(
                "write --allow-network={word} to allow that host, or put a bare --allow-network last"
            ));
        }
    }
}

/// Resolves a relative path against the current folder.
pub(super) fn from_current_dir(path: &str) -> anyhow::Result<Template> {
    Ok(granted_path(path.as_ref()))
}

/// Formats grants as one line, which starts with "no network" unless the network or a host is
/// granted.
pub(super) fn describe_grants(grants: &[String]) -> String {
    let offline =
        (!grants.iter().any(|grant| grant.starts_with("network"))).then(|| "no network".to_owned());
    offline.iter().chain(grants).cloned().collect::<Vec<_>>().join(", ")
}
