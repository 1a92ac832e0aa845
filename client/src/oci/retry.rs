//! Trying again, a few times, after faults that may pass.

use std::time::Duration;

use super::failure::Failure;

const RETRIES: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// A registry that asks for more patience than this gets an error instead.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// The retries that one request has had.
#[derive(Default)]
pub(super) struct Retries(u32);

impl Retries {
    /// Waits until it is time to try again, or gives `failure` back if it is final.
    pub(super) async fn pause(&mut self, failure: Failure) -> Result<(), Failure> {
        let backoff = FIRST_PAUSE * 2u32.pow(self.0);
        let (pause, cost) = match failure {
            Failure::Answer { retry_after: Some(asked), .. } => (asked.max(backoff), 1),
            // It has kept the user waiting already.
            Failure::Silent(_) => (backoff, RETRIES),
            _ => (backoff, 1),
        };
        if !failure.is_retryable() || self.0 >= RETRIES || pause > MAX_PAUSE {
            return Err(failure);
        }
        self.0 += cost;
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

/// Runs `attempt` until it succeeds or fails for good.
pub(super) async fn retry<T, F>(attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let mut retries = Retries::default();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(failure) => retries.pause(failure).await?,
        }
    }
}

/// Gives up on `work` after `limit`.
pub(super) async fn within<T, E: Into<Failure>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.map_err(|_| Failure::Silent(limit))?.map_err(Into::into)
}
