//! Parses `.env` files. A `$` is never expanded, because expanding it as dotenvy does would change
//! many passwords.
//!
//! Error messages never quote the file's values, because they may be secrets.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::connector::Variable;
use mcpdepot_manifests::text::{Diagnostic, TextFile};

/// An error message, and a suggestion for how to fix the error.
type SyntaxError = (&'static str, &'static str);

const UNCLOSED: SyntaxError = ("this quote is never closed", "add the closing quote");
const EXPANSION: SyntaxError = (
    "`${…}` is ambiguous: some tools expand it as a variable, and others do not",
    "write out the full value, or put it in single quotes to keep `${…}` as literal text",
);

pub(super) fn read(path: &Path) -> Result<BTreeMap<String, String>, Diagnostic> {
    let mut file = TextFile::required(path)?;
    file.text = file.text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut values, mut rest) = (BTreeMap::new(), file.text.trim_start());
    while !rest.is_empty() {
        let at = file.text.len() - rest.len();
        let diagnostic = |(message, suggestion): SyntaxError| {
            file.diagnostic(at..at, message).suggest(suggestion)
        };
        if rest.starts_with('#') {
            rest = split_line(rest).1.trim_start();
            continue;
        }
        let (name, value, after) = assignment(rest).map_err(diagnostic)?;
        if values.insert(name.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(file
                .diagnostic(
                    at..at,
                    format!("{name} is already set to a different value earlier in the file"),
                )
                .suggest("keep one of them"));
        }
        rest = after.trim_start();
    }
    Ok(values)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// Parses the assignment at the start of `text`. Returns its name, its value, and the rest of the
/// text.
fn assignment(text: &str) -> Result<(&str, String, &str), SyntaxError> {
    const NO_ASSIGNMENT: SyntaxError = (
        "this line is not of the form NAME=value",
        "use only letters, digits and `_` in a name, and quote a value that spans several lines",
    );
    let (before, _) = split_line(text).0.split_once('=').ok_or(NO_ASSIGNMENT)?;
    let name = match before.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if Variable::is_name(name) => name,
        _ => return Err(NO_ASSIGNMENT),
    };
    let written = &text[before.len() + 1..];
    let start = written.trim_start_matches(|c: char| c.is_whitespace() && c != '\n');
    let (value, after) = if let Some(inside) = start.strip_prefix('\'') {
        inside.split_once('\'').map(|(value, after)| (value.to_owned(), after)).ok_or(UNCLOSED)?
    } else if let Some(inside) = start.strip_prefix('"') {
        double_quoted(inside)?
    } else {
        let (line, after) = split_line(written);
        return Ok((name, unquoted(line)?.to_owned(), after));
    };
    let (trailing, after) = split_line(after);
    if !trailing.trim().is_empty() && !trailing.trim_start().starts_with('#') {
        return Err((
            "there is text after the closing quote",
            "put the whole value in one pair of quotes",
        ));
    }
    Ok((name, value, after))
}

fn unquoted(line: &str) -> Result<&str, SyntaxError> {
    let comment = [" #", "\t#"].iter().filter_map(|start| line.find(start)).min();
    match line[..comment.unwrap_or(line.len())].trim() {
        value if value.starts_with(['“', '”', '‘', '’', '„', '`']) => {
            Err(("these are not straight quotes", "use \" or '"))
        }
        value if value.contains("${") => Err(EXPANSION),
        value => Ok(value),
    }
}

fn double_quoted(inside: &str) -> Result<(String, &str), SyntaxError> {
    let (mut value, mut chars) = (String::new(), inside.chars());
    loop {
        match chars.next().ok_or(UNCLOSED)? {
            '"' => return Ok((value, chars.as_str())),
            '$' if chars.as_str().starts_with('{') => return Err(EXPANSION),
            '\\' => match chars.next().ok_or(UNCLOSED)? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            c => value.push(c),
        }
    }
}
