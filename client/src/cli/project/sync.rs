//! `mcpdepot sync`.

use std::collections::BTreeMap;

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Acceptance, Which, show_consents, show_steps, show_widenings};
use crate::cli::Context;
use crate::cli::terminal::count;
use crate::config::Explain;
use crate::project::{EDITORS, Edit, EditKind, Editor, EditorFile};
use crate::run::MissingRequirement;

/// Pull exactly what mcpdepot.lock names, and write it into your editors' settings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot sync
  mcpdepot sync --locked --host claude-code,vscode")]
pub(in crate::cli) struct Sync {
    /// The hosts to write for [default: those that are found]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = host())]
    host: Vec<&'static Editor>,
    /// Write your own settings files, also where a host has one for the project
    #[arg(long)]
    user: bool,
    /// Fail if the lock does not match mcpdepot.toml
    #[arg(long)]
    locked: bool,
    /// Show the edits, and make none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    acceptance: Acceptance,
}

fn host() -> impl TypedValueParser<Value = &'static Editor> {
    let names = PossibleValuesParser::new(EDITORS.iter().map(|host| host.name));
    names.try_map(|name| EDITORS.iter().find(|host| host.name == name).ok_or("no such host"))
}

#[derive(Serialize)]
struct Outcome {
    host: &'static str,
    file: String,
    edits: Vec<Edit>,
    error: Option<String>,
}

impl Sync {
    pub(in crate::cli) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let terminal = &context.terminal;
        let mut project = context.client.projects.open(self.which.global, false).await?;
        if self.locked {
            project.require_fresh()?;
        }
        let files = project.editor_files(&self.host, self.user)?;
        let asked = context
            .client
            .projects
            .unaccepted(&project, project.consents(&context.client.config, &files))?;
        if !self.dry_run {
            self.acceptance.of_project(context, &project, asked)?;
        } else if !asked.is_empty() {
            show_consents(terminal, &project, &asked);
        }

        let projects = context.client.projects.within(&project)?;
        let steps = projects.steps(&project, &project.stale()).await?;
        let (lock, mut needs) = (project.lock_after(&steps), BTreeMap::new());
        let reviews = match projects.review_lock(&project, &lock).await {
            // A dry run can still show its edits with nothing cached and no registry.
            Err(error) if self.dry_run => {
                terminal.warn(&format!(
                    "cannot show what the connectors may reach: {}",
                    error.full_message()
                ));
                Vec::new()
            }
            reviews => reviews?,
        };
        if self.dry_run {
            show_steps(terminal, &steps);
            show_widenings(terminal, &reviews);
        } else {
            self.acceptance.of_changes(terminal, &steps, &reviews)?;
            needs = projects.fetch_locked(&project, &lock).await?;
            project.save_lock(lock.clone())?;
            projects.accept_access(&project, &reviews)?;
        }

        let write = |file: &EditorFile| {
            let (edits, error) = match project.write(file, &lock, self.dry_run) {
                Ok(edits) => (edits, None),
                Err(error) => (Vec::new(), Some(error.full_message())),
            };
            Outcome { host: file.host.name, file: file.path.display().to_string(), edits, error }
        };
        let outcomes: Vec<Outcome> = files.iter().map(write).collect();
        let mut lines: Vec<String> =
            outcomes.iter().flat_map(|outcome| outcome.lines(self.dry_run)).collect();
        lines
            .extend((!self.dry_run).then(|| format!("Synced {}", count(needs.len(), "connector"))));
        let new = reviews.iter().filter(|review| review.is_new);
        lines.extend(new.map(|review| format!("{} {}", review.name, review.access.summary())));
        lines.extend(needs.iter().flat_map(|(name, needs)| {
            needs.iter().map(move |need| format!("{name} {}", need.with_remedy()))
        }));
        let connector = |(name, needs): (&String, &Vec<MissingRequirement>)| {
            let review = reviews.iter().find(|review| review.name == *name);
            json!({
                "name": name,
                "reference": lock.0.get(name),
                "access": review.map(|review| review.access.summary()),
                "needs": needs.iter().map(MissingRequirement::with_remedy).collect::<Value>(),
            })
        };
        let result = json!({ "connectors": needs.iter().map(connector).collect::<Value>(), "hosts": outcomes, "dry_run": self.dry_run });
        terminal.result(&result, lines)?;

        if files.is_empty() {
            terminal.warn("no host was found; --host names one");
        }
        let problems: Vec<String> = outcomes.iter().flat_map(Outcome::problems).collect();
        problems.iter().for_each(|problem| terminal.warn(problem));
        ensure!(problems.is_empty(), "not every host's settings could be written");
        Ok(())
    }
}

impl Outcome {
    fn lines(&self, with_commands: bool) -> Vec<String> {
        let line = |Edit { name, change, connector, command }: &Edit| {
            let sign = match change {
                EditKind::Added => '+',
                EditKind::Changed => '~',
                EditKind::Removed => '-',
                EditKind::Taken => return None,
                EditKind::Shared => {
                    return Some(format!("  = {name} stays as another mcpdepot.toml has it"));
                }
            };
            Some(if with_commands {
                format!("  {sign} {name}: {command}")
            } else {
                format!("  {sign} {name} ({connector})")
            })
        };
        let unchanged =
            if self.edits.is_empty() && self.error.is_none() { " is up to date" } else { "" };
        let heading = format!("{}: {}{unchanged}", self.host, self.file);
        std::iter::once(heading).chain(self.edits.iter().filter_map(line)).collect()
    }

    fn problems(&self) -> Vec<String> {
        let taken = self.edits.iter().filter(|edit| edit.change == EditKind::Taken).map(|Edit { name, .. }| {
            format!("{} has an entry {name} of your own, which was left; remove it, or rename one of the two", self.file)
        });
        self.error
            .iter()
            .map(|error| format!("{error}; the file was left as it is"))
            .chain(taken)
            .collect()
    }
}
