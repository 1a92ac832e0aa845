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

use tokio::sync::Semaphore;

pub use crate::error::StartError;
pub use crate::migrate::{MigrationReport, migrate};
pub use crate::server::Server;
pub use crate::settings::{DatabaseUrl, LogFormat, Settings, Tls};

/// Everything that requests share.
struct Depot {
    /// Tells this server from others over the same database.
    id: String,
    /// Held during a collection or a scrub.
    maintenance: tokio::sync::Mutex<()>,
    settings: Settings,
    db: db::Database,
    store: store::Store,
    read_cache: read_cache::Recent,
    folder: folder::DataFolder,
    indexer: catalogue::Indexer,
    signer: access::Signer,
    throttle: access::Throttle,
    /// Present in a pull-through cache.
    pull_through: Option<pull_through::PullThrough>,
    /// Bounds the memory and the cores that checking archives can take.
    archive_checks: Semaphore,
}
