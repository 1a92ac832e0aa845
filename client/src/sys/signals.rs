//! The signals that ask a command to stop.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Returns a future that resolves on SIGTERM, SIGINT or SIGHUP. The signal handlers are installed
/// before this function returns.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    let kinds = [SignalKind::terminate(), SignalKind::interrupt()];
    let kinds = kinds.into_iter().chain((!under_nohup()).then(SignalKind::hangup));
    let mut signals = kinds.map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures_util::future::select_all(signals.iter_mut().map(|one| Box::pin(one.recv()))).await;
    })
}

/// Whether this process ignores SIGHUP, as it does under `nohup`. Installing a handler would undo
/// that. Returns true if the system does not report which signals are ignored.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored
        .and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_none_or(|mask| mask & 1 == 1)
}
