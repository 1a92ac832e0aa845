//! When each token was last used. A request only notes the time in memory, and a job saves it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mcpdepot_manifests::api::Time;

/// The times that have not been saved yet, by the token's id.
#[derive(Default)]
pub(crate) struct TokenUse(Mutex<HashMap<String, Time>>);

impl TokenUse {
    pub(super) fn note(&self, id: &str) {
        self.times().insert(id.to_owned(), Time::now());
    }

    pub(super) fn of(&self, id: &str) -> Option<Time> {
        self.times().get(id).copied()
    }

    pub(crate) fn unsaved(&self) -> HashMap<String, Time> {
        self.times().clone()
    }

    pub(crate) fn mark_saved(&self, saved: &HashMap<String, Time>) {
        self.times().retain(|id, time| saved.get(id) != Some(time));
    }

    fn times(&self) -> MutexGuard<'_, HashMap<String, Time>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
