//! Tells the user of the connections that a connector was refused, and keeps the latest for `doctor`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use mcpdepot_manifests::connector::{HostPattern, WEB_PORTS};
use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::config::{Config, Identity, Reporter, state_file};
use crate::sandbox::proxy::{Failure, Policy, Refusal};
use crate::sys::shell_word;

/// The number of different failures that are reported for one start.
const MAX_REPORTED: usize = 100;
/// The number of refused hosts that are kept for each connector.
const MAX_KEPT: usize = 20;
/// How long `doctor` lists a refused host.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The last time that a connector was refused a host.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Refused {
    /// The host, in the form in which it would be granted.
    pub host: String,
    pub reason: Refusal,
    #[serde(with = "humantime_serde")]
    pub at: SystemTime,
    /// The command that would allow it, if any can.
    pub remedy: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct RefusedFile {
    /// The oldest comes first.
    refused: Vec<Refused>,
}

pub(crate) struct NetworkLog {
    reporter: Reporter,
    /// The connector and the file for its refusals. A probe has neither.
    owner: Option<(Identity, PathBuf)>,
    reported: Mutex<BTreeSet<String>>,
    /// The hosts that a probe was refused.
    tried: Mutex<BTreeSet<String>>,
    has_listened: AtomicBool,
}

impl NetworkLog {
    /// Creates the log for one start. With no `connector` it is a probe's log, which does not print
    /// refusals but collects them for [`Self::tried`].
    pub(crate) fn new(config: &Config, connector: Option<&Identity>) -> Self {
        Self {
            reporter: config.reporter.clone(),
            owner: connector.map(|identity| (identity.clone(), config.home.refused_of(identity))),
            reported: Mutex::default(),
            tried: Mutex::default(),
            has_listened: AtomicBool::default(),
        }
    }

    /// Reports `failure`, unless it has been reported for this start. The connector chooses the
    /// names that it asks for, so `redact` must remove its secrets from them.
    pub(super) fn record(&self, failure: &Failure, redact: impl Fn(&str) -> String) {
        if self.owner.is_none() && matches!(failure, Failure::Listening) {
            return self.has_listened.store(true, Ordering::Relaxed);
        }
        let Failure::Refused(host, reason) = failure else {
            let message = redact(&failure.to_string());
            return self.once(&message, || self.reporter.warn(&message));
        };
        // One grant allows both ports of the web, so they count as one refusal.
        let port = host.port.filter(|port| !WEB_PORTS.contains(port));
        let host = HostPattern { port, ..host.clone() };
        let message = redact(&Failure::Refused(host.clone(), *reason).to_string());
        self.once(&message, || self.record_refusal(&message, redact(&host.to_string()), *reason));
    }

    /// Calls `report` if `message` is new, and if not too many have come before it.
    fn once(&self, message: &str, report: impl FnOnce()) {
        let mut reported = self.reported.lock().unwrap_or_else(PoisonError::into_inner);
        if reported.len() <= MAX_REPORTED && reported.insert(message.to_owned()) {
            match reported.len() > MAX_REPORTED {
                true => self
                    .reporter
                    .warn("the connector's further failed connections are not reported"),
                false => report(),
            }
        }
    }

    fn record_refusal(&self, message: &str, host: String, reason: Refusal) {
        let Some((connector, file)) = &self.owner else {
            self.tried.lock().unwrap_or_else(PoisonError::into_inner).insert(host);
            return;
        };
        // A host from which a secret was removed does not parse, and cannot be granted.
        let can_be_granted = reason != Refusal::LinkLocal && host.parse::<HostPattern>().is_ok();
        let remedy = can_be_granted.then(|| {
            format!("mcpdepot grant {} --allow-network={}", connector.word(), shell_word(&host))
        });
        self.reporter.warn(&match &remedy {
            Some(command) => format!("{message}; to allow it from its next start, run `{command}`"),
            None => message.to_owned(),
        });
        let saved = state_file::update(file, |RefusedFile { refused }| {
            refused.retain(|earlier| earlier.host != host);
            refused.push(Refused { host, reason, at: SystemTime::now(), remedy });
            refused.drain(..refused.len().saturating_sub(MAX_KEPT));
        });
        if let Err(error) = saved {
            self.reporter.warn(&format!("cannot save the refusal for `doctor`: {error}"));
        }
    }

    /// Returns the hosts that a probe tried to reach and was refused, sorted by name.
    pub(crate) fn tried(&self) -> Vec<String> {
        self.tried.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }

    /// Whether a probe tried to listen on a port.
    pub(crate) fn has_listened(&self) -> bool {
        self.has_listened.load(Ordering::Relaxed)
    }

    /// Returns the recent refusals of all the connector's starts, the latest first. Leaves out those
    /// that `policy` would now allow.
    pub(super) fn recent(&self, policy: &Policy) -> Result<Vec<Refused>> {
        let Some((_, file)) = &self.owner else { return Ok(Vec::new()) };
        let RefusedFile { mut refused } = state_file::read(file)?.unwrap_or_default();
        refused.retain(|Refused { host, reason, at, .. }| {
            at.elapsed().unwrap_or_default() < MAX_AGE
                && !host.parse().is_ok_and(|host| policy.now_allows(&host, *reason))
        });
        refused.reverse();
        Ok(refused)
    }
}
