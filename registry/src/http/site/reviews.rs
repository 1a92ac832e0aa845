//! The versions that wait for approval, and the page on which one is approved or rejected.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::{Action, Decision, Waiting};
use mcpdepot_manifests::{Digest, Repository};

use super::{Done, Frame, display, forms, highlight, show};
use crate::access::Caller;
use crate::catalogue::{Catalogue, Review};
use crate::error::{Error, Result};
use crate::http::{Shared, SharedCatalogue};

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

/// The tags of a version that waits, or failing that the start of its digest.
fn tags(waiting: &Waiting) -> String {
    match waiting.tags.is_empty() {
        true => display::short(&waiting.digest).to_owned(),
        false => Vec::from_iter(waiting.tags.iter().map(|tag| tag.as_str())).join(", "),
    }
}

pub(super) async fn queue(
    depot: Shared,
    caller: Result<Caller>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        Ok(Queue { frame, waiting: depot.waiting(caller).await?, approved: None }.to_string())
    })
    .await
}

fn parse((name, digest): &(String, String)) -> Result<(Repository, Digest)> {
    Ok((name.parse().map_err(Error::BadName)?, digest.parse().map_err(Error::BadDigest)?))
}

async fn render(
    catalogue: &Catalogue,
    caller: &Caller,
    frame: &Frame,
    path: &(String, String),
) -> Result<String> {
    let (repository, digest) = parse(path)?;
    Ok(Page { frame, review: catalogue.review(caller, &repository, &digest).await? }.to_string())
}

pub(super) async fn page(
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    path: Path<(String, String)>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| render(&catalogue, caller, frame, &path).await)
        .await
}

pub(super) async fn submit(
    (depot, catalogue): (Shared, SharedCatalogue),
    form: (Result<Caller>, Payload),
    path: Path<(String, String)>,
    request: HttpRequest,
) -> HttpResponse {
    let decide = async |caller: &Caller, frame: &Frame, fields: &forms::Fields| {
        let approved = match fields.get("action") {
            "approve" => true,
            "reject" => false,
            _ => return Err(forms::unknown_action()),
        };
        let (repository, digest) = parse(&path)?;
        let permit = depot.access.writable(caller, Action::Manage, repository).await?;
        let decision = Decision { approved, reason: fields.get("reason").to_owned() };
        depot.decide(&permit, digest, decision).await?;
        let waiting = depot.waiting(caller).await?;
        Ok(Done::Show(Queue { frame, waiting, approved: Some(approved) }.to_string()))
    };
    super::submit(&request, form, decide, async |caller, frame| {
        render(&catalogue, caller, frame, &path).await
    })
    .await
}
