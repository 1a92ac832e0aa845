//! A short-lived cache for the results of queries.
//!
//! A change that this server makes invalidates an entry at once. Every entry also expires after
//! half a second, which is how other servers' changes take effect. Errors, including "not found",
//! are not cached.

use std::hash::Hash;
use std::time::Instant;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::db::MAX_STALENESS;
use crate::error::Result;

/// Roughly how many bytes an entry takes in addition to its content.
const OVERHEAD: usize = 1024;

pub(crate) struct ReadCache<K, V>(Cache<K, Entry<V>, BySize<V>>);

#[derive(Clone)]
struct Entry<V> {
    value: V,
    generation: u64,
    asked_at: Instant,
}

#[derive(Clone)]
struct BySize<V>(fn(&V) -> usize);

impl<K, V> Weighter<K, Entry<V>> for BySize<V> {
    fn weight(&self, _: &K, entry: &Entry<V>) -> u64 {
        (OVERHEAD + self.0(&entry.value)) as u64
    }
}

impl<K: Clone + Eq + Hash, V: Clone> ReadCache<K, V> {
    /// A cache of at most `bytes`, in which `size` gives the size of a value's content.
    pub(crate) fn new(bytes: u64, size: fn(&V) -> usize) -> Self {
        Self(Cache::with_weighter(256, bytes, BySize(size)))
    }

    /// Returns the value cached for `key`, if it has not expired and is from this `generation`.
    /// Otherwise calls `find`, and caches its result.
    pub(crate) async fn get(
        &self,
        key: &K,
        generation: u64,
        find: impl AsyncFnOnce() -> Result<V>,
    ) -> Result<V> {
        let asked_at = Instant::now();
        let holds = |kept: &Entry<V>| {
            kept.generation == generation && asked_at < kept.asked_at + MAX_STALENESS
        };
        if let Some(kept) = self.0.get(key).filter(holds) {
            return Ok(kept.value);
        }
        // Boxing keeps the query's large future out of requests that are answered from the cache.
        let value = Box::pin(find()).await?;
        self.0.insert(key.clone(), Entry { value: value.clone(), generation, asked_at });
        Ok(value)
    }
}
