//! `/v2/<name>/manifests/<tag or digest>`.

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpMessage, HttpResponse, web};
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Algorithm, Exceeded, Repository, Selector};

use super::{Call, parse_digest};
use crate::access::Writable;
use crate::error::{Error, Result};
use crate::http::body;

fn selector(name: &str) -> Result<Selector> {
    match name.contains(':') {
        true => parse_digest(name).map(Selector::Digest),
        false => name.parse().map(Selector::Tag).map_err(Error::BadTag),
    }
}

/// Parses the name of a manifest to look up. An invalid tag is reported as "not found", and not as
/// a bad request.
fn existing(name: &str) -> Result<Selector> {
    selector(name).map_err(|error| match error {
        Error::BadTag(_) => Error::ManifestUnknown(format!("{name:?}")),
        error => error,
    })
}

pub(super) async fn get(
    call: &Call<'_>,
    repository: Repository,
    name: &str,
) -> Result<HttpResponse> {
    let selector = existing(name);
    if let (Some(fetch), Ok(selector)) = (call.fetch(&repository).await?, &selector) {
        Box::pin(fetch.manifest(selector)).await?;
    }
    let (permit, selector) = (&call.readable(repository).await?, selector?);
    let by_digest = matches!(selector, Selector::Digest(_));
    let manifest = call.depot.manifest(permit, selector, call.is_head()).await?;
    let mut response = match call.content(permit, &manifest.digest, by_digest) {
        Ok(mut response) => {
            response.content_type(&*manifest.media_type).body(manifest.content.clone())
        }
        Err(unchanged) => *unchanged,
    };
    if let Some(warning) = &manifest.warning {
        let quoted = format!("299 - \"{}\"", warning.replace('\\', "\\\\").replace('"', "\\\""));
        let value = HeaderValue::from_bytes(quoted.as_bytes()).map_err(std::io::Error::other)?;
        response.headers_mut().insert(header::WARNING, value);
    }
    Ok(response)
}

pub(super) async fn put(
    call: &Call<'_>,
    permit: &Writable,
    name: &str,
    body: web::Payload,
) -> Result<HttpResponse> {
    let selector = selector(name)?;
    let limit = call.depot.settings.limits.document_size();
    let bytes = body::read_all(call.depot, body, limit.max()).await?;
    let bytes = bytes.ok_or(Error::TooLarge("manifest", Exceeded(limit)))?;
    let (algorithm, tag) = match &selector {
        Selector::Tag(tag) => (Algorithm::Sha256, Some(tag)),
        Selector::Digest(digest) => {
            Verifier::for_digest(digest).check(&bytes)?;
            (digest.algorithm(), None)
        }
    };
    let manifest = Manifest::parse(bytes, Some(call.request.content_type()), algorithm)?;
    call.depot.put_manifest(permit, &manifest, tag).await?;

    let digest = manifest.digest();
    let mut response =
        call.created(&format!("/v2/{}/manifests/{digest}", permit.repository), digest);
    if let Some(subject) = manifest.subject() {
        response.insert_header(("oci-subject", subject.digest.as_str()));
    }
    Ok(response.finish())
}

pub(super) async fn delete(call: &Call<'_>, permit: &Writable, name: &str) -> Result<HttpResponse> {
    call.depot.delete_manifest(permit, &existing(name)?).await?;
    Ok(HttpResponse::Accepted().finish())
}
