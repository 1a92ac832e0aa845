//! The commands that work on `mcpdepot.toml`, and their shared flags and confirmation prompts.

pub(super) mod add;
pub(super) mod change;
pub(super) mod import;
pub(super) mod outdated;
pub(super) mod sync;
pub(super) mod update;

use mcpdepot_manifests::{Reference, diff};

use super::prompt::confirm;
use super::terminal::{Terminal, count};
use crate::config::short;
use crate::project::{Consent, Dialog, LockChange, Project, Proposal, Review};

/// If more files than this differ, only their number is shown.
const MAX_FILES: usize = 20;

#[derive(clap::Args)]
pub(super) struct ProjectFlags {
    /// Use your personal mcpdepot.toml instead of the project's
    #[arg(long, short)]
    pub global: bool,
}

#[derive(clap::Args)]
pub(super) struct ConfirmFlags {
    /// Accept changes, such as new permissions or tools, without asking for confirmation
    #[arg(long)]
    accept_changes: bool,
}

impl ConfirmFlags {
    fn ask(&self, question: &str) -> std::io::Result<bool> {
        Ok(self.accept_changes || confirm(question)? == Some(true))
    }

    pub(super) fn dialog<'a>(&'a self, terminal: &'a Terminal) -> Dialog<'a> {
        Dialog {
            show: Box::new(|proposal| match proposal {
                Proposal::Consents { project, consents } => {
                    show_consents(terminal, project, consents)
                }
                Proposal::Changes { steps, reviews } => {
                    show_steps(terminal, steps);
                    show_widenings(terminal, reviews);
                }
            }),
            confirm: Box::new(|proposal| {
                let question = match proposal {
                    Proposal::Consents { .. } => "Accept this?",
                    Proposal::Changes { .. } => "Accept these changes?",
                };
                self.ask(question)
            }),
        }
    }
}

fn show_widenings(terminal: &Terminal, reviews: &[Review]) {
    for Review { name, widenings, .. } in reviews {
        widenings.iter().for_each(|widening| terminal.preview(&format!("{name} {widening}")));
    }
}

fn show_consents(terminal: &Terminal, project: &Project, consents: &[Consent]) {
    terminal.print_stderr(&format!("{} asks to:", project.manifest_path().display()));
    consents.iter().for_each(|Consent(words)| terminal.print_stderr(&format!("  {words}")));
}

/// Formats the differences between two versions. Many changed files are only counted.
pub(super) fn change_lines(changes: &[diff::Change]) -> Vec<String> {
    let (others, files) =
        changes.split_at(changes.iter().take_while(|change| change.kind != "file").count());
    let mut lines = diff::lines(others);
    match files.len() > MAX_FILES {
        true => lines.push(format!("~ {}", count(files.len(), "file"))),
        false => lines.extend(diff::lines(files)),
    }
    lines
}

fn show_steps(terminal: &Terminal, steps: &[LockChange]) {
    for LockChange { name, from, to, changes, .. } in steps {
        let Some(from) = from.as_ref().filter(|from| *from != to) else { continue };
        let mut lines = change_lines(changes);
        lines.extend(
            changes
                .iter()
                .any(|change| change.kind == "file")
                .then(|| format!("`mcpdepot diff --patch {from} {to}` shows the changed lines.")),
        );
        terminal.preview(&format!("{name} {} -> {}", version(from), version(to)));
        lines.iter().for_each(|line| terminal.preview(&format!("  {line}")));
    }
}

/// Formats a locked reference briefly. The result is its tag if that is a version, and otherwise
/// includes the start of its digest.
fn version(locked: &Reference) -> String {
    let digest = locked.digest.as_ref().map(short).unwrap_or_default();
    match &locked.tag {
        Some(tag) if tag.version().is_some() => tag.to_string(),
        Some(tag) => format!("{tag}@{digest}"),
        None => digest.to_owned(),
    }
}

pub(super) fn suggest_sync(terminal: &Terminal, project: &Project) {
    let flag = if project.is_global { " --global" } else { "" };
    terminal.note(format!(
        "Run `mcpdepot sync{flag}` to update your editors' settings from {}.",
        project.manifest_path().display()
    ));
}
