//! The work that a server does on a schedule.

mod advisories;
mod webhooks;

use std::time::Duration;

use mcpdepot_manifests::api::Collect;
use tokio::sync::OnceCell;

use crate::error::{Error, Result};
use crate::rules::Depot;

/// How often the database is asked for connectors to examine, events to deliver and people to
/// recheck.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Runs every job, and never returns.
pub(crate) async fn run(depot: &Depot) {
    if let Err(error) = depot.remove_leftover_files().await {
        tracing::warn!(%error, "cannot remove leftover temporary files");
    }
    let http = &OnceCell::new();
    tokio::join!(
        depot.check_provider(),
        collect_on_schedule(depot),
        advisories::fetch_on_schedule(depot),
        repeat("examine connectors", POLL_INTERVAL, async || depot.examine_all().await),
        repeat("evict cached blobs", POLL_INTERVAL, async || depot.evict().await),
        repeat("send webhooks", POLL_INTERVAL, async || webhooks::send_due(depot, http).await),
        repeat("recheck people", POLL_INTERVAL, async || depot.recheck_people().await),
        repeat("save the use of tokens", SAVE_INTERVAL, async || depot.save_token_use().await),
        repeat("forget old pulls", Duration::from_mins(10), async || depot
            .forget_old_pulls()
            .await),
    );
}

/// Runs `work` at regular intervals. A failure is only logged, because the next run resumes from
/// the same place.
async fn repeat(what: &str, interval: Duration, work: impl AsyncFn() -> Result<()>) {
    loop {
        tokio::time::sleep(interval).await;
        if let Err(error) = work().await {
            tracing::warn!(%error, "cannot {what}");
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
}

/// Collects garbage at regular intervals, and never returns. The first run comes early, so that a
/// server which restarts often still collects.
async fn collect_on_schedule(depot: &Depot) {
    let interval = depot.settings.gc_interval;
    if interval.is_zero() {
        return std::future::pending().await;
    }
    tokio::time::sleep(interval.min(Duration::from_mins(10))).await;
    loop {
        match depot.collect_garbage_as("(schedule)".into(), Collect::default()).await {
            Ok(report) => tracing::info!(
                report.uploads,
                report.manifests,
                report.blobs,
                report.bytes,
                "collected garbage"
            ),
            Err(Error::Conflict(_)) => tracing::info!("another server is collecting garbage"),
            Err(error) => tracing::error!(%error, "garbage collection failed"),
        }
        tokio::time::sleep(interval).await;
    }
}
