//! The client of mcpdepot, a content-addressed registry for MCP connectors.
//!
//! A host embeds it with `default-features = false`, which leaves out the command line and the
//! server. It shares its cache, settings and logins with the `mcpdepot` command, runs on tokio,
//! and never prints.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/client/doctest.rs"));
//! # fn main() -> Outcome { with_registry(async |options, token| {
//! let client = mcpdepot::Client::new(options)?;
//! let pulled = client.pull(&"acme/mcp/wiki:1.2.0".parse()?).await?;
//! println!("{} is in {}", pulled.digest, pulled.path.display());
//! # Ok(()) }) }
//! ```
//!
//! Here `options` is [`Options::default()`], or that with a few fields changed. Read
//! [`Client::launch`] next, for starting a connector. `client/examples/host.rs` is a whole program
//! that pulls a connector, starts it and lists its tools.

#![cfg_attr(
    not(feature = "server"),
    allow(dead_code, unused_imports, reason = "some parts only a command uses")
)]

mod account;
mod audit;
mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod config;
mod error;
mod import;
mod install;
mod mirror;
mod oci;
mod project;
mod publish;
mod pull;
mod run;
mod running;
mod runtime;
mod sandbox;
mod sys;
mod trust;
mod vault;

pub use mcpdepot_manifests::connector::Connector;
pub use mcpdepot_manifests::{Digest, Reference, ReferenceError, Registry};

pub use crate::client::{Client, Options};
pub use crate::config::{ErrorKind, Event};
pub use crate::error::Error;
pub use crate::oci::RegistryCredentials;
pub use crate::publish::{PackOptions, Package, Published};
pub use crate::pull::Pulled;
pub use crate::run::LaunchOptions;
pub use crate::running::RunningConnector;
