//! The catalogue: an index of the registry's connectors, for search, the web pages and the MCP
//! registry API. It is built from the change log, so it covers every connector, whether that was
//! pushed, mirrored or cached.

mod artifact;
mod browse;
mod comparison;
mod dependencies;
mod embedding;
mod files;
mod index;
mod review;
mod search;
mod signatures;
mod variants;

use std::sync::Arc;

use tokio::sync::{Mutex, RwLock, Semaphore, watch};

pub(crate) use self::artifact::Bundle;
pub(crate) use self::browse::{Details, Version};
pub(crate) use self::comparison::Comparison;
pub(crate) use self::dependencies::Audit;
pub(crate) use self::review::Review;
pub(crate) use self::variants::Variants;
use crate::db::Database;
use crate::rules::Depot;
use crate::search::Model;
use crate::store::Store;

/// Keeps the catalogue's tables up to date, and answers questions from them.
pub(crate) struct Catalogue {
    depot: Arc<Depot>,
    db: Arc<Database>,
    store: Store,
    /// Whether this registry is a pull-through cache.
    is_pull_through: bool,
    /// Has a permit for each byte that parsed configs may take.
    config_memory: Semaphore,
    inventories: Semaphore,
    file_comparisons: Arc<Semaphore>,
    model: Option<Arc<Model>>,
    searches: Arc<Semaphore>,
    search_index: Arc<RwLock<search::LoadedIndex>>,
    /// Held while changes are read into `search_index`, so that each is read once.
    loading: Mutex<()>,
    /// How many times a request has asked the indexer to catch up.
    asked: watch::Sender<u64>,
    /// How many of those it has answered.
    answered: watch::Sender<u64>,
}

impl Catalogue {
    pub(crate) fn new(
        depot: Arc<Depot>,
        db: Arc<Database>,
        store: Store,
        is_pull_through: bool,
        model: Option<Model>,
    ) -> Self {
        Self {
            depot,
            db,
            store,
            is_pull_through,
            config_memory: Semaphore::new(artifact::CONFIG_MEMORY),
            inventories: Semaphore::new(dependencies::CONCURRENT_INVENTORIES),
            file_comparisons: Arc::new(Semaphore::new(files::CONCURRENT_FILE_COMPARISONS)),
            model: model.map(Arc::new),
            searches: Arc::new(Semaphore::new(search::CONCURRENT_SEARCHES)),
            search_index: Default::default(),
            loading: Default::default(),
            asked: Default::default(),
            answered: Default::default(),
        }
    }
}
