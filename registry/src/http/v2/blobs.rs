//! `/v2/<name>/blobs/<digest>`.

use actix_web::HttpResponse;
use actix_web::body::SizedStream;
use actix_web::http::{StatusCode, header};
use bytes::Bytes;
use futures_util::stream;
use mcpdepot_manifests::Repository;

use super::{Call, parse_digest, ranges, status};
use crate::access::Writable;
use crate::error::{Error, Result};
use crate::rules::reading::OpenBlob;
use crate::store::StoredBlob;

pub(super) async fn get(
    call: &Call<'_>,
    repository: Repository,
    digest: &str,
) -> Result<HttpResponse> {
    let (fetch, digest) = (call.fetch(&repository).await?, parse_digest(digest));
    let missing = match (&fetch, &digest) {
        (Some(fetch), Ok(digest)) => match Box::pin(fetch.missing_blob(digest)).await {
            // A push starts with this HEAD request, and must work even when the upstream is down.
            Err(Error::Upstream) if call.is_head() && call.caller.account.is_some() => None,
            missing => missing?,
        },
        _ => None,
    };
    let (permit, digest) = (&call.readable(repository).await?, digest?);
    let asked = crate::http::header(call.request, "range").filter(|_| !call.is_head());
    let start = |is_restricted: bool| {
        let mut response = call.content(permit.public && !is_restricted, &digest, true)?;
        response
            .content_type("application/octet-stream")
            .insert_header((header::ACCEPT_RANGES, "bytes"));
        // Ollama's client treats even a 200 as a redirect, and fetches the blob from `Location`.
        response.insert_header((header::LOCATION, call.request.path()));
        Ok::<_, Box<HttpResponse>>(response)
    };

    if let (Some((fetch, size)), Ok(mut response)) = (fetch.zip(missing), start(false)) {
        Box::pin(call.depot.require_blob_served(permit, &digest)).await?;
        if call.is_head() {
            return Ok(response.body(SizedStream::new(size, stream::empty::<Result<Bytes>>())));
        }
        let streamed = match Box::pin(fetch.blob(&digest, size)).await? {
            // A range cannot be verified until the whole blob has arrived, so wait for that.
            Some(download) if asked.is_some() || size == 0 => {
                download.stored().await.map(|()| None)?
            }
            Some(download) => Some(SizedStream::new(download.size, download.stream().await?)),
            None => None,
        };
        // Check access again. We may have joined another caller's download that used the upstream
        // login, which has made the namespace private.
        call.readable(permit.repository.clone()).await?;
        if let Some(body) = streamed {
            return Ok(response.body(body));
        }
    }
    let OpenBlob { blob, size, is_restricted } =
        match call.depot.blob(permit, &digest, call.is_head()).await {
            Err(Error::BlobUnknown(_))
                if !call.is_head()
                    && let Some(blob) = status::blob(&digest) =>
            {
                blob
            }
            found => found?,
        };
    let mut response = match start(is_restricted) {
        Ok(response) => response,
        Err(unchanged) => return Ok(*unchanged),
    };
    if let (StoredBlob::Object(object), true) =
        (&blob, call.depot.settings.redirect && !call.is_head())
    {
        let elsewhere = (header::LOCATION, Box::pin(object.signed_url()).await?);
        return Ok(HttpResponse::TemporaryRedirect().insert_header(elsewhere).finish());
    }
    let range = match asked.map(|asked| ranges::asked(asked, size)).transpose()?.flatten() {
        Some(range) => {
            let content_range = format!("bytes {}-{}/{size}", range.start, range.end - 1);
            response.status(StatusCode::PARTIAL_CONTENT);
            response.insert_header((header::CONTENT_RANGE, content_range));
            range
        }
        None => 0..size,
    };
    let length = range.end - range.start;
    Ok(match blob {
        // actix reads a HEAD response's body to its end, only to throw it away.
        blob if call.is_head() => response.body(SizedStream::new(length, blob.stream(0..0))),
        StoredBlob::Memory(all) => {
            response.body(all.slice(range.start as usize..range.end as usize))
        }
        blob => response.body(SizedStream::new(length, blob.stream(range))),
    })
}

pub(super) async fn delete(
    call: &Call<'_>,
    permit: &Writable,
    digest: &str,
) -> Result<HttpResponse> {
    call.depot.delete_blob(permit, &parse_digest(digest)?).await?;
    Ok(HttpResponse::Accepted().finish())
}
