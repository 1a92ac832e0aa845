//! Systems on which confinement is not enforced, which include Windows.

use std::io;
use std::path::Path;
use std::process::Command;

use super::proxy::Proxy;
use super::{Confinement, Network, Prepared};

pub(crate) const SEES_DIRECT_CONNECTIONS: bool = false;

pub(super) fn restricts_files() -> bool {
    false
}

impl Confinement {
    /// Lists the actions that this confinement forbids but this system cannot prevent.
    pub(crate) fn unenforced(&self) -> Vec<&'static str> {
        let files = "reading and writing any file (mcpdepot has a sandbox only on Linux and macOS)";
        let network = match &self.network {
            Network::Open => None,
            Network::Proxy(rules) if !rules.policy.hosts.is_empty() => Some("reaching any host"),
            _ => Some("using the network"),
        };
        std::iter::once(files).chain(network).collect()
    }

    /// Returns an ordinary command for `program`. It still gets its proxy, so a program that uses
    /// the proxy variables behaves as it does on other systems.
    pub(crate) fn prepare(&self, program: &Path) -> io::Result<Prepared> {
        let proxy = match &self.network {
            Network::Proxy(rules) => Some(Proxy::listen(rules)?.0),
            _ => None,
        };
        Ok(Prepared { command: Command::new(program), proxy })
    }
}
