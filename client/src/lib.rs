//! The client of mcpdepot, a content-addressed registry for MCP connectors.
//!
//! A host embeds it with `default-features = false`, which leaves out the command line and the
//! server. It shares its cache, settings and logins with the `mcpdepot` command, runs on tokio,
//! and never prints.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = mcpdepot::Client::new(mcpdepot::Options::default())?;
//! let pulled = client.pull(&"acme/mcp/git:1.2.0".parse()?).await?;
//! println!("{} is in {}", pulled.digest, pulled.path.display());
//! # Ok(()) }
//! ```
#![cfg_attr(
    not(feature = "server"),
    allow(dead_code, unused_imports, reason = "some parts only a command uses")
)]

mod account;
mod atomic;
mod backup;
mod bridge;
mod budget;
mod bundle;
mod cache;
mod call;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod confine;
mod credentials;
mod diff;
mod doctor;
mod error;
mod grants;
mod home;
mod hosts;
mod identity;
mod init;
mod install;
mod launch;
mod mcp;
mod mirror;
mod native;
mod oauth;
mod patch;
mod process;
mod publish;
mod pull;
mod remote;
mod settings;
mod signing;
mod standalone;
mod team;
mod tree;
mod trust;
mod vault;
mod written;

pub use mcpdepot_manifests::connector::Connector;
pub use mcpdepot_manifests::{Digest, Reference, ReferenceError, Registry};

pub use crate::client::{Client, Event, Options};
pub use crate::error::Error;
pub use crate::publish::{PackOptions, Package, Published};
pub use crate::pull::Pulled;

/// Runs blocking work off the runtime's own threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> error::Result<T> + Send + 'static,
) -> error::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}
