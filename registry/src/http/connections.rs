//! The open connections, and the limits on their number.
//!
//! At a limit, the connection that has been idle the longest is closed to make room. So idle
//! connections never keep anyone out. A new one is refused only if all the others are busy.

use std::collections::HashMap;
use std::net::{IpAddr, Shutdown};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use socket2::Socket;
use tokio::time::Instant;

use crate::settings::Settings;
use crate::sys::raise_file_limit;

/// A connection takes two file descriptors, and its request may open a blob. The fourth is for the
/// connections that are being opened and closed.
const FILES_PER_CONNECTION: u64 = 4;
/// The file descriptors for the database, the bucket and everything else.
const OTHER_FILES: u64 = 128;

pub(super) struct Connection {
    /// A second handle to the socket, with which any thread can close it.
    socket: Socket,
    address: IpAddr,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy)]
pub(super) struct Activity {
    /// Since when we have been waiting for the client; `None` while it is waiting for us.
    pub waiting_since: Option<Instant>,
    pub has_request: bool,
}

impl Connection {
    pub(super) fn activity(&self) -> MutexGuard<'_, Activity> {
        self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn idle_since(&self) -> Option<Instant> {
        let Activity { waiting_since, has_request } = *self.activity();
        waiting_since.filter(|_| !has_request)
    }

    pub(super) fn close(&self) {
        // This fails only if the client has just closed the connection itself.
        drop(self.socket.shutdown(Shutdown::Both));
    }
}

pub(super) struct Connections {
    /// The limit on all connections. It is lower than the setting if there are too few descriptors.
    pub max: usize,
    settings: Arc<Settings>,
    /// The key is the connection's address in memory.
    open: Mutex<HashMap<usize, Arc<Connection>>>,
}

/// Counts a connection as open until it is dropped.
pub(super) struct Admitted {
    pub connection: Arc<Connection>,
    all: Arc<Connections>,
}

fn key(connection: &Arc<Connection>) -> usize {
    Arc::as_ptr(connection).addr()
}

impl Connections {
    /// Also raises this process's limit on open files, as far as that is needed and allowed.
    pub(super) fn new(settings: Arc<Settings>) -> Self {
        let wanted = u64::from(settings.max_connections.get());
        let files = raise_file_limit(wanted * FILES_PER_CONNECTION + OTHER_FILES);
        let max = (files.saturating_sub(OTHER_FILES) / FILES_PER_CONNECTION).clamp(1, wanted);
        if max < wanted {
            tracing::info!(
                "this process may open only {files} files, so it accepts at most {max} connections at once; \
                 `ulimit -n` or systemd's LimitNOFILE raises that"
            );
        }
        Self { max: max as usize, settings, open: Mutex::default() }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<usize, Arc<Connection>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a new connection, or closes it if there is no room.
    pub(super) fn admit(self: &Arc<Self>, socket: Socket, address: IpAddr) -> Option<Admitted> {
        let activity = Activity { waiting_since: Some(Instant::now()), has_request: false }.into();
        let (connection, mut open) =
            (Arc::new(Connection { socket, address, activity }), self.open());
        let own = || open.values().filter(|other| other.address == address);
        let per_address =
            self.settings.connections_per_address.filter(|_| !self.settings.is_proxy(address));
        let is_crowded = per_address.is_some_and(|max| own().count() >= max.get() as usize);
        if is_crowded || open.len() >= self.max {
            let rivals = open.values().filter(|other| !is_crowded || other.address == address);
            let idlest = rivals.filter_map(|other| Some((other.idle_since()?, key(other)))).min();
            let Some(closed) = idlest.and_then(|(_, key)| open.remove(&key)) else {
                let setting =
                    if is_crowded { "connections_per_address" } else { "max_connections" };
                tracing::warn!(client = %address, "refused a connection, because of `{setting}`");
                connection.close();
                return None;
            };
            closed.close();
        }
        open.insert(key(&connection), Arc::clone(&connection));
        Some(Admitted { connection, all: Arc::clone(self) })
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.all.open().remove(&key(&self.connection));
    }
}
