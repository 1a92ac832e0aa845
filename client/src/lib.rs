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
mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
mod config;
mod error;
mod install;
mod mirror;
mod oci;
mod project;
mod publish;
mod pull;
mod run;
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
pub use crate::publish::{PackOptions, Package, Published};
pub use crate::pull::Pulled;
