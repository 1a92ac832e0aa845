//! The sandbox, which works out what a connector may access and has the kernel enforce that.

mod error;
mod grants;
#[cfg(target_os = "linux")]
mod linux;
mod paths;

use std::path::PathBuf;

pub(crate) use self::error::SandboxError;
pub(crate) use self::grants::GrantStore;
pub(crate) use self::paths::SandboxRequest;
use crate::sys::tree;

/// Everything that a confined program may access. The paths have their symbolic links resolved, and
/// each path includes everything under it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Confinement {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    sockets: Vec<PathBuf>,
    pub network: bool,
}

impl Confinement {
    pub(crate) fn can_read(&self, path: &std::path::Path) -> bool {
        let path = tree::real(path);
        self.read.iter().chain(&self.write).any(|allowed| path.starts_with(allowed))
    }
}

#[cfg(not(target_os = "linux"))]
impl Confinement {
    pub(crate) fn unenforced(&self) -> Vec<&'static str> {
        let network = (!self.network).then_some("using the network");
        ["reading and writing files", "connecting to Unix sockets"]
            .into_iter()
            .chain(network)
            .collect()
    }

    pub(crate) fn apply_to(&self, _: &mut std::process::Command) -> std::io::Result<()> {
        Ok(())
    }
}
