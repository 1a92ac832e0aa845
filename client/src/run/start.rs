//! Carries out a launch plan, by starting a local connector's process or a bridge to a remote one.

use std::io;
use std::process::ExitStatus;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::Launcher;
use super::bridge::{Bridge, Endpoint};
use super::error::{Result, RunError};
use super::plan::{LaunchPlan, Secrets};
use crate::pull::Pulled;
use crate::sandbox::Prepared;
use crate::sandbox::proxy::Proxy;
use crate::sys::{ProcessGroup, Tail, TailReader, process};

/// The buffer size of each in-memory pipe to a bridge. It matches that of an ordinary OS pipe.
const PIPE_SIZE: usize = 64 * 1024;

/// The stream on which a connector receives messages.
pub(crate) type Input = Box<dyn AsyncWrite + Send + Sync + Unpin>;
/// The stream on which a connector sends messages.
pub(crate) type Output = Box<dyn AsyncRead + Send + Sync + Unpin>;

/// A connector that has been started. Dropping this kills its processes, or ends its bridge.
pub(crate) struct Server {
    backend: Backend,
    secrets: Secrets,
}

enum Backend {
    Process {
        group: ProcessGroup,
        stderr: TailReader,
        _proxy: Option<Proxy>,
    },
    /// Dropping `stop` makes `task` end the remote session. The task returns the last failure.
    Bridge {
        stop: oneshot::Sender<()>,
        task: JoinHandle<Option<RunError>>,
    },
}

#[derive(Default)]
pub(crate) struct Stopped {
    /// The exit status, if there was a process and it ended without a signal from us.
    pub status: Option<ExitStatus>,
    /// The end of the process's stderr, with secrets redacted.
    pub stderr: Tail,
    /// Why the bridge to a remote connector failed, if it did.
    pub failure: Option<RunError>,
}

impl Server {
    /// Returns the end of what the connector has written to stderr so far, with secrets redacted.
    pub(crate) fn stderr(&self) -> Tail {
        match &self.backend {
            Backend::Process { stderr, .. } => self.secrets.redact_tail(stderr.so_far()),
            Backend::Bridge { .. } => Tail::default(),
        }
    }

    /// Stops the connector. Close its input first, so that it can exit by itself.
    pub(crate) async fn stop(self) -> Stopped {
        match self.backend {
            Backend::Process { group, stderr, _proxy } => Stopped {
                status: group.stop().await,
                stderr: self.secrets.redact_tail(stderr.finish().await),
                failure: None,
            },
            Backend::Bridge { stop, task } => {
                drop(stop);
                let failure =
                    task.await.unwrap_or_else(|panic| Some(io::Error::from(panic).into()));
                Stopped { failure, ..Stopped::default() }
            }
        }
    }
}

impl Launcher {
    /// Starts a connector with pipes for its streams, and keeps the last `stderr_size` bytes of its
    /// stderr. If `reports_failures` is true, a bridge reports each failed request as a warning.
    pub(crate) fn start(
        &self,
        plan: &LaunchPlan,
        stderr_size: usize,
        reports_failures: bool,
    ) -> Result<(Server, Input, Output)> {
        let (backend, input, output) = match plan {
            LaunchPlan::Program(program) => {
                let Prepared { command, proxy } = program.prepare()?;
                let mut group = ProcessGroup::spawn(command.into())?;
                let stderr = TailReader::new(group.child.stderr().take(), stderr_size);
                let pipes = group.child.stdin().take().zip(group.child.stdout().take());
                let (input, output) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
                (
                    Backend::Process { group, stderr, _proxy: proxy },
                    Box::new(input) as Input,
                    Box::new(output) as Output,
                )
            }
            LaunchPlan::Remote(endpoint) => self.start_bridge(endpoint.clone(), reports_failures),
        };
        Ok((Server { backend, secrets: plan.secrets().clone() }, input, output))
    }

    fn start_bridge(
        &self,
        endpoint: Box<Endpoint>,
        reports_failures: bool,
    ) -> (Backend, Input, Output) {
        let [(input, requests), (output, answers)] = [(); 2].map(|()| tokio::io::duplex(PIPE_SIZE));
        let ((stop, stopped), config) = (oneshot::channel(), self.config.clone());
        let task = tokio::spawn(async move {
            let bridge = match Bridge::new(&config, &endpoint, reports_failures) {
                Ok(bridge) => bridge,
                Err(error) => return Some(error),
            };
            let error = tokio::select! {
                served = bridge.serve(requests, answers) => served.err(),
                _ = stopped => None,
            };
            // Ignore I/O errors. An in-memory pipe fails only when its other end is closed, which
            // is a normal way to stop.
            bridge.close().await.or(error.filter(|error| !matches!(error, RunError::Io(_))))
        });
        (Backend::Bridge { stop, task }, Box::new(input), Box::new(output))
    }

    /// Runs a connector on this process's own standard streams. A local connector receives this
    /// process's signals, and its exit code becomes this process's exit code.
    pub(crate) async fn run_on_stdio(&self, pulled: &Pulled, plan: &LaunchPlan) -> Result<()> {
        match plan {
            LaunchPlan::Program(program) => {
                // While the connector holds these locks, its files are not removed.
                let locks =
                    pulled.locks.iter().chain(program.confinement.iter().map(|(_, lock)| lock));
                Err(RunError::Io(match program.prepare()? {
                    Prepared { command, proxy: None } => process::hand_over(command, locks),
                    Prepared { command, proxy: Some(_running) } => {
                        process::hand_over_and_stay(command, locks)
                    }
                }))
            }
            LaunchPlan::Remote(endpoint) => {
                let bridge = Bridge::new(&self.config, endpoint, true)?;
                let served = bridge.serve(tokio::io::stdin(), tokio::io::stdout()).await;
                bridge.close().await.map_or(served, Err)
            }
        }
    }
}
