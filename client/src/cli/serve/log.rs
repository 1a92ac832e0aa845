//! The server's log, on stderr.
//!
//! This buffers lines itself instead of using `tracing-appender`, which can lose lines at a clean
//! exit. Its guard waits only about a second for a slow reader of stderr, and if its queue is full
//! it prints a complaint to stdout, where `--json` output goes. It also allocates each line and
//! sends it to another thread, where this only appends to a buffer.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mcpdepot_registry::LogFormat;
use tracing_subscriber::EnvFilter;

use crate::sys::variable;

/// A line that comes sooner than this after the last write is buffered, because writing to stderr
/// takes as long as serving a request.
const MIN_WRITE_INTERVAL: Duration = Duration::from_millis(1);
/// The longest that a line stays in the buffer.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer { text: Vec::new(), written_at: None });

struct Buffer {
    text: Vec<u8>,
    written_at: Option<Instant>,
}

impl Buffer {
    fn lock() -> MutexGuard<'static, Self> {
        BUFFER.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn flush(&mut self) {
        // A log that cannot be written, as on a full disk, must not make requests fail.
        drop(io::stderr().write_all(&self.text));
        self.text.clear();
        self.written_at = Some(Instant::now());
    }
}

struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut buffer = Buffer::lock();
        buffer.text.extend(line);
        if buffer.written_at.is_none_or(|then| then.elapsed() > MIN_WRITE_INTERVAL) {
            buffer.flush();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The running log. Dropping it writes the lines that are still buffered.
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
        std::thread::spawn(|| {
            loop {
                std::thread::sleep(FLUSH_INTERVAL);
                Buffer::lock().flush();
            }
        });
        Self
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        Buffer::lock().flush();
    }
}
