//! A stage of an upload, such as hashing or writing, that works through a queue of batches on a
//! thread of its own. Each stage then runs at its own pace, and waits for no other.

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::error::Result;
use crate::sys::blocking;

/// How many batches a stage may fall behind.
const QUEUE_LENGTH: usize = 3;

/// Returns a queue, and a future that passes each batch from it to `work`. The future ends with
/// `state` when the queue is dropped, or at the first error.
///
/// A thread is used only while batches are waiting, so a slow sender does not occupy one.
pub(crate) fn stage<T: Send + 'static>(
    mut state: T,
    work: fn(&mut T, &[u8]) -> Result<()>,
) -> (mpsc::Sender<Bytes>, impl Future<Output = Result<T>>) {
    let (sender, mut queue) = mpsc::channel::<Bytes>(QUEUE_LENGTH);
    let run = async move {
        while let Some(first) = queue.recv().await {
            let drain = move || {
                let waiting = std::iter::from_fn(|| queue.try_recv().ok());
                let done = [first]
                    .into_iter()
                    .chain(waiting)
                    .try_for_each(|batch| work(&mut state, &batch));
                done.map(|()| (queue, state))
            };
            (queue, state) = blocking(drain).await?;
        }
        Ok(state)
    };
    (sender, run)
}
