//! The sandbox, which works out what a connector may access and has the kernel enforce that.

mod error;
mod grants;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "macos")), path = "unenforced.rs")]
mod native;
mod paths;
pub(crate) mod proxy;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
mod self_test;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

pub(crate) use self::error::SandboxError;
pub(crate) use self::grants::GrantStore;
pub(crate) use self::native::SEES_DIRECT_CONNECTIONS;
pub(crate) use self::paths::SandboxRequest;
use self::proxy::{Proxy, Rules};
pub(crate) use self::self_test::{SandboxStatus, self_test};
use crate::sys::tree;

/// Everything that a confined program may access. The paths have their symbolic links resolved, and
/// each path includes everything under it.
#[derive(Clone, Default)]
pub(crate) struct Confinement {
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    #[cfg_attr(windows, allow(dead_code, reason = "Windows enforces nothing"))]
    sockets: Vec<PathBuf>,
    network: Network,
}

/// What a confined program may do on the network.
#[derive(Clone, Default)]
pub(crate) enum Network {
    #[default]
    Closed,
    /// It may reach only what a proxy with these rules allows.
    Proxy(Arc<Rules>),
    Open,
}

/// A command that is ready to be started, with the proxy that must run for as long as it does.
pub(crate) struct Prepared {
    pub command: Command,
    pub proxy: Option<Proxy>,
}

impl From<Command> for Prepared {
    fn from(command: Command) -> Self {
        Self { command, proxy: None }
    }
}

impl Confinement {
    pub(crate) fn can_read(&self, path: &std::path::Path) -> bool {
        let path = tree::real(path);
        self.read.iter().chain(&self.write).any(|allowed| path.starts_with(allowed))
    }
}
