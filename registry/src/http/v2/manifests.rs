//! `/v2/<name>/manifests/<tag or digest>`.

use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::{HttpMessage, HttpResponse, web};
use mcpdepot_manifests::api::WITHHELD_HEADER;
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::status::{ARTIFACT_TYPE as STATUS, is_tag as is_status_tag};
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Algorithm, Exceeded, Repository, Selector};

use super::{Call, parse_digest, status};
use crate::access::Writable;
use crate::error::{Error, Result};
use crate::http::{body, peer};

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
    if matches!(&selector, Ok(Selector::Tag(tag)) if is_status_tag(tag.as_str())) {
        return Box::pin(status::get(call, repository)).await;
    }
    if let (Some(fetch), Ok(selector)) = (call.fetch(&repository).await?, &selector) {
        Box::pin(fetch.manifest(selector)).await?;
    }
    let (permit, selector) = (call.readable(repository).await?, selector?);
    let by_digest = matches!(selector, Selector::Digest(_));
    let manifest = match call.depot.manifest(&permit, selector, call.is_head()).await {
        Err(error @ Error::ManifestUnknown(_)) if by_digest && !call.is_head() => {
            return Box::pin(status::get_by_digest(call, &permit, name)).await?.ok_or(error);
        }
        found => found?,
    };
    let withheld = manifest.restriction.as_ref().map(|restriction| &restriction.why);
    let mut response =
        match call.content(permit.public && withheld.is_none(), &manifest.digest, by_digest) {
            Ok(mut response) => {
                response.content_type(&*manifest.media_type).body(manifest.content.clone())
            }
            Err(unchanged) => *unchanged,
        };
    if let Some(why) = withheld {
        let name = const { HeaderName::from_static(WITHHELD_HEADER) };
        response.headers_mut().insert(name, HeaderValue::from_static(why.code()));
    }
    for text in withheld.map(|why| &why.message).into_iter().chain(&manifest.warning) {
        response.headers_mut().append(header::WARNING, warning(text)?);
    }
    if !call.is_head() {
        let address = peer::address(call.request);
        call.depot.count_pull(call.caller, address, permit.repository, &manifest.digest);
    }
    Ok(response)
}

/// The value of a `Warning` header, which the specification asks clients to show.
fn warning(text: &str) -> Result<HeaderValue> {
    let quoted = format!("299 - \"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    Ok(HeaderValue::from_bytes(quoted.as_bytes()).map_err(std::io::Error::other)?)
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
    let remark = if is_status_tag(name) || manifest.artifact_type() == Some(STATUS) {
        status::put(call, permit, &manifest).await?
    } else {
        call.depot.put_manifest(permit, &manifest, tag).await?.map(|why| why.message)
    };

    let digest = manifest.digest();
    let mut response =
        call.created(&format!("/v2/{}/manifests/{digest}", permit.repository), digest);
    if let Some(subject) = manifest.subject() {
        response.insert_header(("oci-subject", subject.digest.as_str()));
    }
    if let Some(text) = remark {
        response.insert_header((header::WARNING, warning(&text)?));
    }
    Ok(response.finish())
}

pub(super) async fn delete(call: &Call<'_>, permit: &Writable, name: &str) -> Result<HttpResponse> {
    call.depot.delete_manifest(permit, &existing(name)?).await?;
    Ok(HttpResponse::Accepted().finish())
}
