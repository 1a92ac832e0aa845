//! `.env` files. A `$` is only ever itself, since dotenvy's expansion would change many a password.
//!
//! No mistake quotes the file, which is full of secrets.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::connector::Variable;
use mcpdepot_manifests::text::{Diagnostic, TextFile};

/// What is wrong, and how to mend it.
type SyntaxError = (&'static str, &'static str);

const UNCLOSED: SyntaxError = ("this quote is never closed", "add the closing quote");
const EXPANSION: SyntaxError = (
    "some tools would put another variable in place of `${…}`, and others would not",
    "write the value out, or put it in single quotes if it is meant as it is",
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
                .diagnostic(at..at, format!("{name} has another value above"))
                .suggest("keep one of them"));
        }
        rest = after.trim_start();
    }
    Ok(values)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name and the value that `text` starts with, and what follows them.
fn assignment(text: &str) -> Result<(&str, String, &str), SyntaxError> {
    const NO_ASSIGNMENT: SyntaxError = (
        "this is not NAME=value",
        "a name is letters, digits and `_`; a value on several lines needs quotes",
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
            "something follows the closing quote",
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
