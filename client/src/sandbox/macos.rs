//! Enforcement on macOS, where `sandbox-exec` applies a Seatbelt profile and then becomes the
//! connector.

use std::io;
use std::path::Path;
use std::process::Command;

use super::{Confinement, seatbelt};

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
    pub(crate) fn command(&self, program: &Path) -> io::Result<Command> {
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(seatbelt::arguments(self)).arg(program);
        Ok(command)
    }
}
