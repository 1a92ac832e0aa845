//! The commands that work on `mcpdepot.toml`, and what they share: finding it, and asking.

pub(super) mod add;
pub(super) mod change;
pub(super) mod outdated;
pub(super) mod sync;
pub(super) mod update;

use mcpdepot_manifests::{Reference, diff};

use super::prompt::confirm;
use super::terminal::{Terminal, count};
use super::{Context, hinted};
use crate::config::short;
use crate::project::{Consent, LockChange, Project, Review};

/// Past this many, the files that differ are only counted.
const MAX_FILES: usize = 20;

#[derive(clap::Args)]
struct Which {
    /// Use your own mcpdepot.toml, and not the project's
    #[arg(long, short)]
    global: bool,
}

#[derive(clap::Args)]
struct Acceptance {
    /// Accept what would otherwise be asked about
    #[arg(long)]
    accept_changes: bool,
}

impl Acceptance {
    fn ask(&self, question: &str, refusal: &str) -> anyhow::Result<()> {
        match self.accept_changes || confirm(question)? == Some(true) {
            true => Ok(()),
            false => Err(hinted(refusal, "read what is above; --accept-changes accepts it")),
        }
    }

    /// Has the user accept what the project asks for, unless they have before.
    fn of_project(
        &self,
        Context { client, terminal }: &Context,
        project: &Project,
        asked: Vec<Consent>,
    ) -> anyhow::Result<()> {
        let new = client.projects.unaccepted(project, asked)?;
        if !new.is_empty() {
            show_consents(terminal, project, &new);
            self.ask(
                "Accept this?",
                "the project asks for what you have not accepted, so nothing was changed",
            )?;
        }
        Ok(client.projects.accept(project, &new)?)
    }

    /// Shows how the lock would change and where access would widen, and has the user accept what
    /// is of concern.
    fn of_changes(
        &self,
        terminal: &Terminal,
        steps: &[LockChange],
        reviews: &[Review],
    ) -> anyhow::Result<()> {
        show_steps(terminal, steps);
        show_widenings(terminal, reviews);
        let concern = |step: &LockChange| format!("{}: {}", step.name, step.concerns.join(", "));
        let widened = reviews.iter().filter(|review| !review.widenings.is_empty());
        let widened =
            widened.map(|review| format!("{} reaches further than you accepted", review.name));
        let concerns: Vec<String> = steps
            .iter()
            .filter(|step| !step.concerns.is_empty())
            .map(concern)
            .chain(widened)
            .collect();
        if concerns.is_empty() {
            return Ok(());
        }
        self.ask("Accept these changes?", &format!("nothing was changed ({})", concerns.join("; ")))
    }
}

fn show_widenings(terminal: &Terminal, reviews: &[Review]) {
    for Review { name, widenings, .. } in reviews {
        widenings.iter().for_each(|widening| terminal.preview(&format!("{name} {widening}")));
    }
}

fn show_consents(terminal: &Terminal, project: &Project, consents: &[Consent]) {
    terminal.say(&format!("{} asks to:", project.manifest_path().display()));
    consents.iter().for_each(|Consent(words)| terminal.say(&format!("  {words}")));
}

fn show_steps(terminal: &Terminal, steps: &[LockChange]) {
    for LockChange { name, from, to, changes, .. } in steps {
        let Some(from) = from.as_ref().filter(|from| *from != to) else { continue };
        let (others, files) =
            changes.split_at(changes.iter().take_while(|change| change.kind != "file").count());
        let mut lines = diff::lines(others);
        match files.len() > MAX_FILES {
            true => lines.push(format!("~ {}", count(files.len(), "file"))),
            false => lines.extend(diff::lines(files)),
        }
        lines.extend(
            (!files.is_empty())
                .then(|| format!("`mcpdepot diff --patch {from} {to}` shows the changed lines.")),
        );
        terminal.preview(&format!("{name} {} -> {}", version(from), version(to)));
        lines.iter().for_each(|line| terminal.preview(&format!("  {line}")));
    }
}

/// A locked reference, in short.
fn version(locked: &Reference) -> String {
    let digest = locked.digest.as_ref().map(short).unwrap_or_default();
    match &locked.tag {
        Some(tag) if tag.version().is_some() => tag.to_string(),
        Some(tag) => format!("{tag}@{digest}"),
        None => digest.to_owned(),
    }
}

fn remind(terminal: &Terminal, project: &Project) {
    let flag = if project.is_global { " --global" } else { "" };
    terminal.note(format!(
        "`mcpdepot sync{flag}` brings your editors into line with {}.",
        project.manifest_path().display()
    ));
}
