//! Streams the body of an upload, and notices if the registry stops taking it.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::failure::Failure;
use super::repository::WRITE_TIMEOUT_FACTOR;

/// The end from which a request's body is fed.
pub(super) struct Feeder(mpsc::Sender<Bytes>);

/// Returns a request's body, and its feeder.
pub(super) fn channel() -> (Feeder, impl Stream<Item = Bytes> + Send + Sync + 'static) {
    let (sender, mut receiver) = mpsc::channel(1);
    (Feeder(sender), stream::poll_fn(move |context| receiver.poll_recv(context)))
}

impl Feeder {
    /// Passes `chunks` to the request, and tells `on_sent` the length of each. Run this at the same
    /// time as the request. It ends only if the source fails, or with a timeout.
    ///
    /// An upload may take any length of time, so the timeout applies to each chunk, and then to the
    /// wait for the response.
    pub(super) async fn feed<E>(
        self,
        mut chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
        timeout: Duration,
        mut on_sent: impl FnMut(u64),
    ) -> Result<Failure, E> {
        while let Some(chunk) = chunks.try_next().await? {
            let length = chunk.len() as u64;
            match tokio::time::timeout(timeout, self.0.send(chunk)).await {
                Ok(Ok(())) => on_sent(length),
                Ok(Err(_)) => break,
                Err(_) => return Ok(Failure::Timeout(timeout)),
            }
        }
        drop(self);
        tokio::time::sleep(timeout * WRITE_TIMEOUT_FACTOR).await;
        Ok(Failure::Timeout(timeout * WRITE_TIMEOUT_FACTOR))
    }
}
