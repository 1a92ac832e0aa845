//! Single flight: when several callers need the same thing from the upstream at once, only one
//! request is made, and they share its result.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// When this many results are stored, all that nobody is waiting for are dropped. They are fetched
/// again when needed.
const MAX_KEPT: usize = 100_000;

struct Entry<T> {
    value: T,
    given_at: Instant,
    good_for: Duration,
}

type Slot<T> = Arc<tokio::sync::Mutex<Option<Entry<T>>>>;

pub(super) struct SingleFlight<K, T>(Mutex<HashMap<K, Slot<T>>>);

impl<K, T> Default for SingleFlight<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, T: Clone> SingleFlight<K, T> {
    /// Returns the result for `key`. A stored result is reused if it has not expired, or if it
    /// arrived while this call was waiting. Otherwise this calls `ask`, which returns the result
    /// and how long it may be reused.
    pub(super) async fn get_or_fetch(&self, key: K, ask: impl AsyncFnOnce() -> (T, Duration)) -> T {
        let (arrived, slot) = (Instant::now(), self.slot(key));
        let mut slot = slot.lock().await;
        if let Some(Entry { value, given_at, good_for }) = &*slot
            && (*given_at > arrived || given_at.elapsed() < *good_for)
        {
            return value.clone();
        }
        let (value, good_for) = ask().await;
        slot.insert(Entry { value, given_at: Instant::now(), good_for }).value.clone()
    }

    fn slot(&self, key: K) -> Slot<T> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MAX_KEPT {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        Arc::clone(slots.entry(key).or_default())
    }
}
