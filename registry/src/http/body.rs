//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use actix_web::{HttpRequest, web};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{bad_request, header};
use crate::error::{Error, Result};
use crate::rules::Depot;

const MAX_JSON_SIZE: u64 = 64 * 1024;

pub(super) fn length(request: &HttpRequest) -> Option<u64> {
    header(request, "content-length")?.parse().ok()
}

/// The body as it arrives. It fails if nothing comes for `idle`.
pub(super) fn stream(
    body: web::Payload,
    idle: Duration,
) -> impl Stream<Item = Result<Bytes>> + Unpin {
    let chunks = stream::try_unfold(body, move |mut body| async move {
        let next = timeout(idle, body.next()).await.map_err(|_| Error::BodyStalled)?;
        Ok(next.transpose().map_err(|_| Error::BodyBroken)?.map(|bytes| (bytes, body)))
    });
    Box::pin(chunks.fuse())
}

/// Reads a small body into memory, or returns `None` if it is longer than `max`. The whole body
/// must arrive within the idle timeout, so that a client cannot hold a connection by sending
/// slowly.
pub(super) async fn read_all(depot: &Depot, body: web::Payload, max: u64) -> Result<Option<Bytes>> {
    let read = body.to_bytes_limited(max.try_into().unwrap_or(usize::MAX));
    match timeout(depot.settings.idle_timeout, read).await.map_err(|_| Error::BodyStalled)? {
        Ok(bytes) => bytes.map(Some).map_err(|_| Error::BodyBroken),
        Err(_) => Ok(None),
    }
}

/// A JSON body. An empty one is taken as `{}`.
pub(super) async fn json<T: DeserializeOwned>(depot: &Depot, body: web::Payload) -> Result<T> {
    json_within(depot, body, MAX_JSON_SIZE).await
}

/// Like [`json`], for a body that may be up to `max` bytes long.
pub(super) async fn json_within<T: DeserializeOwned>(
    depot: &Depot,
    body: web::Payload,
    max: u64,
) -> Result<T> {
    let too_long = || bad_request(format!("the body is longer than {max} bytes"));
    let bytes = read_all(depot, body, max).await?.ok_or_else(too_long)?;
    serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes }).map_err(bad_request)
}
