//! [`RunningConnector`], the handle that [`Client::launch`](crate::Client::launch) returns.

use std::pin::Pin;
use std::process::ExitStatus;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::error::Error;
use crate::pull::Pulled;
use crate::run::{Input, LaunchPlan, Output, Server, Stopped};

/// A connector that is running. Write MCP messages to it and read its messages from it, one line
/// of JSON each, as with MCP's stdio transport. A remote connector works in the same way.
///
/// It has done no handshake yet: that is up to the host. [`tokio::io::split`] gives a separate
/// reader and writer, and shutting down the writer closes the connector's input.
///
/// Dropping it kills the connector and every process that the connector started. Until then, its
/// files are not removed from the cache.
pub struct RunningConnector {
    // The fields are dropped in this order, so the processes end before their locks are released.
    input: Option<Input>,
    output: Output,
    server: Server,
    /// It holds the lock on a confined connector's temporary folder.
    _plan: LaunchPlan,
    pulled: Pulled,
}

impl RunningConnector {
    pub(crate) fn new(
        (server, input, output): (Server, Input, Output),
        plan: LaunchPlan,
        pulled: Pulled,
    ) -> Self {
        Self { input: Some(input), output, server, _plan: plan, pulled }
    }

    /// What is running: its digest, its config and its folder.
    pub fn pulled(&self) -> &Pulled {
        &self.pulled
    }

    /// The end of what the connector has written to stderr so far, with its secrets redacted. The
    /// setting `call_stderr_size` says how much is kept. For a remote connector it is empty.
    pub fn stderr(&self) -> String {
        self.server.stderr().text
    }

    /// Closes the connector's input and gives it a second to exit, before it is terminated.
    ///
    /// Returns its exit status, or `None` if it had to be terminated or is remote. For a remote
    /// connector this ends the session, and it is an error if the handshake had failed.
    pub async fn stop(self) -> Result<Option<ExitStatus>, Error> {
        drop(self.input);
        let Stopped { status, failure, .. } = self.server.stop().await;
        failure.map_or(Ok(status), |error| Err(Error::new(error)))
    }

    fn input(&mut self) -> io::Result<Pin<&mut Input>> {
        Ok(Pin::new(self.input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?))
    }
}

impl AsyncRead for RunningConnector {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_read(context, buffer)
    }
}

impl AsyncWrite for RunningConnector {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.input()?.poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.input().map_or(Poll::Ready(Ok(())), |input| input.poll_flush(context))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(context))?;
        // A pipe to a process is closed only when it is dropped.
        self.input = None;
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for RunningConnector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningConnector")
            .field("reference", &self.pulled.reference)
            .finish_non_exhaustive()
    }
}
