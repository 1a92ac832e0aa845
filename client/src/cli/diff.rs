//! `mcpdepot diff`.

use anyhow::Context as _;
use serde_json::{Value, json};

use super::Context;
use crate::Reference;
use crate::diff::{Change, How};

/// Show how two connectors differ: tools, variables, permissions, dependencies and files
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot diff acme/mcp/wiki:1.2.0 acme/mcp/wiki:1.3.0")]
pub(super) struct Diff {
    /// The old one
    #[arg(value_name = "A")]
    before: Reference,
    /// The new one
    #[arg(value_name = "B")]
    after: Reference,
}

impl Diff {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let fetch = async |reference| {
            let pulled = client.inspect(reference).await;
            pulled.with_context(|| format!("cannot pull {}", client.qualify(reference)))
        };
        let (before, after) = (fetch(&self.before).await?, fetch(&self.after).await?);
        let changes = client.diff(&before, &after).await?;
        if changes.is_empty() {
            terminal.note("They do not differ.");
        }
        let result = json!({ "before": before.digest, "after": after.digest, "changes": changes });
        terminal.result(&result, lines(&changes))
    }
}

/// A line for each change, and beneath it the old value and the new.
pub(super) fn lines(changes: &[Change]) -> Vec<String> {
    let mut lines = Vec::new();
    for Change { kind, name, change, field, before, after } in changes {
        let sign = match change {
            How::Added => '+',
            How::Removed => '-',
            How::Changed => '~',
        };
        let within = if field.is_empty() { "" } else { ": " };
        lines.push(format!("{sign} {kind} {name}{within}{field}"));
        for (sign, value) in [('-', before), ('+', after)].into_iter().filter(|_| *kind != "file") {
            let text = match value {
                Some(Value::String(text)) => text.clone(),
                Some(other) if *other != json!({}) => other.to_string(),
                _ => continue,
            };
            lines.extend(text.lines().map(|line| format!("    {sign} {line}")));
        }
    }
    lines
}
