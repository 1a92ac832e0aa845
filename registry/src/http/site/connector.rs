//! A connector's page, and the page that compares two of its versions.

use actix_web::web::Path;
use actix_web::{HttpRequest, HttpResponse};
use askama::Template;
use mcpdepot_manifests::api::Listing;
use mcpdepot_manifests::connector::Variable;
use mcpdepot_manifests::{Access, Tag, summary};
use serde::Deserialize;

use super::{Frame, display, highlight, lists, parameters, readme, show};
use crate::access::Caller;
use crate::catalogue::{Comparison, Details, Variants};
use crate::db::Release;
use crate::error::{Error, Result};
use crate::http::{Shared, SharedCatalogue, query};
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
}

#[derive(Template)]
#[template(path = "connector.html")]
struct Page<'a> {
    frame: &'a Frame,
    listing: Listing,
    needs_login: bool,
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
    depot: Shared,
    catalogue: SharedCatalogue,
    caller: Result<Caller>,
    name: Path<String>,
    request: HttpRequest,
) -> HttpResponse {
    show(&request, caller, async |caller, frame| {
        let Parameters { version, from, platform, page } = query(&request)?;
        let (name, page) = (name.trim_end_matches('/').to_lowercase(), lists::page_number(page)?);
        depot.access.require_login_if_private(caller)?;
        if let (Ok(namespace), None) = (name.parse(), &version) {
            return lists::namespace(&catalogue, (&request, caller), frame, &namespace).await;
        }
        let find = async |name: &str| {
            let name = name.parse().map_err(|_| Error::RepositoryUnknown)?;
            let permit = depot.access.readable(caller, name).await?;
            Ok::<_, Error>((catalogue.listing(&permit).await?, permit))
        };
        // As in a reference, `acme/files` can stand for `acme/mcp/files`.
        let (listing, permit) = match find(&name).await {
            Err(Error::RepositoryUnknown) if name.matches('/').count() == 1 => {
                find(&name.replace('/', "/mcp/")).await?
            }
            found => found?,
        };
        let mut wanted = Vec::new();
        for typed in from.into_iter().chain([version.unwrap_or_default()]) {
            let tag =
                if typed.is_empty() { Ok(listing.tag.clone()) } else { Tag::from_typed(&typed) };
            wanted.push(catalogue.release(&permit, &tag.map_err(Error::BadTag)?).await?);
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
        let needs_login = listing.private || depot.settings.is_private();
        let render = async |mut shown: Details| {
            let markdown = std::mem::take(&mut shown.readme);
            let readme = blocking(move || readme::to_html(&markdown)).await;
            let (access, platform) = (Access::of(&shown.connector), variant.name());
            Page {
                frame,
                listing,
                needs_login,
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
    })
    .await
}

impl Page<'_> {
    fn name(&self) -> String {
        format!("{}/{}", self.frame.host, self.listing.repository)
    }

    /// The commands to show, each after a label that says what it does.
    fn commands(&self) -> Vec<(&'static str, String)> {
        let (name, tag) = (self.name(), &self.shown.release.tag);
        let plain = self.required_variables(false).into_iter();
        let env: String = plain.map(|name| format!(" --env {name}=VALUE")).collect();
        let login = (self.needs_login)
            .then(|| ("Log in first", format!("mcpdepot login {}", self.frame.host)));
        let uses = [
            (
                "In your project's folder, add it to your editors",
                format!("mcpdepot add {name}:{tag}{env} && mcpdepot sync"),
            ),
            (
                "Or add it for all your projects",
                format!("mcpdepot add --global {name}:{tag}{env} && mcpdepot sync --global"),
            ),
            ("Or run it from any MCP host", format!("mcpdepot run {name}:{tag}{env}")),
            ("Or only fetch it", format!("mcpdepot pull {name}:{tag}")),
        ];
        let secrets = self.required_variables(true).into_iter().map(|secret| {
            ("Store its secret", format!("mcpdepot secret set {name}:{tag} {secret}"))
        });
        login.into_iter().chain(uses).chain(secrets).collect()
    }

    fn is_abridged(&self) -> bool {
        let tools = self.shown.connector.tools.as_ref();
        !self.shown.is_whole || tools.is_some_and(|tools| tools.len() > MAX_TOOLS_SHOWN)
    }

    /// The secrets, or the other variables, that the user has to give. Their names are checked,
    /// because anyone could have written the config, and visitors paste them into a shell.
    fn required_variables(&self, are_secret: bool) -> Vec<&String> {
        let required = self.access.inputs().filter(|(name, variable)| {
            variable.required
                && variable.default.is_none()
                && variable.secret == are_secret
                && Variable::is_name(name)
        });
        required.map(|(name, _)| name).collect()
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
