//! Finding the entries in the user's editors, and reading the forms that editors write them in.

use std::path::Path;

use serde_json::Value;

use super::keys;
use crate::config::{Explain, Reporter};
use crate::project::{Editor, EditorFile, ProjectError, ServerEntry};

/// One server in one editor's settings.
pub(crate) struct Entry {
    pub file: EditorFile,
    pub name: String,
    pub(super) fields: Value,
    /// The entry as it is written in the file.
    pub(super) source: String,
}

/// Lists the entries of `editors`, or of every editor that is detected. A file that cannot be read
/// gives a warning.
pub(crate) fn entries(
    editors: &[&'static Editor],
    project: Option<&Path>,
    reporter: &Reporter,
) -> Result<Vec<Entry>, ProjectError> {
    let (mut files, mut found) = (Vec::<EditorFile>::new(), Vec::new());
    for editor in Editor::chosen(editors, project)? {
        for file in editor.files(project)? {
            if files.iter().any(|known| known.is_same(&file)) {
                continue;
            }
            let listed = file.entries().unwrap_or_else(|error| {
                reporter.warn(&format!(
                    "skipping a file of {}: {}",
                    editor.name,
                    error.full_message()
                ));
                Default::default()
            });
            let entry =
                |(name, (fields, source))| Entry { file: file.clone(), name, fields, source };
            found.extend(listed.into_iter().map(entry));
            files.push(file);
        }
    }
    Ok(found)
}

/// The value as text, if it is a string, a number or a boolean.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Entry {
    /// Whether `sync` or `import` wrote this entry.
    pub(crate) fn is_managed(&self) -> bool {
        ServerEntry::of(&self.fields).reference().is_some()
    }

    /// The variables that the user has added to an entry of ours since the last `sync`.
    pub(crate) fn dropped_variables(&self) -> Vec<String> {
        let entry = ServerEntry::of(&self.fields);
        let dropped = entry.dropped_variables(&entry.args).into_iter().map(String::from);
        dropped.filter(|_| self.is_managed()).collect()
    }

    /// The keys that limit which of the server's tools the editor offers.
    pub(crate) fn tool_limits(&self) -> Vec<&str> {
        let keys = self.fields.as_object().into_iter().flat_map(|fields| fields.keys());
        keys.map(String::as_str).filter(|key| key.to_lowercase().ends_with("tools")).collect()
    }

    pub(super) fn url(&self) -> Option<&str> {
        ["httpUrl", "serverUrl", "url"].iter().find_map(|key| self.fields[key].as_str())
    }

    pub(super) fn args(&self) -> Vec<String> {
        self.fields["args"].as_array().into_iter().flatten().filter_map(text).collect()
    }

    /// Returns the names and values in the table `key`.
    pub(super) fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let all = self.fields[key].as_object().into_iter().flatten();
        all.filter_map(|(name, value)| Some((name.clone(), text(value)?))).collect()
    }

    pub(super) fn headers(&self) -> Vec<(String, String)> {
        let token = self.fields["bearer_token"].as_str();
        let token = token.map(|token| ("Authorization".to_owned(), format!("Bearer {token}")));
        [self.pairs("headers"), self.pairs("http_headers"), Vec::from_iter(token)].concat()
    }

    /// Says where the entry holds a key in plain text, without the key.
    pub(crate) fn plain_keys(&self) -> Vec<String> {
        // A value such as `Bearer ${TOKEN}` only refers to one.
        let is_key = |name: &str, value: &str| {
            keys::is_secret(name, value) && !value.starts_with('$') && !value.ends_with('}')
                || value.starts_with('{') && keys::holds_key(value)
        };
        let named = |kind: &str, pairs: Vec<(String, String)>| -> Vec<String> {
            let found = pairs.into_iter().filter(|(name, value)| is_key(name, value));
            found.map(|(name, _)| format!("the {kind} {name}")).collect()
        };
        let mut places =
            [named("variable", self.pairs("env")), named("header", self.headers())].concat();
        places.extend(self.url().filter(|url| is_key("", url)).map(|_| "the URL".to_owned()));
        // Our own arguments have digests, and come from a file that the user has accepted.
        let args = if self.is_managed() { Vec::new() } else { self.args() };
        let secret = keys::words(&args).zip(1..).filter(|(word, _)| is_key(word.flag, word.value));
        places.extend(secret.map(|(_, number)| format!("argument {number}")));
        places
    }
}
