//! `mcpdepot update`.

use super::{ConfirmFlags, ProjectFlags, suggest_sync};
use crate::cli::Context;
use crate::cli::terminal::count;

/// Lock the newest versions that mcpdepot.toml allows, and show what changes
///
/// You are asked to confirm if a connector's tools, secrets or permissions change, or if a remote
/// connector moves to another origin (scheme, host name or port).
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot update wiki")]
pub(in crate::cli) struct Update {
    /// The connectors to update [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Show the changes, without writing mcpdepot.lock
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
}

impl Update {
    pub(in crate::cli) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let mut project = client.projects.open(self.project_flags.global, false).await?;
        let dialog = self.confirm_flags.dialog(terminal);
        let steps =
            client.projects.update(&mut project, &self.names, self.dry_run, &dialog).await?;
        let done = if self.dry_run { "Would update" } else { "Updated" };
        terminal.result(&steps, [format!("{done} {}", count(steps.len(), "connector"))])?;
        if !self.dry_run && !steps.is_empty() {
            suggest_sync(terminal, &project);
        }
        Ok(())
    }
}
