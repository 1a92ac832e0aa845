//! The sandbox, which works out what a connector may access and has the kernel enforce that.

mod error;
mod grants;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unenforced.rs")]
mod native;
mod paths;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
mod self_test;

use std::path::PathBuf;

pub(crate) use self::error::SandboxError;
pub(crate) use self::grants::GrantStore;
pub(crate) use self::paths::SandboxRequest;
pub(crate) use self::self_test::{SandboxStatus, self_test};
use crate::sys::tree;

/// Everything that a confined program may access. The paths have their symbolic links resolved, and
/// each path includes everything under it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Confinement {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    #[cfg_attr(windows, allow(dead_code, reason = "Windows enforces nothing"))]
    sockets: Vec<PathBuf>,
    pub network: bool,
}

impl Confinement {
    pub(crate) fn can_read(&self, path: &std::path::Path) -> bool {
        let path = tree::real(path);
        self.read.iter().chain(&self.write).any(|allowed| path.starts_with(allowed))
    }
}
