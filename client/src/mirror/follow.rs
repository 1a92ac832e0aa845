//! Running a mirror repeatedly, to copy changes as they happen.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Mirror, Summary};
use crate::config::Explain;

/// How often a source is checked if it has a change feed, which makes a check cheap.
const FEED_INTERVAL: Duration = Duration::from_secs(1);
const LISTING_INTERVAL: Duration = Duration::from_mins(1);

/// The extra delay that is added to the interval while the source or the target cannot be reached.
const BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_max_delay(Duration::from_secs(15)).without_max_times();

impl Mirror<'_> {
    /// Runs the mirror in a loop. `last` is the summary of the previous run. This calls `report`
    /// after each run that changed something, or whose failures differ from those of the run before
    /// it. It returns only if `report` fails.
    pub(crate) async fn follow<E>(
        &mut self,
        mut last: Summary,
        interval: Option<Duration>,
        report: impl Fn(&Summary) -> Result<(), E>,
    ) -> E {
        let (mut backoff, mut delay) = (BACKOFF.build(), Duration::ZERO);
        loop {
            let usual = if self.has_feed { FEED_INTERVAL } else { LISTING_INTERVAL };
            tokio::time::sleep(interval.unwrap_or(usual) + delay).await;
            match self.run().await {
                Ok(summary) => {
                    let has_changed =
                        !summary.changes.is_empty() || summary.failures != last.failures;
                    if has_changed && let Err(error) = report(&summary) {
                        return error;
                    }
                    (backoff, delay, last) = (BACKOFF.build(), Duration::ZERO, summary);
                }
                Err(error) => {
                    let (source, target, cause) =
                        (&self.options.source, &self.options.target, error.full_message());
                    self.config
                        .reporter
                        .warn(&format!("cannot mirror {source} to {target} for now: {cause}"));
                    delay = backoff.next().unwrap_or(delay);
                }
            }
        }
    }
}
