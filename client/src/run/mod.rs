//! Starts connectors and talks to them.

mod bridge;
mod call;
mod doctor;
mod error;
mod json;
mod mcp;
mod network_log;
mod oauth;
mod paging;
mod plan;
mod start;
mod tool_review;

use std::sync::Arc;

pub(crate) use self::bridge::{BridgeError, is_loopback};
pub(crate) use self::call::Status;
pub(crate) use self::doctor::{Health, Report};
pub(crate) use self::error::RunError;
pub(crate) use self::mcp::{Handshake, Listing, McpError, SessionOptions};
pub(crate) use self::network_log::{NetworkLog, Refused};
pub(crate) use self::oauth::{Callback, OAuthError, Request};
pub use self::plan::LaunchOptions;
pub(crate) use self::plan::{
    LaunchContext, LaunchPlan, MissingRequirement, ValueSource, granted_host, granted_path,
};
pub(crate) use self::start::{Input, Output, Server, Stopped};
use crate::config::Config;
use crate::runtime::Runtimes;
use crate::vault::Vault;

/// Plans how to launch a connector, starts it, and talks to it.
#[derive(Clone)]
pub(crate) struct Launcher {
    config: Arc<Config>,
    vault: Vault,
    runtimes: Runtimes,
}

impl Launcher {
    pub(crate) fn new(config: &Arc<Config>) -> Self {
        let (vault, runtimes) =
            (Vault::new(&config.home, &config.reporter), Runtimes::new(&config.home));
        Self { config: Arc::clone(config), vault, runtimes }
    }
}
