//! Reads text files that people write by hand, and reports errors in them by file and line.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::de::DeserializeOwned;

use crate::Limit;

/// An error in a file: its location, a message, and optionally a suggested fix.
#[derive(Debug, thiserror::Error)]
pub struct Diagnostic {
    file: PathBuf,
    line: Option<usize>,
    message: String,
    suggestion: Option<String>,
}

impl Diagnostic {
    /// Creates a diagnostic for `file` with no line number.
    pub fn new(file: &Path, message: impl ToString) -> Self {
        Self { file: file.to_owned(), line: None, message: message.to_string(), suggestion: None }
    }

    /// Sets the line number, counted from 1.
    pub fn on_line(self, line: usize) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Replaces the file name that the diagnostic shows.
    pub fn in_file(self, file: &Path) -> Self {
        Self { file: file.to_owned(), ..self }
    }

    /// Adds a suggested fix.
    pub fn suggest(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }

    /// The suggested fix, if there is one.
    pub fn suggestion(&self) -> Option<&str> {
        self.suggestion.as_deref()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.message)
    }
}

/// The content of a text file, and the path to show in diagnostics about it.
#[derive(Debug)]
pub struct TextFile {
    /// Where it was read from.
    pub path: PathBuf,
    /// Its text, without a byte-order mark.
    pub text: String,
}

impl TextFile {
    /// Reads `path`, or returns `None` if there is no such file.
    pub fn read(path: &Path, limit: Limit) -> Result<Option<Self>, Diagnostic> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(limit.max().saturating_add(1)).read_to_end(&mut bytes));
        match read {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Diagnostic::new(path, error)),
            Ok(size) => limit.check(size as u64).map_err(|error| Diagnostic::new(path, error))?,
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let file = Self { path: path.to_owned(), text: text.into_owned() };
        match file.text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
            Some(at) => {
                Err(file.diagnostic(at..at, "this is not UTF-8 text").suggest("save it as UTF-8"))
            }
            None => Ok(Some(file)),
        }
    }

    /// Reads a file that must exist, such as one that the user named. The default `document_size`
    /// limit applies.
    pub fn required(path: &Path) -> Result<Self, Diagnostic> {
        let file = Self::read(path, crate::Limits::default().document_size())?;
        file.ok_or_else(|| Diagnostic::new(path, "there is no such file"))
    }

    /// Creates a diagnostic for the line on which the byte range `span` starts.
    pub fn diagnostic(&self, span: Range<usize>, message: impl ToString) -> Diagnostic {
        let newlines = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        Diagnostic::new(&self.path, message).on_line(newlines + 1)
    }

    /// Creates a diagnostic for the first line that contains `needle`, or for the whole file if no
    /// line does. Use this when the parser does not record positions.
    pub fn diagnostic_near(&self, needle: &str, message: impl ToString) -> Diagnostic {
        match self.text.find(needle) {
            Some(at) => self.diagnostic(at..at, message),
            None => Diagnostic::new(&self.path, message),
        }
    }

    /// Parses the file as TOML.
    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error.message();
            let diagnostic = match error.span() {
                Some(span) => self.diagnostic(span, message),
                None => Diagnostic::new(&self.path, message),
            };
            let fallback = match self.text.parse::<toml::Table>() {
                Ok(_) => r#"a time is written as "30s", a size as "8 GiB", an address as "127.0.0.1:5750""#,
                Err(_) => "in TOML, text goes in straight quotes, a list in [ ], and each key is given once",
            };
            diagnostic.suggest(suggestion(message, fallback))
        })
    }

    /// Parses the file as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_json::from_str(&self.text).map_err(|error| {
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            Diagnostic::new(&self.path, message).on_line(error.line()).suggest(suggestion(
                message,
                "JSON takes straight double quotes, no comments, and no comma before } or ]",
            ))
        })
    }
}

/// Suggests a fix for a serde error message, or returns `fallback` if the message is not of a known
/// kind. This relies on serde quoting names in backticks.
fn suggestion(message: &str, fallback: &str) -> String {
    if message.ends_with("expected a nonzero u32") {
        return "write a whole number of 1 or more, or leave the key out".to_owned();
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (message.split(['`', ':']).next().unwrap_or_default(), quoted.next()) {
        ("unknown field " | "unknown variant ", Some(typed)) => match closest(typed, quoted) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("remove `{typed}`, or move it to the table that it belongs in"),
        },
        ("missing field ", Some(missing)) => format!("add `{missing}`"),
        ("invalid type", _) => match message.rsplit_once("expected ").map(|(_, kind)| kind) {
            Some("a string") => "put the value in quotes".to_owned(),
            Some("a sequence") => r#"write a list, such as ["one", "two"]"#.to_owned(),
            Some("a duration") => r#"write a time in quotes, such as "30s" or "3d""#.to_owned(),
            Some("a boolean") => "write true or false, without quotes".to_owned(),
            Some("u32" | "u64") => "write a whole number, without quotes".to_owned(),
            kind => format!("write {} here", kind.unwrap_or("another kind of value")),
        },
        _ => fallback.to_owned(),
    }
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let similarity = |candidate: &str| strsim::jaro_winkler(&typed, &candidate.to_lowercase());
    let scored = candidates.into_iter().map(|candidate| (similarity(candidate), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, c)| c)
}

/// Whether `text` is an absolute path on Unix or on Windows. The answer is the same on every system.
pub fn is_absolute_path(text: &str) -> bool {
    matches!(text.as_bytes(), [b'/' | b'\\', ..] | [b'a'..=b'z' | b'A'..=b'Z', b':', b'/' | b'\\', ..])
}
