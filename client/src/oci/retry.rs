//! Retries and timeouts for requests to a registry.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::failure::Failure;

/// Four retries, after 0.2, 0.4, 0.8 and 1.6 seconds.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(4);
/// If a registry's `Retry-After` asks for a longer wait than this, the request fails instead.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// The retries that one request has left. Callers write their own loop instead of using backon's
/// `retry`, because a download keeps its position between attempts, and resets its retries when it
/// makes progress.
pub(super) struct Retries(ExponentialBackoff);

impl Default for Retries {
    fn default() -> Self {
        Self(BACKOFF.build())
    }
}

impl Retries {
    /// Waits until it is time to try again. Returns `failure` if there should be no other attempt.
    pub(super) async fn pause(&mut self, failure: Failure) -> Result<(), Failure> {
        let pause = self.0.next().map(|backoff| match failure {
            Failure::Status { retry_after: Some(asked), .. } => asked.max(backoff),
            _ => backoff,
        });
        let Some(pause) = pause.filter(|pause| failure.is_retryable() && *pause <= MAX_PAUSE)
        else {
            return Err(failure);
        };
        if matches!(failure, Failure::Timeout(_)) {
            // A timeout has already kept the user waiting, so the next attempt is the last.
            self.0 = BACKOFF.with_max_times(0).build();
        }
        tokio::time::sleep(pause).await;
        Ok(())
    }
}

/// Reads a `Retry-After` header, which holds either a number of seconds or a date.
pub(super) fn retry_after(header: &str) -> Option<Duration> {
    header.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
        let seconds = date.as_second() - jiff::Timestamp::now().as_second();
        Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
    })
}

/// Runs `attempt` until it succeeds, fails in a way that is not retryable, or has no retries left.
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

/// Awaits `work`, and fails with [`Failure::Timeout`] if it takes longer than `limit`.
pub(super) async fn with_timeout<T, E: Into<Failure>>(
    limit: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Failure::Timeout(limit))?
        .map_err(Into::into)
}
