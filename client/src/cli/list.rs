//! `mcpdepot list`.

use bytesize::ByteSize;
use serde_json::{Value, json};

use super::Context;
use super::terminal::{or_blank, table};
use crate::cache::{Cache, NameRecord};
use crate::config::short;

/// List the connectors in the local cache
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot list")]
pub(super) struct List {}

impl List {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let cache = Cache::open(&client.config).await?;
        let records = cache.records()?;
        if records.is_empty() {
            terminal.note("The cache is empty. To add a connector, run `mcpdepot pull REF`.");
        }
        let entry =
            |NameRecord { reference, digest, size, description, trees, .. }: &NameRecord| {
                json!({
                    "reference": reference,
                    "digest": digest,
                    "size": size,
                    "description": description,
                    "path": trees.first().map(|own| cache.files(own).display().to_string()),
                })
            };
        let row = |NameRecord { reference, digest, size, description, .. }: &NameRecord| {
            [
                reference.to_string(),
                short(digest).into(),
                ByteSize(*size).to_string(),
                or_blank(description),
            ]
        };
        let lines = table(["REFERENCE", "DIGEST", "SIZE", "DESCRIPTION"], records.iter().map(row));
        terminal.result(&records.iter().map(entry).collect::<Value>(), lines)
    }
}
