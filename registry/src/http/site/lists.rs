//! The pages that list connectors: the front page, search results and a namespace.

use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{Found, Listing, Search};
use serde::Deserialize;

use super::{Frame, display, show};
use crate::access::Caller;
use crate::catalogue::Catalogue;
use crate::db::Order;
use crate::error::{Error, Result};
use crate::http::{SharedCatalogue, query};

const FRONT_PAGE_SIZE: usize = 8;
const PAGE_SIZE: usize = 30;

#[derive(Template)]
#[template(path = "front.html")]
struct Front<'a> {
    frame: &'a Frame,
    is_empty: bool,
    newest: Vec<Listing>,
    most_pulled: Vec<Listing>,
}

#[derive(Template)]
#[template(path = "list.html")]
struct List<'a> {
    frame: &'a Frame,
    title: String,
    found: Found,
    /// The page's number, starting at 1.
    page: usize,
}

#[derive(Deserialize)]
struct Parameters {
    q: Option<String>,
    page: Option<usize>,
}

/// Returns the page's number, and how many results come before that page.
fn paging(page: Option<usize>) -> (usize, usize) {
    let page = page.unwrap_or(1).clamp(1, 1_000_000);
    (page, (page - 1) * PAGE_SIZE)
}

pub(super) async fn front(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        let Parameters { q, page } = query(&request)?;
        let Some(q) = q else {
            let first = async |order| {
                Ok::<_, Error>(
                    catalogue.listings(caller, order, [0, FRONT_PAGE_SIZE]).await?.results,
                )
            };
            let (newest, most_pulled) =
                (first(Order::Newest).await?, first(Order::MostPulled).await?);
            let is_empty = newest.is_empty() && first(Order::Name).await?.is_empty();
            return Ok(Front { frame, is_empty, newest, most_pulled }.to_string());
        };
        frame.query.clone_from(&q);
        let title = if q.trim().is_empty() {
            "All connectors".to_owned()
        } else {
            format!("Results for “{}”", q.trim())
        };
        let (page, offset) = paging(page);
        let found = catalogue.search(caller, &Search { q, limit: Some(PAGE_SIZE), offset }).await?;
        Ok(List { frame, title, found, page }.to_string())
    })
    .await
}

/// Renders a namespace's page. A namespace with nothing that the caller may see is reported as not
/// found.
pub(super) async fn namespace(
    catalogue: &Catalogue,
    caller: &Caller,
    frame: &Frame,
    name: &Namespace,
    page: Option<usize>,
) -> Result<String> {
    let (page, offset) = paging(page);
    let found = catalogue.listings(caller, Order::NameWithin(name), [offset, PAGE_SIZE]).await?;
    if found.results.is_empty() {
        return Err(Error::NotFound(
            "such namespace, or it has no connector that you may see".to_owned(),
        ));
    }
    Ok(List { frame, title: name.to_string(), found, page }.to_string())
}
