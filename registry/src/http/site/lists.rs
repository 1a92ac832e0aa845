//! The pages that list connectors: the front page, search results and a namespace.

use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{Found, Kind, Listing, Search};
use serde::Deserialize;
use url::form_urlencoded;

use super::{Frame, display, forms, show};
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
    search: Search,
    found: Found,
    /// The namespace whose page this is, if it is one.
    home: Option<&'a Namespace>,
}

/// The query of a list's page. A form sends an empty value for a field that was left blank.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    q: Option<String>,
    page: Option<String>,
    after: String,
    before: String,
    namespace: String,
    kind: String,
    confined: String,
}

impl Parameters {
    fn search(self) -> Result<Search> {
        Ok(Search {
            q: self.q.unwrap_or_default(),
            limit: Some(PAGE_SIZE),
            offset: (page_number(self.page)? - 1) * PAGE_SIZE,
            after: forms::optional("after", &self.after)?,
            before: forms::optional("before", &self.before)?,
            namespace: forms::optional("the namespace", &self.namespace.to_lowercase())?,
            kind: forms::optional("the kind", &self.kind)?,
            confined: forms::optional("confined", &self.confined)?.unwrap_or_default(),
        })
    }
}

/// Reads a page's number, which starts at 1.
pub(super) fn page_number(typed: Option<String>) -> Result<usize> {
    let number = typed.map_or(Ok(1), |typed| typed.parse::<usize>());
    let number = number.map_err(|_| bad_request("the page has to be a number, such as 2"))?;
    Ok(number.clamp(1, 1_000_000))
}

impl List<'_> {
    fn total(&self) -> usize {
        self.found.total.unwrap_or_default()
    }

    fn render_page(&self) -> Result<String> {
        if self.found.results.is_empty() && self.total() > 0 {
            let total = display::count(&self.total(), "connector");
            return Err(Error::NotFound(format!("such page, because the list has only {total}")));
        }
        Ok(self.to_string())
    }

    /// The query of the page that begins near `offset`, and that is `side` ("after" or "before") of
    /// `listing`.
    fn link(&self, side: &str, listing: &Listing, offset: usize) -> String {
        let Search { q, namespace, kind, confined, .. } = &self.search;
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("q", q);
        query.extend_pairs(namespace.iter().map(|name| ("namespace", name.as_str())));
        query.extend_pairs(kind.map(|kind| ("kind", kind.to_string())));
        query.extend_pairs(confined.then_some(("confined", "true")));
        query.append_pair(side, listing.repository.as_str());
        query.append_pair("page", &(offset / PAGE_SIZE + 1).to_string()).finish()
    }

    fn previous(&self) -> Option<String> {
        let Found { results, offset, .. } = &self.found;
        let first = results.first().filter(|_| *offset > 0)?;
        Some(self.link("before", first, offset.saturating_sub(PAGE_SIZE)))
    }

    fn next(&self) -> Option<String> {
        let Found { results, offset, more, .. } = &self.found;
        Some(self.link("after", results.last().filter(|_| *more)?, offset + PAGE_SIZE))
    }
}

pub(super) async fn front(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        let parameters: Parameters = query(&request)?;
        if parameters.q.is_none() {
            let first = async |order| catalogue.listings(caller, order, FRONT_PAGE_SIZE).await;
            let (newest, most_pulled) =
                (first(Order::Newest).await?, first(Order::MostPulled).await?);
            let is_empty = newest.is_empty()
                && catalogue.search(caller, Search::default()).await?.results.is_empty();
            return Ok(Front { frame, is_empty, newest, most_pulled }.to_string());
        }
        let search = parameters.search()?;
        frame.query.clone_from(&search.q);
        let title = match search.q.trim() {
            "" => "All connectors".to_owned(),
            words => format!("Results for “{words}”"),
        };
        let found = catalogue.search(caller, search.clone()).await?;
        List { frame, title, search, found, home: None }.render_page()
    })
    .await
}

/// Renders a namespace's page. A namespace with nothing that the caller may see is reported as not
/// found.
pub(super) async fn namespace(
    catalogue: &Catalogue,
    (request, caller): (&HttpRequest, &Caller),
    frame: &Frame,
    name: &Namespace,
) -> Result<String> {
    let Search { limit, offset, after, before, .. } = query::<Parameters>(request)?.search()?;
    let namespace = Some(name.clone());
    let search = Search { limit, offset, after, before, namespace, ..Search::default() };
    let found = catalogue.search(caller, search.clone()).await?;
    if found.total == Some(0) {
        return Err(Error::NotFound(NO_NAMESPACE.to_owned()));
    }
    List { frame, title: name.to_string(), search, found, home: Some(name) }.render_page()
}
