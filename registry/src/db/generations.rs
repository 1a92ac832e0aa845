//! Counters that let a cache detect, without a query, that this server has committed a change.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use mcpdepot_manifests::Repository;

/// How long a server may reuse the result of a query. Generations count only this server's
/// changes, so this is how long another server's change can take to have an effect here.
pub(crate) const MAX_STALENESS: Duration = Duration::from_millis(500);
const SLOTS: usize = 1024;

/// Counts committed changes. A change to a repository's content advances that repository's counter,
/// which it shares with others that hash to the same slot. Every other change advances `rest`.
pub(crate) struct Generations {
    hasher: RandomState,
    repositories: [AtomicU64; SLOTS],
    rest: AtomicU64,
}

impl Generations {
    pub(super) fn new() -> Self {
        let repositories = [const { AtomicU64::new(0) }; SLOTS];
        Self { hasher: RandomState::new(), repositories, rest: AtomicU64::new(0) }
    }

    /// A number that grows whenever a cached result about `repository` may be out of date. With
    /// `None`, it covers results about tokens and permissions.
    pub(crate) fn of(&self, repository: Option<&Repository>) -> u64 {
        let own = repository.map_or(0, |name| self.count(name.as_str()).load(Ordering::Acquire));
        own + self.rest.load(Ordering::Acquire)
    }

    pub(super) fn advance(&self, repository: Option<&str>) {
        repository.map_or(&self.rest, |name| self.count(name)).fetch_add(1, Ordering::Release);
    }

    fn count(&self, repository: &str) -> &AtomicU64 {
        &self.repositories[self.hasher.hash_one(repository) as usize % SLOTS]
    }
}
