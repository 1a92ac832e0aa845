//! The files that pages link to: icons, bundles, and the site's own assets.

use actix_web::body::SizedStream;
use actix_web::http::header;
use actix_web::web::Path;
use actix_web::{HttpRequest, HttpResponse};
use mcpdepot_manifests::{Digest, Repository};

use super::sign_in;
use crate::access::{Caller, Readable};
use crate::catalogue::Bundle;
use crate::db::Release;
use crate::error::{Error, Result};
use crate::http::{Shared, SharedCatalogue, peer};
use crate::rules::reading::OpenBlob;

/// The content security policy for icons. A browser treats an SVG that is opened directly as a
/// document, so it must be stopped from running scripts or loading anything.
const ICON_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; sandbox";

fn media_type(path: &str) -> Option<&'static str> {
    Some(match &*path.rsplit('.').next()?.to_ascii_lowercase() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

async fn permit(
    request: &HttpRequest,
    caller: Result<Caller>,
    repository: Repository,
) -> Result<Readable> {
    peer::depot(request)
        .access
        .readable(&sign_in::visitor(request, caller).await?, repository)
        .await
}

pub(super) async fn icon(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    path: Path<(Repository, Digest)>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let permit = permit(&request, caller, path.0.clone()).await?;
    let icon = catalogue
        .icon(&permit, &path.1)
        .await?
        .and_then(|(path, bytes)| Some((media_type(&path)?, bytes)));
    let (media_type, bytes) = icon.ok_or_else(|| Error::NotFound("such icon".to_owned()))?;
    Ok(HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, ICON_POLICY))
        .insert_header((
            header::CACHE_CONTROL,
            if permit.public { "max-age=86400" } else { "private, no-cache" },
        ))
        .body(bytes))
}

pub(in crate::http) fn bundle_path(
    Release { repository, tag, .. }: &Release,
    bundle: &Bundle,
) -> String {
    format!("/bundles/{repository}/{}/{}-{tag}.mcpb", bundle.digest, repository.name())
}

pub(super) async fn bundle(
    depot: Shared,
    caller: Result<Caller>,
    path: Path<(Repository, Digest, String)>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let OpenBlob { blob, size, .. } =
        depot.blob(&permit(&request, caller, path.0.clone()).await?, &path.1, false).await?;
    Ok(HttpResponse::Ok()
        .content_type("application/octet-stream")
        .insert_header((header::CONTENT_DISPOSITION, "attachment"))
        .body(SizedStream::new(
            size,
            blob.stream(0..if request.method() == "HEAD" { 0 } else { size }),
        )))
}

pub(super) async fn asset(name: Path<String>) -> Result<HttpResponse> {
    let (media_type, text) = match name.as_str() {
        "site.css" => ("text/css; charset=utf-8", include_str!("../../../assets/site.css")),
        "site.js" => ("text/javascript", include_str!("../../../assets/site.js")),
        "logo.svg" => ("image/svg+xml", include_str!("../../../assets/logo.svg")),
        _ => return Err(Error::NotFound("such asset".to_owned())),
    };
    Ok(HttpResponse::Ok()
        .content_type(media_type)
        .insert_header((header::CACHE_CONTROL, "max-age=600"))
        .body(text))
}
