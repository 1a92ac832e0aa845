//! The paged lists: tags, referrers and the catalog.

use actix_web::http::header;
use actix_web::{HttpResponse, HttpResponseBuilder, web};
use mcpdepot_manifests::Repository;
use mcpdepot_manifests::oci::{self, Manifest};
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded::Serializer;

use super::{Call, parse_digest};
use crate::error::{Error, Result};
use crate::http::{bad_request, query};
use crate::rules::reading::Page;

const MAX_PAGE_SIZE: usize = 10_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Paging {
    n: Option<usize>,
    last: String,
    artifact_type: Option<String>,
}

impl Paging {
    fn limit(&self) -> usize {
        self.n.unwrap_or(MAX_PAGE_SIZE).min(MAX_PAGE_SIZE)
    }

    /// Starts the answer, with a link to the page after `last` if there is one.
    fn respond(&self, call: &Call<'_>, more: bool, last: Option<&str>) -> HttpResponseBuilder {
        let mut response = HttpResponse::Ok();
        if let Some(last) = last.filter(|_| more) {
            let mut next = Serializer::new(String::new());
            next.extend_pairs(self.n.map(|n| ("n", n.to_string())));
            next.append_pair("last", last);
            next.extend_pairs(self.artifact_type.as_ref().map(|kind| ("artifactType", kind)));
            let link = format!(r#"<{}?{}>; rel="next""#, call.request.path(), next.finish());
            response.insert_header((header::LINK, link));
        }
        response
    }
}

pub(super) async fn tags(call: &Call<'_>, repository: Repository) -> Result<HttpResponse> {
    let upstreams = match call.fetch(&repository).await? {
        Some(fetch) => fetch.tags().await?,
        None => None,
    };
    let (permit, paging): (_, Paging) = (&call.readable(repository).await?, query(call.request)?);
    let page = match upstreams {
        Some(tags) => {
            let after = tags.iter().filter(|tag| tag.as_str() > &*paging.last);
            Page::cut(after.take(paging.limit() + 1).cloned().collect(), paging.limit())
        }
        None => call.depot.tags(permit, &paging.last, paging.limit()).await?,
    };
    let mut response = paging.respond(call, page.more, page.items.last().map(|tag| tag.as_str()));
    Ok(response.json(json!({ "name": permit.repository, "tags": page.items })))
}

pub(super) async fn catalog(call: &Call<'_>) -> Result<HttpResponse> {
    let paging: Paging = query(call.request)?;
    let page = call.depot.catalog(call.caller, &paging.last, paging.limit()).await?;
    let mut response = paging.respond(call, page.more, page.items.last().map(|name| name.as_str()));
    Ok(response.json(json!({ "repositories": page.items })))
}

pub(super) async fn referrers(
    call: &Call<'_>,
    repository: Repository,
    subject: &str,
) -> Result<HttpResponse> {
    // A media type's `+` often comes unescaped, and never means a space.
    let parameters = call.request.query_string().replace('+', "%2B");
    let paging = web::Query::<Paging>::from_query(&parameters).map_err(bad_request)?;
    let filter = paging.artifact_type.as_deref().filter(|kind| !kind.is_empty());
    let subject = parse_digest(subject)?;
    if let Some(fetch) = call.fetch(&repository).await? {
        fetch.referrers(&subject).await?;
    }
    let page = match call.readable(repository).await {
        // Answer with an empty list, because a client takes a 404 to mean that the registry has no
        // referrers API.
        Err(Error::RepositoryUnknown) => Page { items: Vec::new(), more: false },
        permit => call.depot.referrers(&permit?, &subject, filter, &paging.last).await?,
    };

    let mut response =
        paging.respond(call, page.more, page.items.last().map(|r| r.digest.as_str()));
    if filter.is_some() {
        response.insert_header(("oci-filters-applied", "artifactType"));
    }
    Ok(response.content_type(oci::INDEX).body(Manifest::index(page.items).to_bytes()))
}
