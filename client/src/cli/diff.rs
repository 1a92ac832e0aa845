//! `mcpdepot diff`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::diff::lines;
use mcpdepot_manifests::escape::revealed;
use serde_json::json;

use super::Context;
use crate::cache::Cache;
use crate::pull::{compare_unpacked, unified_diff};

/// Compare two connectors' tools, variables, permissions, dependencies and files
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot diff acme/mcp/wiki:1.2.0 acme/mcp/wiki:1.3.0")]
pub(super) struct Diff {
    /// The old connector or version
    #[arg(value_name = "A")]
    before: Reference,
    /// The new connector or version
    #[arg(value_name = "B")]
    after: Reference,
    /// Also show the changed lines of the connector's own text files, as a unified diff
    #[arg(long)]
    patch: bool,
    /// Compare the variants for another platform, such as darwin/arm64
    #[arg(long)]
    platform: Option<Platform>,
}

impl Diff {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let fetch = async |reference| {
            let pulled = client.puller.inspect_variant(reference, self.platform.as_ref()).await;
            pulled.with_context(|| format!("cannot pull {}", client.config.qualify(reference)))
        };
        let (before, had_variants) = fetch(&self.before).await?;
        let (after, has_variants) = fetch(&self.after).await?;
        if (had_variants || has_variants) && self.platform.is_none() {
            terminal
                .note("This compares the variants for one platform. `--platform` chooses another.");
        }
        let cache = Cache::open(&client.config).await?;
        let changes = compare_unpacked(&cache, Some(&before), &after)?;
        if changes.is_empty() {
            terminal.note("The connectors do not differ.");
        }
        let mut result =
            json!({ "before": before.digest, "after": after.digest, "changes": changes });
        let mut lines = lines(&changes);
        if self.patch {
            let patch = unified_diff(
                &cache,
                client.config.settings.limits.document_size(),
                Some(&before),
                &after,
            )?;
            lines.extend(patch.split_terminator('\n').map(revealed));
            result["patch"] = patch.into();
        }
        terminal.result(&result, lines)
    }
}
