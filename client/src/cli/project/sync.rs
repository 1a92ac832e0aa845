//! `mcpdepot sync`.

use anyhow::ensure;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::{ConfirmFlags, ProjectFlags};
use crate::cli::Context;
use crate::cli::terminal::count;
use crate::project::{EDITORS, Edit, EditKind, Editor, SyncOptions, Synced, SyncedFile};
use crate::run::MissingRequirement;

/// Pull the connectors that mcpdepot.lock pins, and add them to your editors' settings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot sync
  mcpdepot sync --locked --host claude-code,vscode")]
pub(in crate::cli) struct Sync {
    /// The editors to write settings for [default: each editor whose settings file or folder
    /// exists]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = editor_parser())]
    host: Vec<&'static Editor>,
    /// Write to your personal settings files, even for editors that have a project settings file
    #[arg(long)]
    user: bool,
    /// Fail if mcpdepot.lock does not match mcpdepot.toml
    #[arg(long)]
    locked: bool,
    /// Show the edits to the editors' settings, without making them
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    project_flags: ProjectFlags,
    #[command(flatten)]
    confirm_flags: ConfirmFlags,
}

pub(super) fn editor_parser() -> impl TypedValueParser<Value = &'static Editor> {
    let names = PossibleValuesParser::new(EDITORS.iter().map(|editor| editor.name));
    names.try_map(|name| Editor::named(&name).ok_or("unknown editor"))
}

impl Sync {
    pub(in crate::cli) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let options = SyncOptions {
            editors: self.host,
            user_files_only: self.user,
            locked: self.locked,
            dry_run: self.dry_run,
        };
        let mut project = client.projects.open(self.project_flags.global, false).await?;
        let Synced { lock, reviews, needs, files } = client
            .projects
            .sync(&mut project, &options, &self.confirm_flags.dialog(terminal))
            .await?;

        let mut lines: Vec<String> =
            files.iter().flat_map(|file| file_lines(file, self.dry_run)).collect();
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
                "reference": lock.connectors.get(name),
                "access": review.map(|review| review.access.summary()),
                "needs": needs.iter().map(MissingRequirement::with_remedy).collect::<Value>(),
            })
        };
        let result = json!({
            "connectors": needs.iter().map(connector).collect::<Value>(),
            "hosts": files,
            "dry_run": self.dry_run,
        });
        terminal.result(&result, lines)?;

        if files.is_empty() {
            terminal.warn("no editor was found; name one with --host");
        }
        let problems: Vec<String> = files.iter().flat_map(problems).collect();
        problems.iter().for_each(|problem| terminal.warn(problem));
        ensure!(problems.is_empty(), "some editors' settings could not be written");
        Ok(())
    }
}

fn file_lines(synced: &SyncedFile, with_commands: bool) -> Vec<String> {
    let line = |Edit { name, change, connector, command }: &Edit| {
        let sign = match change {
            EditKind::Added => '+',
            EditKind::Changed => '~',
            EditKind::Removed => '-',
            EditKind::Taken => return None,
            EditKind::Shared => {
                return Some(format!(
                    "  = {name} was not changed, because it belongs to another mcpdepot.toml"
                ));
            }
        };
        Some(if with_commands {
            format!("  {sign} {name}: {command}")
        } else {
            format!("  {sign} {name} ({connector})")
        })
    };
    let unchanged =
        if synced.edits.is_empty() && synced.error.is_none() { " is up to date" } else { "" };
    let heading = format!("{}: {}{unchanged}", synced.editor, synced.file);
    let step = synced.next_step.map(|step| format!("  If you have not yet, {step}."));
    std::iter::once(heading).chain(synced.edits.iter().filter_map(line)).chain(step).collect()
}

fn problems(synced: &SyncedFile) -> Vec<String> {
    let conflicts = synced.edits.iter().filter(|edit| edit.change == EditKind::Taken).map(
        |Edit { name, .. }| {
            format!(
                "{} already has an entry {name} of your own, which was not changed; remove or \
                 rename that entry, or rename the connector",
                synced.file
            )
        },
    );
    synced
        .error
        .iter()
        .map(|error| format!("{error}; the file was not changed"))
        .chain(conflicts)
        .collect()
}
