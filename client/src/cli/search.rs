//! `mcpdepot search`.

use anyhow::Context as _;
use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{self, Dependent, Dependents, Found, Kind, Listing};
use mcpdepot_manifests::packages::PackageQuery;
use serde_json::{Value, json};

use super::Context;
use super::terminal::table;
use crate::config::short;

/// The maximum number of characters of a description that are shown.
const WIDTH: usize = 110;
const STILL_EMBEDDING: &str =
    "The search model has not read every connector yet, so some are found only by their words.";

/// Search the registry for connectors by name, description or what their tools do
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot search create an issue")]
pub(super) struct Search {
    /// The words to search for. If you give none, connectors are listed by name
    words: Vec<String>,
    /// List every version that contains this npm or PyPI package, such as zod or zod@4.1.12
    #[arg(long, value_name = "PACKAGE", value_parser = package)]
    #[arg(conflicts_with_all = ["words", "limit", "namespace", "local", "remote", "confined"])]
    depends_on: Option<String>,
    /// Find only the connectors in this namespace
    #[arg(long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// Find only connectors that run on your machine
    #[arg(long, conflicts_with = "remote")]
    local: bool,
    /// Find only connectors that connect to a remote server
    #[arg(long)]
    remote: bool,
    /// Find only connectors that run confined on every platform
    #[arg(long)]
    confined: bool,
    /// The maximum number of results, up to 100
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
}

fn package(text: &str) -> Result<String, &'static str> {
    text.parse::<PackageQuery>().map(|_| text.to_owned())
}

impl Search {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        if let Some(package) = self.depends_on {
            return list_dependents(context, package).await;
        }
        let (registry, terminal) = (&context.client.config.default_registry, &context.terminal);
        let search = api::Search {
            q: self.words.join(" "),
            limit: Some(self.limit.into()),
            namespace: self.namespace,
            kind: self.local.then_some(Kind::Local).or(self.remote.then_some(Kind::Remote)),
            confined: self.confined,
            ..Default::default()
        };
        let found = async { context.account().await?.search(search).await }.await;
        let Found { results, more, embedding, .. } =
            found.with_context(|| format!("cannot search {registry}"))?;
        let with_reference = |listing: &Listing| {
            let mut value = json!(listing);
            value["reference"] =
                format!("{registry}/{}:{}", listing.repository, listing.tag).into();
            value
        };
        terminal.result(
            &results.iter().map(with_reference).collect::<Value>(),
            results.iter().flat_map(lines),
        )?;
        if embedding {
            terminal.note(STILL_EMBEDDING);
        }
        if results.is_empty() {
            terminal.note("No connector matches.");
        } else if more {
            terminal.note("There are more results. Use --limit to show up to 100.");
        }
        Ok(())
    }
}

async fn list_dependents(context: &Context, package: String) -> anyhow::Result<()> {
    let (registry, terminal) = (&context.client.config.default_registry, &context.terminal);
    let found = async { context.account().await?.dependents(package.clone()).await }.await;
    let Dependents { results, more, incomplete } =
        found.with_context(|| format!("cannot search {registry}"))?;
    let row = |Dependent { repository, digest, tags, package, revoked }: &Dependent| {
        let tags: Vec<_> = tags.iter().map(ToString::to_string).collect();
        let state = if *revoked { "revoked" } else { "" };
        [
            repository.to_string(),
            tags.join(", "),
            short(digest).into(),
            package.to_string(),
            state.into(),
        ]
    };
    terminal.result(
        &results,
        table(["CONNECTOR", "TAGS", "DIGEST", "CONTAINS", ""], results.iter().map(row)),
    )?;
    if incomplete {
        terminal.warn("the registry is still examining connectors, so the list may lack some; try again later");
    } else if results.is_empty() {
        terminal.note(format!("No connector that you can see contains exactly {package}."));
    }
    if more {
        terminal.warn("the list was cut short; give a version to narrow it");
    }
    Ok(())
}

fn lines(listing: &Listing) -> Vec<String> {
    let one_line = |text: &str| {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        line.char_indices()
            .nth(WIDTH)
            .map_or(format!("  {line}"), |(at, _)| format!("  {}…", &line[..at]))
    };
    let marks = [
        (listing.private, " (private)"),
        (listing.yanked, " (yanked)"),
        (listing.revoked, " (revoked)"),
    ];
    let marks: String = marks.iter().filter(|(is, _)| *is).map(|(_, mark)| *mark).collect();
    let mut lines = vec![format!("{}:{}{marks}", listing.repository, listing.tag)];
    lines.extend((!listing.description.is_empty()).then(|| one_line(&listing.description)));
    // An older registry names only the best tool.
    let others = listing.matching_tools.iter().skip(1);
    lines.extend(listing.tool.iter().chain(others).map(|tool| {
        let mark = if tool.deprecated { " (deprecated)" } else { "" };
        one_line(&format!("tool {}{mark}: {}", tool.name, tool.description))
    }));
    lines
}
