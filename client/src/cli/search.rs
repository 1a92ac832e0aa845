//! `mcpdepot search`.

use anyhow::Context as _;
use mcpdepot_manifests::api::{Found, Listing};
use serde_json::{Value, json};

use super::Context;

/// The maximum number of characters of a description that are shown.
const WIDTH: usize = 110;

/// Search the registry for connectors by name, description or what their tools do
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot search create an issue")]
pub(super) struct Search {
    /// The words to search for. If you give none, connectors are listed by name
    words: Vec<String>,
    /// The maximum number of results, up to 100
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=100))]
    limit: u8,
}

impl Search {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (registry, terminal) = (&context.client.config.default_registry, &context.terminal);
        let text = self.words.join(" ");
        let found = async { context.account().await?.search(&text, self.limit).await }.await;
        let Found { results, more } = found.with_context(|| format!("cannot search {registry}"))?;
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
        if results.is_empty() {
            terminal.note("No connector matches.");
        } else if more {
            terminal.note("There are more results. Use --limit to show up to 100.");
        }
        Ok(())
    }
}

fn lines(listing: &Listing) -> Vec<String> {
    let one_line = |text: &str| {
        let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        line.char_indices()
            .nth(WIDTH)
            .map_or(format!("  {line}"), |(at, _)| format!("  {}…", &line[..at]))
    };
    let marks = [(listing.private, " (private)"), (listing.yanked, " (yanked)")];
    let marks: String = marks.iter().filter(|(is, _)| *is).map(|(_, mark)| *mark).collect();
    let mut lines = vec![format!("{}:{}{marks}", listing.repository, listing.tag)];
    lines.extend((!listing.description.is_empty()).then(|| one_line(&listing.description)));
    lines.extend(
        listing
            .tool
            .iter()
            .map(|tool| one_line(&format!("tool {}: {}", tool.name, tool.description))),
    );
    lines
}
