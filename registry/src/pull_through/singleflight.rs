//! One question to the upstream, however many callers have it at once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Past this many answers, those that nobody is waiting for are forgotten, and asked for again.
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
    /// The answer to `key`: one that is still good, one that came while this call was waiting, or
    /// else that of `ask`, which also says how long it is good for.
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
