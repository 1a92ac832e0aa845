//! `/v2/<name>/blobs/uploads/`, and each upload beneath it.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, web};
use bytes::Bytes;
use futures_util::Stream;
use mcpdepot_manifests::Digest;
use serde::Deserialize;

use super::{Call, parse_digest, ranges};
use crate::access::Writable;
use crate::error::{Error, Result};
use crate::http::errors::upload_range;
use crate::http::{bad_request, body, query};
use crate::rules::uploads::Chunk;
use crate::store::UploadId;

#[derive(Deserialize)]
struct Parameters {
    digest: Option<String>,
    mount: Option<String>,
    from: Option<String>,
}

pub(super) async fn start(
    call: &Call<'_>,
    permit: &Writable,
    body: web::Payload,
) -> Result<HttpResponse> {
    let Parameters { digest, mount, from } = query(call.request)?;
    if let Some(digest) = mount.as_deref().map(parse_digest).transpose()? {
        let from = from.and_then(|from| from.parse().ok());
        if call.depot.mount(call.caller, permit, &digest, from).await? {
            return Ok(stored(call, permit, &digest));
        }
    }
    let digest = digest.as_deref().map(parse_digest).transpose()?;
    let chunk = chunk(call, body)?;
    let id = call.depot.start_upload(permit, digest.is_none()).await?;
    match digest {
        Some(digest) => {
            call.depot.finish_upload(permit, &id, chunk, &digest).await?;
            Ok(stored(call, permit, &digest))
        }
        None => Ok(progress(call, StatusCode::ACCEPTED, permit, &id, 0)),
    }
}

pub(super) async fn status(call: &Call<'_>, permit: &Writable, id: &str) -> Result<HttpResponse> {
    let id = parse_id(id)?;
    let size = call.depot.upload_size(permit, &id).await?;
    Ok(progress(call, StatusCode::NO_CONTENT, permit, &id, size))
}

pub(super) async fn append(
    call: &Call<'_>,
    permit: &Writable,
    id: &str,
    body: web::Payload,
) -> Result<HttpResponse> {
    let id = parse_id(id)?;
    let size = call.depot.append(permit, &id, chunk(call, body)?).await?;
    Ok(progress(call, StatusCode::ACCEPTED, permit, &id, size))
}

pub(super) async fn finish(
    call: &Call<'_>,
    permit: &Writable,
    id: &str,
    body: web::Payload,
) -> Result<HttpResponse> {
    let digest = parse_digest(&query::<Parameters>(call.request)?.digest.unwrap_or_default())?;
    call.depot.finish_upload(permit, &parse_id(id)?, chunk(call, body)?, &digest).await?;
    Ok(stored(call, permit, &digest))
}

pub(super) async fn cancel(call: &Call<'_>, permit: &Writable, id: &str) -> Result<HttpResponse> {
    call.depot.cancel_upload(permit, &parse_id(id)?).await?;
    Ok(HttpResponse::NoContent().finish())
}

fn parse_id(text: &str) -> Result<UploadId> {
    UploadId::parse(text).ok_or(Error::UploadUnknown)
}

fn chunk(
    call: &Call<'_>,
    body: web::Payload,
) -> Result<Chunk<impl Stream<Item = Result<Bytes>> + Unpin + use<>>> {
    let range = crate::http::header(call.request, "content-range");
    let malformed = || bad_request("Content-Range must be FIRST-LAST, as in 0-99");
    Ok(Chunk {
        range: range.map(|range| ranges::sent(range).ok_or_else(malformed)).transpose()?,
        length: body::length(call.request),
        bytes: body::stream(body, call.depot.settings.idle_timeout),
    })
}

fn progress(
    call: &Call<'_>,
    status: StatusCode,
    permit: &Writable,
    id: &UploadId,
    size: u64,
) -> HttpResponse {
    let path = format!("/v2/{}/blobs/uploads/{}", permit.repository, id.as_str());
    HttpResponse::build(status)
        .insert_header((header::LOCATION, call.url(&path)))
        .insert_header((header::RANGE, upload_range(size)))
        .insert_header(("docker-upload-uuid", id.as_str()))
        .finish()
}

fn stored(call: &Call<'_>, permit: &Writable, digest: &Digest) -> HttpResponse {
    call.created(&format!("/v2/{}/blobs/{digest}", permit.repository), digest).finish()
}
