//! `mcpdepot review`.

use anyhow::ensure;
use mcpdepot_manifests::{Reference, diff, escape};

use super::Context;
use super::audit::describe;
use super::project::change_lines;
use super::terminal::{count, or_blank};
use crate::audit::{self, Auditor};

/// List the versions that wait for approval, with their changes in tools, access, code and
/// advisories
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot review acme/mcp/wiki:1.3.0")]
pub(super) struct Review {
    /// Show only this connector or version, and also the changed lines of its own files
    #[arg(value_name = "REF")]
    reference: Option<Reference>,
}

impl Review {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (Context { client, terminal }, only) = (context, self.reference.as_ref());
        let registry = client.config.registry(only.and_then(|only| only.registry.as_ref()));
        let (auditor, mut reviews) = (Auditor::new(&client.config, &client.puller), Vec::new());
        for waiting in context.account_at(Some(&registry)).await?.waiting(only).await? {
            reviews.push(auditor.review(&registry, waiting, only.is_some()).await);
        }
        terminal.result(&reviews, reviews.iter().flat_map(lines))?;
        match (reviews.is_empty(), only) {
            (true, None) => terminal.note("Nothing waits for your approval."),
            (true, Some(only)) => {
                anyhow::bail!("{only} does not wait for approval in a namespace that you own")
            }
            (false, None) => terminal.note("`mcpdepot review REF` also shows the changed lines."),
            (false, Some(_)) => {}
        }
        let failed = reviews.iter().filter(|review| review.error.is_some()).count();
        ensure!(failed == 0, "{} could not be compared", count(failed, "version"));
        Ok(())
    }
}

fn lines(
    audit::Review { waiting, reference, variants, findings, unchecked, error }: &audit::Review,
) -> Vec<String> {
    let tags: Vec<_> = waiting.tags.iter().map(|tag| format!(":{tag}")).collect();
    let heading = format!(
        "{}{}, published by {} at {}",
        waiting.repository,
        tags.join(", "),
        waiting.publisher,
        waiting.pushed_at
    );
    let mut details = vec![match &waiting.baseline {
        _ if waiting.is_bundle => {
            "This is an MCPB bundle, whose content mcpdepot cannot compare.".to_owned()
        }
        Some(tag) => format!("Compared with {tag}."),
        None => "There is no earlier good version to compare it with.".to_owned(),
    }];

    // Variants with the same changes are shown once.
    let mut groups: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    for variant in variants {
        let mut shown = vec![format!("Access: {}", escape::revealed(&variant.access))];
        match &variant.patch {
            Some(patch) => shown.extend(
                diff::lines(&variant.changes)
                    .into_iter()
                    .chain(patch.lines().map(escape::revealed)),
            ),
            None => shown.extend(change_lines(&variant.changes)),
        }
        match groups.iter_mut().find(|(_, other)| *other == shown) {
            Some((platforms, _)) => platforms.push(or_blank(&variant.platform)),
            None => groups.push((vec![or_blank(&variant.platform)], shown)),
        }
    }
    for (platforms, shown) in groups {
        details.extend((variants.len() > 1).then(|| format!("For {}:", platforms.join(", "))));
        details.extend(shown);
    }

    match findings {
        _ if waiting.is_bundle || error.is_some() => {}
        None => details.push("Advisories: not checked, because the registry has none".to_owned()),
        Some(findings) => details.push(format!("Advisories: {}", count(findings.len(), "finding"))),
    }
    for reviewed in findings.iter().flatten() {
        let mut shown = describe(&reviewed.finding);
        shown[0].insert_str(0, if reviewed.is_new { "new: " } else { "as before: " });
        details.extend(shown.iter().map(|line| format!("  {line}")));
    }
    details.extend(unchecked.iter().map(|gap| format!("  not checked: {gap}")));
    details.extend(error.iter().map(|error| format!("It could not be compared: {error}")));
    details.push(format!("To approve it: mcpdepot approve {reference}"));
    [heading].into_iter().chain(details.iter().map(|line| format!("  {line}"))).collect()
}
