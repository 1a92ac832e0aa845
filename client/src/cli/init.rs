//! `mcpdepot init`.

use std::path::PathBuf;

use serde_json::json;

use super::Context;

/// Write a connector.toml, from what the folder's files say
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot init ./wiki-server")]
pub(super) struct Init {
    /// The connector's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub(super) fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let written = client.init(&self.folder)?;
        let result =
            json!({ "path": written.path.to_string_lossy(), "detected": written.detected });
        terminal.result(&result, [format!("Wrote {}", written.path.display())])?;
        if !written.detected {
            terminal.note("Nothing here says how to start the server: correct [run] in that file.");
        }
        terminal
            .note(format!("Next: mcpdepot publish {} NAMESPACE/mcp/NAME", self.folder.display()));
        Ok(())
    }
}
