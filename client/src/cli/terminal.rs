//! Prints the commands' output. Results go to stdout. Progress, notes, warnings and errors go to
//! stderr.
//!
//! Much of the text comes from a publisher or a registry. Every line is escaped here before it is
//! printed, so that it cannot move the cursor or forge another line of output.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::escape::{escaped, printable};
pub(super) use mcpdepot_manifests::summary::or_blank;
use serde::Serialize;

use crate::Event;
use crate::config::program_output::excerpt;
use crate::config::{Explanation, short};

#[derive(Clone)]
pub(super) struct Terminal {
    json: bool,
    quiet: bool,
    /// The progress bars, which are drawn only when stderr is a terminal.
    progress: MultiProgress,
    bars: Arc<Mutex<HashMap<Digest, ProgressBar>>>,
}

impl Terminal {
    pub(super) fn new(json: bool, quiet: bool) -> Self {
        let target =
            if quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
        Self {
            json,
            quiet,
            progress: MultiProgress::with_draw_target(target),
            bars: Arc::default(),
        }
    }

    /// Prints the command's result: `value` under `--json`, and otherwise `lines`.
    pub(super) fn result(
        &self,
        value: &impl Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> anyhow::Result<()> {
        let text: String = if self.json {
            // serde_json escapes only the control characters below U+0020.
            let escape = |c| format!("\\u{:04x}", u32::from(c));
            let json = serde_json::to_string_pretty(value)?;
            json.lines().map(|line| escaped(line, escape) + "\n").collect()
        } else {
            lines.into_iter().map(|line| printable(&line) + "\n").collect()
        };
        match self.progress.suspend(|| io::stdout().write_all(text.as_bytes())) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }

    /// Prints part of the result before the user is asked a question. Under `--json` it goes to
    /// stderr, so that stdout holds only JSON.
    pub(super) fn preview(&self, line: &str) {
        if self.json { self.print_stderr(line) } else { drop(self.result(&(), [line.to_owned()])) }
    }

    /// Prints a result that is JSON with or without `--json`.
    pub(super) fn document(&self, value: &impl Serialize) -> anyhow::Result<()> {
        Self { json: true, ..self.clone() }.result(value, [])
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.quiet
    }

    /// Prints a note to stderr, unless `--quiet` was given.
    pub(super) fn note(&self, line: impl AsRef<str>) {
        if !self.quiet {
            self.print_stderr(line.as_ref());
        }
    }

    /// Prints a warning, even under `--quiet`, because the user still needs to know about a yanked
    /// version or a missing dependency.
    pub(super) fn warn(&self, warning: &str) {
        self.print_stderr(&format!("warning: {warning}"));
    }

    pub(super) fn fail(&self, error: &anyhow::Error, explanation: Option<Explanation>) {
        let (output, hint) =
            explanation.map(|found| (found.output, found.hint)).unwrap_or_default();
        drop(self.progress.clear());
        self.print_stderr(&format!("error: {error}"));
        error.chain().skip(1).for_each(|cause| self.print_stderr(&format!("  cause: {cause}")));
        output
            .iter()
            .flat_map(|output| quoted(output))
            .for_each(|line| self.print_stderr(&format!("  {line}")));
        hint.iter().for_each(|hint| self.print_stderr(&format!("hint: {hint}")));
    }

    pub(super) fn event(&self, event: Event<'_>) {
        match event {
            Event::Warning(warning) => self.warn(warning),
            Event::Note(note) => self.note(note),
            Event::Transfer { digest, position, size } => {
                let mut bars = self.bars.lock().unwrap_or_else(PoisonError::into_inner);
                let bar = bars.entry(digest.clone()).or_insert_with(|| self.bar(digest, size));
                bar.set_position(position);
                if position >= size {
                    bar.finish_and_clear();
                    self.progress.remove(bar);
                    bars.remove(digest);
                }
            }
        }
    }

    fn bar(&self, digest: &Digest, size: u64) -> ProgressBar {
        let template = "{prefix} [{bar:30}] {bytes}/{total_bytes} {bytes_per_sec}";
        let style = ProgressStyle::with_template(template).expect("the template is a constant");
        let bar = ProgressBar::new(size).with_style(style.progress_chars("=> "));
        self.progress.add(bar.with_prefix(short(digest).to_owned()))
    }

    /// Prints a line to stderr, even under `--quiet`.
    pub(super) fn print_stderr(&self, line: &str) {
        // If writing to stderr fails, there is nowhere to report the failure.
        drop(self.progress.suspend(|| writeln!(io::stderr(), "{}", printable(line))));
    }
}

/// Returns an excerpt of another program's output, with `|` before each line.
pub(super) fn quoted(output: &str) -> Vec<String> {
    excerpt(output).iter().map(|line| format!("| {line}")).collect()
}

/// Formats a number with its noun, as in "1 file" or "2 files".
pub(super) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats each row as a line, with the columns aligned.
fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<[String; N]> =
        rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0).min(120));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// Formats the rows as [`columns`] under a heading. Returns no lines if there are no rows.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let lines = columns(std::iter::once(heading.map(str::to_owned)).chain(rows));
    if lines.len() > 1 { lines } else { Vec::new() }
}

/// Formats one label and its value on each line, and leaves out empty values.
pub(super) fn labelled(facts: Vec<(&str, String)>) -> Vec<String> {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    columns(known.map(|(label, value)| [label.to_owned(), value]))
}
