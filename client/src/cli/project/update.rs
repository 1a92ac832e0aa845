//! `mcpdepot update`.

use super::{Acceptance, Which, remind, show_steps};
use crate::cli::Context;
use crate::cli::terminal::count;

/// Show what the newest matching versions change, and lock them
///
/// It asks first if tools, secrets, permissions or a remote's origin change.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot update wiki")]
pub(in crate::cli) struct Update {
    /// Only these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only show it
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    acceptance: Acceptance,
}

impl Update {
    pub(in crate::cli) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let mut project = client.projects.open(self.which.global, false).await?;
        let names =
            self.names.iter().map(|typed| project.name(typed)).collect::<Result<Vec<_>, _>>()?;
        let names = if names.is_empty() { project.names() } else { names };
        let steps = client.projects.within(&project)?.steps(&project, &names).await?;
        if self.dry_run {
            show_steps(terminal, &steps);
            return terminal
                .result(&steps, [format!("Would update {}", count(steps.len(), "connector"))]);
        }
        self.acceptance.of_project(context, &project, project.link_consents([]))?;
        self.acceptance.of_changes(terminal, &steps, &[])?;
        client.projects.update(&mut project, &steps)?;
        terminal.result(&steps, [format!("Updated {}", count(steps.len(), "connector"))])?;
        if !steps.is_empty() {
            remind(terminal, &project);
        }
        Ok(())
    }
}
