//! `mcpdepot init`.

use std::path::PathBuf;

use serde_json::json;

use super::Context;

/// Create a connector.toml from what is detected in a folder
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot init ./wiki-server")]
pub(super) struct Init {
    /// The connector's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub(super) fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let written = crate::publish::init(&client.config.settings.limits, &self.folder)?;
        let result = json!({
            "path": written.path.to_string_lossy(),
            "detected": written.undetected.is_none(),
        });
        terminal.result(&result, [format!("Wrote {}", written.path.display())])?;
        if let Some(why) = written.undetected {
            terminal.note(format!("Could not detect how to start the server: {why}."));
            terminal.note("Build the project, or fill in the [run] section of connector.toml.");
        }
        terminal
            .note(format!("Next: mcpdepot publish {} NAMESPACE/mcp/NAME", self.folder.display()));
        Ok(())
    }
}
