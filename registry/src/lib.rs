//! The mcpdepot server.
//!
//! The modules form layers. Each uses only those in the rows below it.
//!
//! | Modules | Job |
//! |---|---|
//! | `server`, `migrate` | Open the other layers, and serve or migrate a registry. |
//! | `http` | Read a request, call one operation, and render its result. |
//! | `jobs` | Run on a schedule: collection, examining, advisories, webhooks and rechecking people. |
//! | `catalogue`, `pull_through` | Index connectors for search; fetch from an upstream. |
//! | `rules` | The operations on content and accounts, as methods of `Depot`. |
//! | `access` | Authenticate callers, and decide what they may do. |
//! | `oidc` | Talk to identity providers and CI systems, and verify their ID tokens. |
//! | `read_cache` | Keep the results of queries for half a second. |
//! | `db` | All SQL, for SQLite and PostgreSQL. |
//! | `search` | The search index in memory, its ranking, and the embedding model. |
//! | `folder` | The data folder's lock and format. |
//! | `store` | Blobs, on disk or in S3. |
//! | `token` | A token and its hashes. |
//! | `error`, `settings`, `outbound`, `sys` | Errors, settings, an HTTP client, and calls to the operating system. |
//!
//! This crate is internal to `mcpdepot`. Depend on that crate instead.

mod access;
mod catalogue;
mod db;
mod error;
mod folder;
mod http;
mod jobs;
mod migrate;
mod oidc;
mod outbound;
mod pull_through;
mod read_cache;
mod rules;
mod search;
mod server;
mod settings;
mod store;
mod sys;
mod token;

pub use crate::error::StartError;
pub use crate::migrate::{MigrationReport, migrate};
pub use crate::server::Server;
pub use crate::settings::{Creators, DatabaseUrl, LogFormat, Oidc, Settings, Tls};
