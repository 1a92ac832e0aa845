//! `mcpdepot drop`, `enable` and `disable`.

use serde_json::json;

use super::{Acceptance, Which, remind};
use crate::cli::Context;

#[derive(Clone, Copy)]
pub(in crate::cli) enum Action {
    Drop,
    Enable,
    Disable,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Change {
    /// The connectors, as mcpdepot.toml names them
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    acceptance: Acceptance,
}

impl Change {
    pub(in crate::cli) async fn run(self, how: Action, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let mut project = client.projects.open(self.which.global, false).await?;
        self.acceptance.of_project(context, &project, project.link_consents([]))?;
        let names =
            self.names.iter().map(|typed| project.name(typed)).collect::<Result<Vec<_>, _>>()?;
        let (done, word) = match how {
            Action::Drop => (project.remove(&names), "Dropped"),
            Action::Enable => (project.set_enabled(&names, true), "Enabled"),
            Action::Disable => (project.set_enabled(&names, false), "Disabled"),
        };
        done?;
        terminal.result(&json!({ "names": names }), [format!("{word} {}", names.join(", "))])?;
        remind(terminal, &project);
        Ok(())
    }
}
