//! The server's log, on stderr.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use mcpdepot_registry::LogFormat;
use tracing_subscriber::EnvFilter;

use crate::sys::variable;

/// Lines that come faster than this go out together, since a write takes as long as a request.
const GAP: Duration = Duration::from_millis(1);
const LONGEST_WAIT: Duration = Duration::from_millis(50);

static WAITING: Mutex<Lines> = Mutex::new(Lines { text: Vec::new(), written_at: None });

struct Lines {
    text: Vec<u8>,
    written_at: Option<Instant>,
}

impl Lines {
    fn waiting() -> MutexGuard<'static, Self> {
        WAITING.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_out(&mut self) {
        // A log that cannot be written, as on a full disk, must not take requests down with it.
        drop(io::stderr().write_all(&self.text));
        self.text.clear();
        self.written_at = Some(Instant::now());
    }
}

struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut lines = Lines::waiting();
        lines.text.extend(line);
        if lines.written_at.is_none_or(|then| then.elapsed() > GAP) {
            lines.write_out();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Dropping it writes the last lines.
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
                std::thread::sleep(LONGEST_WAIT);
                Lines::waiting().write_out();
            }
        });
        Self
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        Lines::waiting().write_out();
    }
}
