//! `/v0.1/`: the read routes of the MCP registry API.

mod server_json;

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::Next;
use actix_web::web::{self, Json, Path};
use actix_web::{HttpRequest, HttpResponse};
use mcpdepot_manifests::Tag;
use mcpdepot_manifests::api::Time;
use serde::Deserialize;
use serde_json::{Value, json};

use self::server_json::{name_of, repository_of};
use super::{Shared, SharedCatalogue, bad_request, query, resource};
use crate::access::{Caller, Readable};
use crate::catalogue::Catalogue;
use crate::db::{Release, VersionFilter};
use crate::error::{Error, Result};

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config
        .service(resource("/servers").get(list))
        .service(resource("/servers/{name:.+}/versions/{version}").get(one))
        .service(resource("/servers/{name:.+}/versions").get(versions));
}

/// Adds CORS headers that let any web page read these routes, which is safe because they ignore
/// cookies. Also rewrites errors into this API's format.
pub(super) async fn allow_any_origin(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let mut response = match request.method().as_str() {
        "OPTIONS" => request.into_response(HttpResponse::NoContent()),
        _ => next.call(request).await?.map_into_boxed_body(),
    };
    if let Some(error) = response.response().error().and_then(|error| error.as_error::<Error>()) {
        let body = json!({ "error": error.public_message() }).to_string();
        response = response.map_body(|_, _| body.boxed());
    }
    for (name, value) in [
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, OPTIONS"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "Authorization, Content-Type, *"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

/// Under `--no-auth`, requests from web pages are normally denied. Here they are treated as
/// anonymous, so that they can still read what is public.
fn anonymous_if_denied(caller: Result<Caller>) -> Result<Caller> {
    match caller {
        Err(Error::Denied(_)) => Ok(Caller::default()),
        caller => caller,
    }
}

#[derive(Deserialize)]
struct Parameters {
    cursor: Option<String>,
    limit: Option<usize>,
    search: Option<String>,
    updated_since: Option<String>,
    version: Option<String>,
    include_deleted: Option<bool>,
}

async fn list(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    request: HttpRequest,
) -> Result<Json<Value>> {
    let Parameters { cursor, limit, search, updated_since, version, include_deleted } =
        query(&request)?;
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let after = given(cursor).map(|cursor| {
        let (repository, tag) = cursor.split_once(':').ok_or_else(|| {
            bad_request("`cursor` must be the `nextCursor` of an earlier response")
        })?;
        Ok::<_, Error>((repository.to_owned(), tag.to_owned()))
    });
    let (since, version) =
        (given(updated_since).map(|text| time(&text)).transpose()?, given(version));
    let filter = VersionFilter {
        after: after.transpose()?.unwrap_or_default(),
        since,
        only_latest: version.as_deref() == Some("latest"),
        tag: version.filter(|version| version != "latest").map(|version| version.replace('+', "_")),
        with_deleted: since.is_some() || include_deleted == Some(true),
    };
    let search = search.unwrap_or_default().to_lowercase();
    let wanted = |release: &Release| {
        name_of(&release.repository).is_some_and(|name| name.to_lowercase().contains(&search))
    };
    let page = catalogue
        .all_versions(
            &anonymous_if_denied(caller)?,
            filter,
            wanted,
            limit.unwrap_or(30).clamp(1, 100),
        )
        .await?;
    let next = page
        .items
        .last()
        .filter(|_| page.more)
        .map(|last| format!("{}:{}", last.repository, last.tag));
    let mut listed = render(&catalogue, &request, page.items).await?;
    next.into_iter().for_each(|next| listed["metadata"]["nextCursor"] = next.into());
    Ok(Json(listed))
}

/// Parses an RFC 3339 time. In a query string, the `+` of a time zone offset often arrives as a
/// space.
fn time(text: &str) -> Result<Time> {
    let parsed = text.replace(' ', "+").parse::<jiff::Timestamp>();
    Ok(Time::from_millis(
        parsed
            .map_err(|_| {
                bad_request(
                    "`updated_since` must be an RFC 3339 time, such as 2026-01-31T12:00:00Z",
                )
            })?
            .as_millisecond(),
    ))
}

async fn render(
    catalogue: &Catalogue,
    request: &HttpRequest,
    releases: Vec<Release>,
) -> Result<Value> {
    let mut servers = Vec::new();
    for release in releases {
        servers.push(server_json::of(&catalogue.version(release).await?, request));
    }
    Ok(json!({ "metadata": { "count": servers.len() }, "servers": servers }))
}

async fn readable(depot: &Shared, caller: Result<Caller>, name: &str) -> Result<Readable> {
    let repository = repository_of(name).ok_or(Error::RepositoryUnknown)?;
    let caller = anonymous_if_denied(caller)?;
    depot.access.require_login_if_private(&caller)?;
    depot.access.readable(&caller, repository).await.map_err(Error::hide_as_not_found)
}

async fn versions(
    depot: Shared,
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    name: Path<String>,
    request: HttpRequest,
) -> Result<Json<Value>> {
    let mut releases = catalogue.releases(&readable(&depot, caller, &name).await?).await?;
    releases.retain(|release| release.tag.version().is_some());
    if releases.is_empty() {
        return Err(Error::RepositoryUnknown);
    }
    releases.sort_by_key(|release| std::cmp::Reverse(release.published_at));
    render(&catalogue, &request, releases).await.map(Json)
}

async fn one(
    depot: Shared,
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    path: Path<(String, String)>,
    request: HttpRequest,
) -> Result<Json<Value>> {
    let (name, version) = path.into_inner();
    let permit = readable(&depot, caller, &name).await?;
    let listed = catalogue.listing(&permit).await?.tag;
    let tag = if version == "latest" { Some(listed) } else { Tag::from_typed(&version).ok() };
    let tag = tag.filter(|tag| tag.version().is_some());
    let tag = tag.ok_or_else(|| Error::NotFound("such version".to_owned()))?;
    let release = catalogue.release(&permit, &tag).await?;
    Ok(Json(server_json::of(&catalogue.version(release).await?, &request)))
}
