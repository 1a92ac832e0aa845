//! Enforcement on macOS, where `sandbox-exec` applies a Seatbelt profile and then becomes the
//! connector.

use std::io;
use std::path::Path;
use std::process::Command;

use super::proxy::Proxy;
use super::{Confinement, Network, Prepared, seatbelt};

pub(crate) const SEES_DIRECT_CONNECTIONS: bool = false;

/// The path is absolute, so that no program on `PATH` can pretend to be the sandbox.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

pub(super) fn restricts_files() -> bool {
    true
}

impl Confinement {
    /// Returns nothing, because Seatbelt enforces every rule. If it cannot, the start fails.
    pub(crate) fn unenforced(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Returns a command that starts `program` confined.
    pub(crate) fn prepare(&self, program: &Path) -> io::Result<Prepared> {
        let (proxy, port) = match &self.network {
            Network::Proxy(rules) => Some(Proxy::listen(rules)?).unzip(),
            _ => (None, None),
        };
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(seatbelt::arguments(self, port)).arg(program);
        Ok(Prepared { command, proxy })
    }
}
