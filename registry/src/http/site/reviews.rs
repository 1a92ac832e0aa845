//! The versions that wait for approval, and the page on which one is approved or rejected.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::{Action, Decision, Waiting};
use mcpdepot_manifests::{Digest, Repository};
use serde::Deserialize;

use super::{Done, Frame, display, forms, highlight, show};
use crate::access::Caller;
use crate::catalogue::{Catalogue, Review};
use crate::error::Result;
use crate::http::{Shared, SharedCatalogue, query};

#[derive(Template)]
#[template(path = "reviews.html")]
struct Queue<'a> {
    frame: &'a Frame,
    waiting: Vec<Waiting>,
    /// Whether the version that has just been decided on was approved.
    approved: Option<bool>,
}

#[derive(Template)]
#[template(path = "review.html")]
struct Page<'a> {
    frame: &'a Frame,
    review: Review,
}

#[derive(Deserialize)]
struct Parameters {
    approved: Option<bool>,
}

/// The tags of a version that waits, or failing that the start of its digest.
fn tags(waiting: &Waiting) -> String {
    match waiting.tags.is_empty() {
        true => waiting.digest.hex()[..12].to_owned(),
        false => Vec::from_iter(waiting.tags.iter().map(|tag| tag.as_str())).join(", "),
    }
}

pub(super) async fn queue(
    depot: Shared,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        let Parameters { approved } = query(&request)?;
        Ok(Queue { frame, waiting: depot.waiting(caller).await?, approved }.to_string())
    })
    .await
}

async fn render(
    catalogue: &Catalogue,
    caller: &Caller,
    frame: &Frame,
    (repository, digest): &(Repository, Digest),
) -> Result<String> {
    Ok(Page { frame, review: catalogue.review(caller, repository, digest).await? }.to_string())
}

pub(super) async fn page(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    path: Path<(Repository, Digest)>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| render(&catalogue, caller, frame, &path).await)
        .await
}

pub(super) async fn submit(
    (depot, catalogue): (Shared, SharedCatalogue),
    form: (Result<Caller>, Payload),
    path: Path<(Repository, Digest)>,
    request: HttpRequest,
) -> HttpResponse {
    let decide = async |caller: &Caller, _: &Frame, fields: &forms::Fields| {
        let approved = match fields.get("action") {
            "approve" => true,
            "reject" => false,
            _ => return Err(forms::unknown_action()),
        };
        let permit = depot.access.writable(caller, Action::Manage, path.0.clone()).await?;
        let decision = Decision { approved, reason: fields.get("reason").to_owned() };
        depot.decide(&permit, path.1.clone(), decision).await?;
        Ok(Done::GoTo(format!("/reviews?approved={approved}")))
    };
    super::submit(&request, form, decide, async |caller, frame| {
        render(&catalogue, caller, frame, &path).await
    })
    .await
}
