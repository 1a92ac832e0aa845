//! `mcpdepot drop`, `enable` and `disable`.

use serde_json::json;

use super::{ConfirmFlags, ProjectFlags, suggest_sync};
use crate::cli::Context;
use crate::project::EntryAction;

#[derive(clap::Args)]
pub(in crate::cli) struct Change {
    /// The connectors' names in mcpdepot.toml
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
}

impl Change {
    pub(in crate::cli) async fn run(
        self,
        action: EntryAction,
        context: &Context,
    ) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let mut project = client.projects.open(self.project_flags.global, false).await?;
        let dialog = self.confirm_flags.dialog(terminal);
        let names = client.projects.change_entries(&mut project, &self.names, action, &dialog)?;
        let word = match action {
            EntryAction::Drop => "Dropped",
            EntryAction::Enable => "Enabled",
            EntryAction::Disable => "Disabled",
        };
        terminal.result(&json!({ "names": names }), [format!("{word} {}", names.join(", "))])?;
        suggest_sync(terminal, &project);
        Ok(())
    }
}
