//! What this machine knows of one connector's revocations, and when it last asked each source.
//!
//! Knowledge only grows. A source that lacks a record cannot make the machine forget it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::signature::PublicKey;
use mcpdepot_manifests::status::{Revocation, Status};
use mcpdepot_manifests::{Digest, Reference, Registry};
use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::config::{Home, Identity, state_file};
use crate::sys::writable_or_substitute;

/// After a source has failed at once, a start leaves it alone for at most this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_mins(1);
/// After a source has kept a command waiting, it is left alone for this long, whatever the
/// settings.
const PAUSE_AFTER_TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Knowledge {
    pub status: Status,
    sources: BTreeMap<Registry, Source>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Source {
    asked_at: Time,
    attempt: Attempt,
    etag: Option<String>,
}

/// How a request for a status ended.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Attempt {
    Answered,
    Failed,
    /// No answer came within this time.
    TimedOut(#[serde(with = "humantime_serde")] Duration),
}

/// The outcome of asking one source.
pub(crate) struct Heard {
    pub source: Registry,
    pub attempt: Attempt,
    /// This is empty unless the source answered.
    pub status: Status,
    pub etag: Option<String>,
}

fn path(home: &Home, connector: &Reference) -> PathBuf {
    home.status_of(&Identity::of(connector))
}

/// Where new knowledge is stored, which is among the temporary files if the home is read-only.
fn writable_path(usual: &Path) -> io::Result<PathBuf> {
    let folder = writable_or_substitute(usual.parent().unwrap_or(usual))?;
    Ok(folder.join(usual.file_name().unwrap_or_default()))
}

impl Knowledge {
    /// A file that cannot be read is an error, because it may have held a revocation.
    pub(crate) fn load(home: &Home, connector: &Reference) -> Result<Self> {
        let usual = path(home, connector);
        let stored: Self = state_file::read(&usual)?.unwrap_or_default();
        let Some(substitute) = writable_path(&usual).ok().filter(|path| *path != usual) else {
            return Ok(stored);
        };
        let Some(mut newer) = state_file::read::<Self>(&substitute)? else { return Ok(stored) };
        newer.status.take_revocations(&stored.status, |_, _| true);
        Ok(newer)
    }

    /// Adds what was `heard` to the stored knowledge, and returns the result.
    pub(crate) fn save(
        home: &Home,
        connector: &Reference,
        heard: &[Heard],
        keys: &[PublicKey],
    ) -> Result<Self> {
        let earlier = Self::load(home, connector)?;
        Ok(state_file::update(&writable_path(&path(home, connector))?, |known: &mut Self| {
            // The file may be a new substitute, or lack what the home has learnt since.
            if known.sources.is_empty() {
                known.clone_from(&earlier);
            }
            known.status.take_revocations(&earlier.status, |_, _| true);
            known.add(connector, heard, keys);
            known.clone()
        })?)
    }

    /// Takes revocations from any source. An undo has to come from the connector's own registry, or
    /// be signed by one of `keys`.
    pub(crate) fn add(&mut self, connector: &Reference, heard: &[Heard], keys: &[PublicKey]) {
        for Heard { source, attempt, status, etag } in heard {
            let is_own = connector
                .registry
                .as_ref()
                .is_some_and(|own| own.canonical() == source.canonical());
            let may_undo = |digest: &Digest, undo: &Revocation| {
                is_own
                    || keys.iter().any(|key| undo.is_signed_by(key, &connector.repository, digest))
            };
            self.status.take_revocations(status, may_undo);
            // A mirror that takes itself for the origin gives its own times, which say nothing.
            let has_origins_times = is_own || status.mirrored;
            let as_of = status.as_of.filter(|_| has_origins_times);
            self.status.as_of = self.status.as_of.max(as_of.map(|time| time.min(Time::now())));
            for (digest, time) in status.published.iter().filter(|_| has_origins_times) {
                if is_own || !self.status.published.contains_key(digest) {
                    self.status.published.insert(digest.clone(), *time);
                }
            }
            // Ask for the whole status again if an undo was refused, since its key may be trusted
            // later.
            let has_refused = status
                .revocations
                .iter()
                .any(|(digest, record)| record.supersedes(self.status.revocations.get(digest)));
            let etag = match attempt {
                Attempt::Answered => etag.clone().filter(|_| !has_refused),
                _ => self.etag(source).map(str::to_owned),
            };
            self.sources.insert(
                source.canonical(),
                Source { asked_at: Time::now(), attempt: *attempt, etag },
            );
        }
    }

    pub(crate) fn etag(&self, source: &Registry) -> Option<&str> {
        self.sources.get(&source.canonical())?.etag.as_deref()
    }

    /// Whether to ask `source`, if answers are good for `max_age` and we would wait for `timeout`.
    pub(crate) fn is_due(&self, source: &Registry, max_age: Duration, timeout: Duration) -> bool {
        let Some(Source { asked_at, attempt, .. }) = self.sources.get(&source.canonical()) else {
            return true;
        };
        let pause = match *attempt {
            Attempt::Answered => max_age,
            Attempt::TimedOut(waited) if waited >= timeout => PAUSE_AFTER_TIMEOUT,
            Attempt::TimedOut(_) | Attempt::Failed => max_age.min(PAUSE_AFTER_FAILURE),
        };
        // A time in the future means that the clock has been set back.
        !(*asked_at..asked_at.plus(pause)).contains(&Time::now())
    }
}
