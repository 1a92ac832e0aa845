//! All output. Results go to stdout; progress, notes, warnings and errors to stderr.
//!
//! Much of what is shown was written by a publisher or a registry, so every line is escaped here,
//! on its way out, and cannot move the cursor or pass itself off as another line.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use mcpdepot_manifests::Digest;
use regex::{NoExpand, Regex};
use serde::Serialize;

use crate::Event;
use crate::config::Explanation;
use crate::config::short;

#[derive(Clone)]
pub(super) struct Terminal {
    json: bool,
    quiet: bool,
    /// Draws only when stderr is a terminal.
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
            // JSON escapes only the lowest control characters by itself.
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

    /// Prints part of the result ahead of a question. Under `--json` that is no place for it.
    pub(super) fn preview(&self, line: &str) {
        if self.json { self.print_stderr(line) } else { drop(self.result(&(), [line.to_owned()])) }
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.quiet
    }

    /// Says something that is not the result.
    pub(super) fn note(&self, line: impl AsRef<str>) {
        if !self.quiet {
            self.print_stderr(line.as_ref());
        }
    }

    /// A yanked version or a missing dependency matters even to someone who asked for quiet.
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

    /// Says something that the user has to see, quiet or not.
    pub(super) fn print_stderr(&self, line: &str) {
        // With stderr gone there is nobody to tell.
        drop(self.progress.suspend(|| writeln!(io::stderr(), "{}", printable(line))));
    }
}

fn printable(line: &str) -> String {
    escaped(line, |c| c.escape_default().to_string())
}

/// `line` with control characters, and those that reorder text, replaced by `escape`.
fn escaped(line: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(line.len());
    for c in line.chars() {
        match (c.is_control() && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            true => safe.push_str(&escape(c)),
            false => safe.push(c),
        }
    }
    safe
}

/// The last lines of another program's output, marked as such.
pub(super) fn quoted(output: &str) -> Vec<String> {
    const MAX_LINES: usize = 40;
    // A stack trace is hard enough to read without these.
    static IN_CACHE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"/[^\s'"(]*/trees/sha256-[0-9a-f]{64}/files"#)
            .expect("the pattern is a constant")
    });
    let output = IN_CACHE.replace_all(output, NoExpand("${root}"));
    let lines: Vec<&str> = output.lines().collect();
    lines[lines.len().saturating_sub(MAX_LINES)..].iter().map(|line| format!("| {line}")).collect()
}

/// "1 file", "2 files".
pub(super) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Rows with their columns lined up.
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

/// [`columns`] under a heading, or nothing if there are no rows.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let lines = columns(std::iter::once(heading.map(str::to_owned)).chain(rows));
    if lines.len() > 1 { lines } else { Vec::new() }
}

/// One fact a line, leaving out those that are blank.
pub(super) fn labelled(facts: Vec<(&str, String)>) -> Vec<String> {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    columns(known.map(|(label, value)| [label.to_owned(), value]))
}

/// The text of an optional value, or none.
pub(super) fn or_blank(value: &Option<impl ToString>) -> String {
    value.as_ref().map(ToString::to_string).unwrap_or_default()
}
