//! `mcpdepot outdated`.

use super::{ProjectFlags, version};
use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};
use crate::project::Outdated as Row;

/// List the project's connectors that have a newer version, or whose locked version was yanked or
/// revoked
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot outdated")]
pub(in crate::cli) struct Outdated {
    #[command(flatten)]
    project_flags: ProjectFlags,
}

impl Outdated {
    pub(in crate::cli) async fn run(
        self,
        Context { client, terminal }: &Context,
    ) -> anyhow::Result<()> {
        let project = client.projects.open(self.project_flags.global, false).await?;

        let found = client.projects.outdated(&project).await?;
        if found.is_empty() {
            terminal.note("All connectors are up to date.");
        }
        let row = |Row { name, locked, matching, newest, yanked, revoked }: &Row| {
            let note = yanked
                .as_ref()
                .map(|why| format!("yanked: {why}").trim_end_matches(": ").to_owned());
            [
                name.clone(),
                version(locked),
                matching.as_ref().map_or("none".to_owned(), version),
                or_blank(newest),
                if *revoked { "revoked".to_owned() } else { or_blank(&note) },
            ]
        };
        terminal.result(
            &found,
            table(["NAME", "LOCKED", "UPDATE TO", "NEWEST", ""], found.iter().map(row)),
        )
    }
}
