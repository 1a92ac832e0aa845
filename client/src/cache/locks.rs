//! Waiting for the cache's locks. The process that holds one may be stalled or suspended, so a long
//! wait is never silent.

use std::fs::{File, TryLockError};
use std::io;
use std::time::{Duration, Instant};

use mcpdepot_manifests::Digest;

use super::{Cache, LOCKS};
use crate::config::Reporter;
use crate::sys::atomic;

/// How long a wait lasts before the user is told of it.
const QUIET_TIME: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub(super) enum Sharing {
    Shared,
    Exclusive,
}

/// Returns false if someone else holds the lock.
fn try_lock(file: &File, sharing: Sharing) -> io::Result<bool> {
    let attempt = match sharing {
        Sharing::Shared => file.try_lock_shared(),
        Sharing::Exclusive => file.try_lock(),
    };
    match attempt {
        Err(TryLockError::WouldBlock) => Ok(false),
        attempt => Ok(attempt.map(|()| true)?),
    }
}

/// Locks `file`, however long that takes.
pub(super) fn lock(file: File, sharing: Sharing, reporter: &Reporter) -> io::Result<File> {
    let started = Instant::now();
    while started.elapsed() < QUIET_TIME {
        if try_lock(&file, sharing)? {
            return Ok(file);
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    reporter.note(
        "Waiting for another mcpdepot to finish with the cache. If you have suspended one, resume or end it.",
    );
    match sharing {
        Sharing::Shared => file.lock_shared(),
        Sharing::Exclusive => file.lock(),
    }
    .map(|()| file)
}

impl Cache {
    fn lock_file(&self, key: &Digest, purpose: &str) -> io::Result<File> {
        atomic::lock_file(&self.path(LOCKS, key).with_extension(purpose))
    }

    /// Takes the lock that every user of a tree shares.
    pub(crate) fn lock_for_use(&self, key: &Digest) -> io::Result<File> {
        lock(self.lock_file(key, "use")?, Sharing::Shared, &self.reporter)
    }

    /// Takes an exclusive lock that stops anyone from using a tree. Returns `None` if the tree is
    /// in use.
    pub(super) fn lock_if_unused(&self, key: &Digest) -> io::Result<Option<File>> {
        self.try_lock_job(key, "use")
    }

    /// Takes the exclusive lock for checking or replacing a tree.
    pub(crate) fn lock_tree(&self, key: &Digest) -> io::Result<File> {
        lock(self.lock_file(key, "unpack")?, Sharing::Exclusive, &self.reporter)
    }

    pub(super) fn try_lock_job(&self, key: &Digest, job: &str) -> io::Result<Option<File>> {
        let file = self.lock_file(key, job)?;
        Ok(try_lock(&file, Sharing::Exclusive)?.then_some(file))
    }

    /// Takes the lock for doing `job`, such as a download, on `key`. It only saves work from being
    /// done twice. So this gives up and returns `None` once `progress` has not changed for `patience`.
    pub(crate) async fn lock_job(
        &self,
        (key, job): (&Digest, &str),
        patience: Duration,
        progress: impl Fn() -> u64,
    ) -> io::Result<Option<File>> {
        let (file, started) = (self.lock_file(key, job)?, Instant::now());
        let (mut seen, mut seen_at, mut has_told) = (None, started, false);
        while !try_lock(&file, Sharing::Exclusive)? {
            let now = Some(progress());
            if now != seen {
                (seen, seen_at) = (now, Instant::now());
            } else if seen_at.elapsed() > patience {
                self.reporter.note(&format!(
                    "Another mcpdepot's {job} has stalled, so this one goes on without it."
                ));
                return Ok(None);
            }
            if started.elapsed() > QUIET_TIME && !std::mem::replace(&mut has_told, true) {
                self.reporter
                    .note(&format!("Waiting for another mcpdepot to finish the same {job}."));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(Some(file))
    }
}
