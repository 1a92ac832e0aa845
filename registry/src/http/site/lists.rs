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
use crate::http::{SharedCatalogue, bad_request, query};

const FRONT_PAGE_SIZE: usize = 8;
const PAGE_SIZE: usize = 30;
pub(super) const NO_NAMESPACE: &str = "such namespace, or it has no connector that you may see";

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
    /// The position of its first connector in the whole list.
    first: usize,
}

#[derive(Deserialize)]
struct Parameters {
    q: Option<String>,
    page: Option<String>,
}

/// Reads a page's number, which starts at 1.
pub(super) fn page_number(typed: Option<String>) -> Result<usize> {
    let number = typed.map_or(Ok(1), |typed| typed.parse::<usize>());
    let number = number.map_err(|_| bad_request("the page has to be a number, such as 2"))?;
    Ok(number.clamp(1, 1_000_000))
}

/// Renders one page of a list. Only the first may be empty.
fn render(frame: &Frame, title: String, found: Found, page: usize) -> Result<String> {
    if page > 1 && found.results.is_empty() {
        return Err(Error::NotFound(format!("page {page}, because the list is shorter than that")));
    }
    Ok(List { frame, title, found, page, first: (page - 1) * PAGE_SIZE + 1 }.to_string())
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
        let page = page_number(page)?;
        let offset = (page - 1) * PAGE_SIZE;
        let found = catalogue.search(caller, &Search { q, limit: Some(PAGE_SIZE), offset }).await?;
        render(frame, title, found, page)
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
    page: usize,
) -> Result<String> {
    let range = [(page - 1) * PAGE_SIZE, PAGE_SIZE];
    let found = catalogue.listings(caller, Order::NameWithin(name), range).await?;
    if page == 1 && found.results.is_empty() {
        return Err(Error::NotFound(NO_NAMESPACE.to_owned()));
    }
    render(frame, name.to_string(), found, page)
}
