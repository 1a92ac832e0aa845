//! A connector's page, and the page that compares two of its versions.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::{Action, Listing};
use mcpdepot_manifests::{Access, Repository, Tag, summary};
use serde::Deserialize;

use super::commands::{Commands, EDITORS};
use super::forms::{self, Fields};
use super::{Done, Frame, dependencies, display, highlight, lists, parameters, readme, show};
use crate::access::{Caller, Readable};
use crate::catalogue::{Catalogue, Comparison, Details, Variants};
use crate::db::Release;
use crate::error::{Error, Result};
use crate::http::{Shared, SharedCatalogue, query};
use crate::rules::Depot;
use crate::sys::blocking;

const MAX_TOOLS_SHOWN: usize = 1000;

#[derive(Deserialize)]
struct Parameters {
    version: Option<String>,
    /// If given, the page compares this version with `version`.
    from: Option<String>,
    /// The variant to show.
    platform: Option<String>,
    page: Option<String>,
    /// `dependencies`, for the page that lists those.
    view: Option<String>,
}

#[derive(Template)]
#[template(path = "connector.html")]
struct Page<'a> {
    frame: &'a Frame,
    listing: Listing,
    commands: Commands,
    may_yank: bool,
    may_revoke: bool,
    releases: Vec<Release>,
    /// Which page of the connector's tags `releases` is, counting from 1.
    page: usize,
    has_older: bool,
    variants: &'a Variants,
    /// The platform of the variant that is shown.
    platform: String,
    shown: Details,
    access: Access,
    /// The README as sanitized HTML.
    readme: String,
}

#[derive(Template)]
#[template(path = "diff.html")]
struct Difference<'a> {
    frame: &'a Frame,
    releases: Vec<Release>,
    from: &'a Release,
    to: &'a Release,
    comparison: Comparison,
}

pub(super) async fn page(
    (depot, catalogue): (Shared, SharedCatalogue),
    caller: Result<Caller>,
    name: Path<String>,
    request: HttpRequest,
) -> HttpResponse {
    let visit = Visit { depot: &depot, catalogue: &catalogue, request: &request, name: &name };
    show(&request, caller, async |caller, frame| visit.render(caller, frame).await).await
}

/// Yanks or revokes the version that the page showed, or undoes that.
pub(super) async fn submit(
    (depot, catalogue): (Shared, SharedCatalogue),
    form: (Result<Caller>, Payload),
    name: Path<String>,
    request: HttpRequest,
) -> HttpResponse {
    let act = async |caller: &Caller, _: &Frame, fields: &Fields| {
        let repository: Repository = name.parse().map_err(Error::BadName)?;
        let permit = async |action| depot.access.writable(caller, action, repository.clone()).await;
        let tag = forms::required("the version", fields.get("tag"))?;
        let (action, reason) = (fields.get("action"), fields.get("reason"));
        match action {
            "yank" | "unyank" => {
                let reason = (action == "yank").then_some(reason);
                depot.yank(&permit(Action::Push).await?, &tag, reason).await?;
            }
            "revoke" | "unrevoke" => {
                let digest = forms::required("the digest", fields.get("digest"))?;
                let reason = (action == "revoke").then_some(reason);
                depot.revoke(&permit(Action::Manage).await?, &digest, reason).await?;
            }
            _ => return Err(forms::unknown_action()),
        }
        // `latest` moves away from what is revoked, and may no longer exist.
        Ok(Done::GoTo(display::page_path(&repository, Some(&tag).filter(|_| tag != Tag::latest()))))
    };
    let visit = Visit { depot: &depot, catalogue: &catalogue, request: &request, name: &name };
    super::submit(&request, form, act, async |caller, frame| visit.render(caller, frame).await)
        .await
}

/// A request for one of the pages under `/connectors/`.
struct Visit<'a> {
    depot: &'a Depot,
    catalogue: &'a Catalogue,
    request: &'a HttpRequest,
    name: &'a str,
}

