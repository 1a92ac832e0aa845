//! Limits on how often one address may do something: fail to log in, or make a request.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// At most this many addresses are counted in one window. Any further addresses share
/// a single counter.
const MAX_ADDRESSES: usize = 100_000;
const OVERFLOW_KEY: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

pub(crate) struct Throttle {
    allowed: u32,
    window: Duration,
    /// What an address is told at the limit.
    why: &'static str,
    state: Mutex<State>,
}

struct State {
    window_start: Instant,
    counts: HashMap<IpAddr, u32>,
    /// Addresses that have already logged in with a token that a person chose. They know that
    /// token, so they are not guessing it.
    proven: HashSet<IpAddr>,
}

impl Throttle {
    pub(super) fn of_failed_logins(per_minute: u32) -> Self {
        Self::new(
            per_minute,
            Duration::from_mins(1),
            "too many logins from this address have failed",
        )
    }

    pub(super) fn of_requests(per_second: NonZeroU32) -> Self {
        let why = "this address makes too many requests (the setting `requests_per_second` raises the limit)";
        Self::new(per_second.get(), Duration::from_secs(1), why)
    }

    fn new(allowed: u32, window: Duration, why: &'static str) -> Self {
        let (counts, proven) = Default::default();
        let state = Mutex::new(State { window_start: Instant::now(), counts, proven });
        Self { allowed, window, why, state }
    }

    /// Refuses an address that has reached its limit.
    pub(crate) fn check(&self, address: IpAddr) -> Result<()> {
        let state = self.state();
        if state.counts.get(&state.key(address)).is_none_or(|count| *count < self.allowed) {
            return Ok(());
        }
        let retry_after = self.window.saturating_sub(state.window_start.elapsed());
        Err(Error::TooMany { why: self.why.to_owned(), retry_after })
    }

    /// Counts one attempt, and refuses it if the address had reached its limit.
    pub(crate) fn spend(&self, address: IpAddr) -> Result<()> {
        let allowed = self.check(address);
        let mut state = self.state();
        let key = state.key(address);
        let count = state.counts.entry(key).or_default();
        *count = count.saturating_add(1);
        allowed
    }

    /// Counts a failure, and returns the error to send: `error` normally, or "too many" once the
    /// address has reached its limit.
    pub(crate) fn fail(&self, address: IpAddr, error: Error) -> Error {
        self.spend(address).err().unwrap_or(error)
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
        if state.window_start.elapsed() >= self.window {
            state.window_start = Instant::now();
            state.counts = HashMap::new();
        }
        state
    }
}

impl State {
    /// The key under which an address is counted. IPv6 addresses are grouped by /64, because one
    /// subscriber controls that whole range.
    fn key(&self, address: IpAddr) -> IpAddr {
        let key = match address.to_canonical() {
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
            v4 => v4,
        };
        let has_capacity = self.counts.len() < MAX_ADDRESSES || self.counts.contains_key(&key);
        if has_capacity { key } else { OVERFLOW_KEY }
    }
}
