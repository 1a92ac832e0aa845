//! Fetches advisories from the addresses in the setting `advisory_urls`.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use reqwest::StatusCode;
use reqwest::header::{ETAG, HeaderValue, IF_NONE_MATCH};
use url::Url;

use super::POLL_INTERVAL;
use crate::error::{Error, Result};
use crate::outbound::{describe, http_client};
use crate::rules::Depot;

const READ_TIMEOUT: Duration = Duration::from_mins(1);
/// After a failure, the next attempt comes this soon, unless the usual interval is shorter.
const RETRY_INTERVAL: Duration = Duration::from_mins(5);

pub(super) async fn fetch_on_schedule(depot: &Depot) {
    let (urls, mut etags) = (&depot.settings.advisory_urls, HashMap::new());
    while !urls.is_empty() {
        let mut pause = depot.settings.advisory_interval.max(POLL_INTERVAL);
        for url in urls {
            let import = fetch(depot, url, etags.entry(url).or_default());
            if let Err(error) = depot.with_lease("(importing)", import).await {
                let (host, path) = (url.host_str(), url.path());
                tracing::error!(%error, host, path, "cannot import advisories");
                pause = pause.min(RETRY_INTERVAL);
            }
        }
        tokio::time::sleep(pause).await;
    }
}

/// Imports the zip at `url`, unless it still has the `etag` of the last import.
async fn fetch(depot: &Depot, url: &Url, etag: &mut Option<HeaderValue>) -> Result<()> {
    if !depot.lease_advisory_fetch(depot.settings.advisory_interval).await? {
        return Ok(());
    }
    let failed = |error| Error::Unavailable(describe(error).into());
    let http = http_client().connect_timeout(READ_TIMEOUT).read_timeout(READ_TIMEOUT).build();
    let condition = etag.iter().map(|etag| (IF_NONE_MATCH, etag.clone())).collect();
    let response = http.map_err(failed)?.get(url.clone()).headers(condition).send().await;
    let response = response.and_then(reqwest::Response::error_for_status).map_err(failed)?;
    if response.status() == StatusCode::NOT_MODIFIED {
        return Ok(());
    }
    let new_etag = response.headers().get(ETAG).cloned();
    let report = depot.import_zip(response.bytes_stream().map_err(failed)).await?;
    tracing::info!(report.records, host = url.host_str(), path = url.path(), "imported advisories");
    if let Some(first) = &report.first_invalid {
        tracing::warn!(report.invalid, %first, "some files in the zip are not OSV records");
    }
    *etag = new_etag;
    Ok(())
}