impl Visit<'_> {
    async fn render(&self, caller: &Caller, frame: &Frame) -> Result<String> {
        let Self { depot, catalogue, request, name } = *self;
        let Parameters { version, from, platform, page, view } = query(request)?;
        let (name, page) = (name.trim_end_matches('/').to_lowercase(), lists::page_number(page)?);
        depot.access.require_login_if_private(caller)?;
        if let (Ok(namespace), None) = (name.parse(), &version) {
            return lists::namespace(catalogue, (request, caller), frame, &namespace).await;
        }
        let (listing, permit) = self.find(caller, &name).await?;
        let mut wanted = Vec::new();
        for typed in from.into_iter().chain([version.unwrap_or_default()]) {
            let tag =
                if typed.is_empty() { Ok(listing.tag.clone()) } else { Tag::from_typed(&typed) };
            wanted.push(catalogue.release(&permit, &tag.map_err(Error::BadTag)?).await?);
        }
        if let ([release], Some("dependencies")) = (&wanted[..], view.as_deref()) {
            return dependencies::render(catalogue, frame, release).await;
        }
        let listed = catalogue.page_of_releases(&permit, page - 1, &wanted).await?;
        let (releases, has_older) = (listed.items, listed.more);
        if let [from, to] = &wanted[..] {
            let comparison = catalogue.compare(from, to).await?;
            return Ok(Difference { frame, releases, from, to, comparison }.to_string());
        }
        let variants = &catalogue.variants(&wanted[0]).await?;
        let variant = match platform {
            None => variants.usual(),
            Some(platform) => (variants.named(&platform)).ok_or_else(|| {
                Error::NotFound(format!("variant of this version for {platform}"))
            })?,
        };
        let Release { repository, tag, .. } = &wanted[0];
        let may =
            async |action| depot.access.writable(caller, action, repository.clone()).await.is_ok();
        let may_yank = permit.by_publisher && tag.version().is_some() && may(Action::Push).await;
        let may_revoke = permit.by_manager && may(Action::Manage).await;
        let login = (listing.private || depot.settings.is_private()).then(|| frame.host.clone());
        let render = async |mut shown: Details| {
            let markdown = std::mem::take(&mut shown.readme);
            let readme = blocking(move || readme::to_html(&markdown)).await;
            let (access, platform) = (Access::of(&shown.connector), variant.name());
            let reference = format!("{}/{repository}:{tag}", frame.host);
            let commands = Commands::new(login, repository.name(), reference, &access);
            Page {
                frame,
                listing,
                commands,
                may_yank,
                may_revoke,
                releases,
                page,
                has_older,
                variants,
                platform,
                shown,
                access,
                readme,
            }
            .to_string()
        };
        catalogue.with_details(&permit, (&wanted[0], variant), render).await
    }

    async fn find(&self, caller: &Caller, name: &str) -> Result<(Listing, Readable)> {
        let find = async |name: &str| {
            let name = name.parse().map_err(|_| Error::RepositoryUnknown)?;
            let permit = self.depot.access.readable(caller, name).await?;
            Ok((self.catalogue.listing(&permit).await?, permit))
        };
        // As in a reference, `acme/files` can stand for `acme/mcp/files`.
        match find(name).await {
            Err(Error::RepositoryUnknown) if name.matches('/').count() == 1 => {
                find(&name.replace('/', "/mcp/")).await
            }
            found => found,
        }
    }
}

impl Page<'_> {
    fn is_abridged(&self) -> bool {
        let tools = self.shown.connector.tools.as_ref();
        !self.shown.is_whole || tools.is_some_and(|tools| tools.len() > MAX_TOOLS_SHOWN)
    }

    fn homepage(&self) -> Option<&str> {
        self.shown
            .connector
            .homepage
            .as_deref()
            .filter(|url| url.starts_with("https://") || url.starts_with("http://"))
    }

    /// The facts from `mcpdepot show` that have no place of their own on the page.
    fn other_facts(&self) -> Vec<(&'static str, String)> {
        const PLACED: [&str; 7] =
            ["Name", "Description", "Licence", "Homepage", "Variable", "Permissions", "Tools"];
        let mut facts = summary::facts(&self.shown.connector);
        facts.retain(|(label, value)| !value.is_empty() && !PLACED.contains(label));
        facts
    }

    /// The version before `release`, to compare it with.
    fn before(&self, release: &Release) -> Option<&Release> {
        let mut after_it =
            self.releases.iter().skip_while(|other| other.tag != release.tag).skip(1);
        after_it.next().filter(|older| older.tag.version().is_some())
    }
}
