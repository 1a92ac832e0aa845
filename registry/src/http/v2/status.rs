//! A repository's status, as a manifest under a fixed tag. The manifest is not stored. It is built
//! from rows when it is asked for, and taken apart when it is pushed.

use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header;
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::status::{AS_OF_HEADER, MIRRORED_HEADER, NO_WAIT, Status};
use mcpdepot_manifests::{Digest, Repository, artifact};

use super::{CONTENT_DIGEST, Call};
use crate::access::{Readable, Writable};
use crate::error::Result;
use crate::rules::reading::OpenBlob;
use crate::store::StoredBlob;

const MINUTE: i64 = 60_000;
/// How long a pull-through cache waits for its upstream. A client waits for three seconds.
const WAIT: Duration = Duration::from_secs(2);
/// The same for a client that is starting a connector, which waits for 0.4 seconds.
const SHORT_WAIT: Duration = Duration::from_millis(150);

/// The manifest as it was `minutes_ago`. Its time is rounded down to the minute, because some
/// clients and proxies resolve the tag first, and then ask for the digest.
fn manifest(status: &Status, minutes_ago: i64) -> Manifest {
    let round = |time: Time| Time::from_millis((time.millis() / MINUTE - minutes_ago) * MINUTE);
    Status { as_of: status.as_of.map(round), ..status.clone() }.to_manifest()
}

fn respond(manifest: &Manifest) -> HttpResponse {
    HttpResponse::Ok()
        .insert_header((CONTENT_DIGEST, manifest.digest().as_str()))
        .content_type(manifest.media_type())
        .body(manifest.to_bytes())
}

pub(super) async fn get(call: &Call<'_>, repository: Repository) -> Result<HttpResponse> {
    let is_hurried = crate::http::header(call.request, "prefer") == Some(NO_WAIT);
    let is_provisional = match call.fetch(&repository).await? {
        Some(fetch) => !fetch.status_within(if is_hurried { SHORT_WAIT } else { WAIT }).await,
        None => false,
    };
    let status = call.depot.status(&call.readable(repository).await?).await?;
    // The time is left out of the ETag, and sent in a header of its own.
    let facts = Status { as_of: None, ..status.clone() }.to_json();
    let etag = format!("W/\"{}\"", Digest::of(facts.as_bytes()).hex());
    let mut response = match crate::http::header(call.request, "if-none-match") == Some(&etag) {
        true => HttpResponse::NotModified().finish(),
        false => respond(&manifest(&status, 0)),
    };
    let headers = response.headers_mut();
    headers.insert(header::ETAG, etag.try_into().map_err(std::io::Error::other)?);
    if status.mirrored {
        headers.insert(const { header::HeaderName::from_static(MIRRORED_HEADER) }, 1.into());
    }
    if is_provisional {
        headers.insert(header::RETRY_AFTER, 60.into());
    }
    if let Some(as_of) = status.as_of {
        headers
            .insert(const { header::HeaderName::from_static(AS_OF_HEADER) }, as_of.millis().into());
    }
    Ok(response)
}

/// Answers a request for `digest`, if the tag has had that digest lately, or it has just been
/// pushed.
pub(super) async fn get_by_digest(
    call: &Call<'_>,
    permit: &Readable,
    digest: &str,
) -> Result<Option<HttpResponse>> {
    let key = (permit.repository.clone(), digest.to_owned());
    if let Some(pushed) = call.depot.pushed_statuses.get(&key) {
        return Ok(Some(respond(&pushed)));
    }
    let status = call.depot.status(permit).await?;
    let mut recent = (0..2).map(|minutes_ago| manifest(&status, minutes_ago));
    Ok(recent.find(|manifest| manifest.digest().as_str() == digest).as_ref().map(respond))
}

/// The manifest's only blob, if `digest` is its digest.
pub(super) fn blob(digest: &Digest) -> Option<OpenBlob> {
    let (empty, blob) =
        (artifact::empty_blob(), StoredBlob::Memory(artifact::EMPTY_CONTENT.into()));
    (*digest == empty.digest).then_some(OpenBlob { blob, size: empty.size, is_restricted: false })
}

/// Takes a pushed status, and returns a warning if its times were not taken.
pub(super) async fn put(
    call: &Call<'_>,
    permit: &Writable,
    manifest: &Manifest,
) -> Result<Option<String>> {
    let took_times = call.depot.put_status(permit, &Status::from_manifest(manifest)?).await?;
    let key = (permit.repository.clone(), manifest.digest().to_string());
    call.depot.pushed_statuses.insert(key, manifest.clone());
    let warning = "the origin's times were not taken";
    Ok((!took_times).then(|| warning.to_owned()))
}
