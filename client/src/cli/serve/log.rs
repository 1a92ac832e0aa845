//! The server's log, on stderr. A request only appends to a buffer, and one thread writes that. So
//! a reader of stderr that is slow or stuck cannot hold up the server. It loses lines instead.
//!
//! `tracing-appender` is not used, because it can lose lines at a clean exit, prints complaints to
//! stdout, where `--json` output goes, and allocates and sends each line separately.

use std::io::{self, IsTerminal, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpdepot_registry::LogFormat;
use tracing_subscriber::EnvFilter;

use crate::sys::variable;

/// The pause after each write, in which lines gather. A write takes as long as serving a request.
const WRITE_INTERVAL: Duration = Duration::from_millis(5);
/// While this many bytes wait to be written, further lines are dropped.
const MAX_BUFFER_SIZE: usize = 4 << 20;
/// How long the last lines may take to be written when the server stops.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer { text: Vec::new(), dropped: 0, is_idle: true });
/// Signals each change of [`Buffer::is_idle`].
static CHANGED: Condvar = Condvar::new();

struct Buffer {
    text: Vec<u8>,
    /// How many lines have been dropped since that was last reported.
    dropped: u64,
    /// Whether everything has been written.
    is_idle: bool,
}

impl Buffer {
    fn lock() -> MutexGuard<'static, Self> {
        BUFFER.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut buffer = Buffer::lock();
        match buffer.text.len() < MAX_BUFFER_SIZE {
            true => buffer.text.extend(line),
            false => buffer.dropped += 1,
        }
        if std::mem::take(&mut buffer.is_idle) {
            CHANGED.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_to_stderr() -> ! {
    let mut text = Vec::new();
    loop {
        let mut buffer = Buffer::lock();
        if buffer.text.is_empty() {
            buffer.is_idle = true;
            CHANGED.notify_all();
            buffer = CHANGED
                .wait_while(buffer, |buffer| buffer.is_idle)
                .unwrap_or_else(PoisonError::into_inner);
        }
        std::mem::swap(&mut text, &mut buffer.text);
        let dropped = std::mem::take(&mut buffer.dropped);
        drop(buffer);
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "lines are missing from this log, because it was not read fast enough"
            );
        }
        // A log that cannot be written, as on a full disk, must not stop the server.
        drop(io::stderr().write_all(&text));
        text.clear();
        std::thread::sleep(WRITE_INTERVAL);
    }
}

/// The running log. Dropping it waits for the lines that are still buffered.
pub(super) struct Log;

impl Log {
    pub(super) fn start(format: LogFormat, quiet: bool) -> Self {
        let default = if quiet { "warn" } else { "info,actix_server=warn,sqlx=warn" };
        let filter = EnvFilter::new(variable("MCPDEPOT_LOG").as_deref().unwrap_or(default));
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
        let log = log.with_writer(|| Writer);
        match format {
            LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
        }
        std::thread::spawn(write_to_stderr);
        Self
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        drop(CHANGED.wait_timeout_while(Buffer::lock(), EXIT_TIMEOUT, |buffer| !buffer.is_idle));
    }
}
