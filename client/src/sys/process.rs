//! Child processes. A child is killed at its deadline or when its handle is dropped, and only a
//! limited amount of its output is kept.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::native;

/// How long to wait for a program to exit after it is asked to, or for its pipes to close.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// The number of bytes of a program's output that are kept to show with an error.
pub(crate) const MAX_OUTPUT_SHOWN: usize = 16 * 1024;

/// A program and all the processes that it starts. Dropping this kills them, and so does the end
/// of this process.
pub(crate) struct ProcessGroup {
    pub child: Box<dyn ChildWrapper>,
    _watchdog: native::Watchdog,
}

impl ProcessGroup {
    /// Starts `command` with pipes for its standard streams.
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let add_program_path = cannot_start(command.as_std());
        let child = native::spawn_group(command).map_err(add_program_path)?;
        Ok(Self { _watchdog: native::Watchdog::of(&*child), child })
    }

    /// Waits for the program itself, and not for the processes that it has started.
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.inner_mut().wait().await
    }

    /// Stops a server whose stdin has been closed, in the order that MCP specifies: wait, send
    /// SIGTERM where that exists, then kill it. Returns the exit status if the server exited by
    /// itself.
    pub(crate) async fn stop(mut self) -> Option<ExitStatus> {
        if let Ok(status) = timeout(GRACE_PERIOD, self.wait()).await {
            return status.ok();
        }
        if native::ask_to_exit(&*self.child) {
            drop(timeout(GRACE_PERIOD, self.wait()).await);
        }
        None
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // This fails only if all the processes have ended.
        drop(self.child.start_kill());
    }
}

/// Gives this process's streams and `locks` to `command`, and makes its exit code this process's
/// own. Returns only if the command cannot be started.
pub(crate) fn hand_over<'a>(
    command: std::process::Command,
    locks: impl Iterator<Item = &'a File>,
) -> io::Error {
    cannot_start(&command)(native::hand_over(command, locks))
}

/// Like [`hand_over`], but this process stays until the command has ended, so that its other threads
/// can serve it.
pub(crate) fn hand_over_and_stay<'a>(
    command: std::process::Command,
    locks: impl Iterator<Item = &'a File>,
) -> io::Error {
    cannot_start(&command)(native::hand_over_and_stay(command, locks))
}

/// Returns a function that adds the program's path to an error from starting the program.
fn cannot_start(command: &std::process::Command) -> impl Fn(io::Error) -> io::Error + use<> {
    let program = command.get_program().to_owned();
    move |error| {
        io::Error::new(error.kind(), format!("cannot start {}: {error}", program.display()))
    }
}

/// The last part of a program's output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tail {
    pub text: String,
    /// Whether earlier output was discarded.
    pub cut: bool,
}

/// Reads a pipe in the background until it closes, and keeps only the last bytes.
pub(crate) struct TailReader {
    captured: Arc<Mutex<(VecDeque<u8>, bool)>>,
    reader: JoinHandle<()>,
}

impl TailReader {
    pub(crate) fn new(
        pipe: Option<impl AsyncRead + Unpin + Send + 'static>,
        max_bytes: usize,
    ) -> Self {
        let captured = Arc::new(Mutex::new((VecDeque::new(), false)));
        let shared = Arc::clone(&captured);
        let reader = tokio::spawn(async move {
            let (Some(mut pipe), mut buffer) = (pipe, vec![0; 64 * 1024]) else { return };
            while let Ok(length @ 1..) = pipe.read(&mut buffer).await {
                let (bytes, cut) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
                bytes.extend(&buffer[..length]);
                *cut |= bytes.drain(..bytes.len().saturating_sub(max_bytes)).len() > 0;
            }
        });
        Self { captured, reader }
    }

    /// Waits for the pipe to close, and returns the captured output. The wait is short, because a
    /// daemon that left the process group may keep the pipe open.
    pub(crate) async fn finish(mut self) -> Tail {
        drop(timeout(GRACE_PERIOD, &mut self.reader).await);
        self.reader.abort();
        self.so_far()
    }

    /// Returns the output that has been captured so far.
    pub(crate) fn so_far(&self) -> Tail {
        let (bytes, cut) = &mut *self.captured.lock().unwrap_or_else(PoisonError::into_inner);
        let is_continuation = |byte: &&u8| *cut && **byte & 0xc0 == 0x80;
        let start = bytes.iter().take(3).take_while(is_continuation).count();
        Tail { text: String::from_utf8_lossy(&bytes.make_contiguous()[start..]).into(), cut: *cut }
    }
}

/// The exit status and output of a program that has ended.
pub(crate) struct Finished {
    /// `None` if the program was killed at the deadline.
    pub status: Option<ExitStatus>,
    pub stdout: Tail,
    pub stderr: Tail,
}

impl Finished {
    pub(crate) fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// Returns the captured stdout, followed by the captured stderr.
    pub(crate) fn output(&self) -> String {
        [self.stdout.text.trim_end(), self.stderr.text.trim_end()].join("\n").trim().to_owned()
    }
}

/// Runs a program that needs no input, and kills it if it is still running at `deadline`.
pub(crate) async fn run(command: Command, deadline: Instant) -> io::Result<Finished> {
    let mut group = ProcessGroup::spawn(command)?;
    let stdout = TailReader::new(group.child.stdout().take(), MAX_OUTPUT_SHOWN);
    let stderr = TailReader::new(group.child.stderr().take(), MAX_OUTPUT_SHOWN);
    let status = timeout_at(deadline, group.wait()).await.ok().transpose()?;
    drop(group);
    Ok(Finished { status, stdout: stdout.finish().await, stderr: stderr.finish().await })
}
