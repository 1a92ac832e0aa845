//! The limit on failed logins from one address.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

const WINDOW: Duration = Duration::from_secs(60);
/// Failures are counted for at most this many addresses in one window. Any further addresses share
/// a single counter.
const MAX_ADDRESSES: usize = 100_000;
const OVERFLOW_KEY: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

pub(crate) struct Throttle {
    allowed: u32,
    state: Mutex<State>,
}

struct State {
    window_start: Instant,
    failures: HashMap<IpAddr, u32>,
    /// Addresses that have already logged in with a token that a person chose. They know that
    /// token, so they are not guessing it.
    proven: HashSet<IpAddr>,
}

impl Throttle {
    pub(crate) fn new(allowed: u32) -> Self {
        let (failures, proven) = Default::default();
        Self {
            allowed,
            state: Mutex::new(State { window_start: Instant::now(), failures, proven }),
        }
    }

    /// Refuses an address that has reached its limit of failures.
    pub(crate) fn check(&self, address: IpAddr) -> Result<()> {
        let state = self.state();
        if state.failures.get(&state.key(address)).is_none_or(|count| *count < self.allowed) {
            return Ok(());
        }
        Err(Error::TooMany {
            why: "too many logins from this address have failed".to_owned(),
            retry_after: WINDOW.saturating_sub(state.window_start.elapsed()),
        })
    }

    /// Counts a failure, and returns the error to send: `error` normally, or "too many" once the
    /// address has reached its limit.
    pub(crate) fn fail(&self, address: IpAddr, error: Error) -> Error {
        let limited = self.check(address).err();
        let mut state = self.state();
        let key = state.key(address);
        let count = state.failures.entry(key).or_default();
        *count = count.saturating_add(1);
        limited.unwrap_or(error)
    }

    /// Counts `result` as a failure if it is a refusal.
    pub(crate) fn count<T>(&self, address: IpAddr, result: Result<T>) -> Result<T> {
        result.map_err(|error| if error.is_failure() { error } else { self.fail(address, error) })
    }

    /// Decides whether to accept a valid token that a person chose. It is refused if the address
    /// has reached its limit and has not logged in this way before, since this may be a lucky
    /// guess.
    pub(super) fn admit_guessable(&self, address: IpAddr) -> Result<()> {
        if !self.state().proven.contains(&address) {
            self.check(address)?;
            let mut state = self.state();
            if state.proven.len() < MAX_ADDRESSES {
                state.proven.insert(address);
            }
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.window_start.elapsed() >= WINDOW {
            state.window_start = Instant::now();
            state.failures = HashMap::new();
        }
        state
    }
}

impl State {
    /// The key under which failures are counted. IPv6 addresses are grouped by /64, because one
    /// subscriber controls that whole range.
    fn key(&self, address: IpAddr) -> IpAddr {
        let key = match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        let has_capacity = self.failures.len() < MAX_ADDRESSES || self.failures.contains_key(&key);
        if has_capacity { key } else { OVERFLOW_KEY }
    }
}
