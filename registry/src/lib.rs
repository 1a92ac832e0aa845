//! The mcpdepot server. Requests go from `http` through `access` and `rules` to `db` and `store`.
//!
//! This crate is an inner part of `mcpdepot`, which is the one to depend on.

mod access;
mod catalogue;
mod db;
mod error;
mod folder;
mod http;
mod migrate;
mod pull_through;
mod read_cache;
mod rules;
mod server;
mod settings;
mod store;
mod sys;
mod token;

pub use crate::error::StartError;
pub use crate::migrate::{MigrationReport, migrate};
pub use crate::server::Server;
pub use crate::settings::{DatabaseUrl, LogFormat, Settings, Tls};
