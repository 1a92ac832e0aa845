//! Systems on which confinement is not enforced, which include Windows.

use std::io;
use std::path::Path;
use std::process::Command;

use super::Confinement;

pub(super) fn restricts_files() -> bool {
    false
}

impl Confinement {
    /// Lists the actions that this confinement forbids but this system cannot prevent.
    pub(crate) fn unenforced(&self) -> Vec<&'static str> {
        let files = "reading and writing any file (mcpdepot has a sandbox only on Linux and macOS)";
        std::iter::once(files).chain((!self.network).then_some("using the network")).collect()
    }

    /// Returns an ordinary command for `program`.
    pub(crate) fn command(&self, program: &Path) -> io::Result<Command> {
        Ok(Command::new(program))
    }
}
