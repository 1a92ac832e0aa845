//! `mcpdepot remove`.

use bytesize::ByteSize;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::Context;
use crate::cache::Cache;

/// Remove a connector from the local cache. It stays in the registry
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot remove acme/mcp/wiki:1.2.0")]
pub(super) struct Remove {
    /// The connector, as `list` shows it
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Remove {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (removed, pruned) = Cache::remove(&client.config, &self.reference).await?;
        let lines = removed.iter().map(|reference| format!("Removed {reference}"));
        terminal.result(&json!({ "removed": removed, "bytes": pruned.bytes }), lines)?;
        terminal.note(match pruned.in_use {
            0 => format!("Freed {}.", ByteSize(pruned.bytes)),
            _ => "Its files are still in use. Run `mcpdepot cache prune` later to delete them."
                .to_owned(),
        });
        Ok(())
    }
}
