//! Code shared by the readers of other tools' formats. These readers are lenient: a field of the
//! wrong type is treated as absent, and anything that cannot be imported produces a warning.

use regex::Regex;
use serde_json::Value;

use super::{Description, Folder, fill, normalize_path, parse_version};
use crate::connector::{Argument, Command, Part, Remote, Template, Variable};
use crate::text::{Diagnostic, TextFile};

/// The value as a string, if it is a string, a number or a boolean.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(super) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(super) fn texts(value: &Value) -> Vec<String> {
    items(value).filter_map(text).collect()
}

pub(super) fn pairs(value: &Value) -> impl Iterator<Item = (&String, String)> {
    value.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name, text(value)?)))
}

/// Converts `text` to a template. For each match of the regex `placeholder`, `parts` receives the
/// first capture group and returns the replacement, or `None` to keep the match. All other text,
/// including `$`, stays literal.
pub(super) fn template(
    text: &str,
    placeholder: &str,
    mut parts: impl FnMut(&str) -> Option<Vec<Part>>,
) -> Template {
    let (mut all, mut from) = (Vec::new(), 0);
    for found in Regex::new(placeholder).expect("the patterns are constants").captures_iter(text) {
        if let (Some(parts), matched) = (parts(&found[1]), found.get_match()) {
            all.push(Part::Text(text[from..matched.start()].to_owned()));
            all.extend(parts);
            from = matched.end();
        }
    }
    all.into_iter().chain([Part::Text(text[from..].to_owned())]).collect()
}

/// Derives an environment variable's name from the setting `key`. For example, `--api-key` becomes
/// `API_KEY`.
///
/// A name that is invalid or that shells commonly set gets a prefix, so `path` becomes
/// `CONFIG_PATH`. If the name `is_taken`, a number is appended, as in `API_KEY_2`.
pub(super) fn variable_name(key: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let name = key
        .trim_start_matches('-')
        .to_ascii_uppercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_common = [
        "PATH", "HOME", "USER", "USERNAME", "LANG", "LANGUAGE", "TERM", "SHELL", "PWD", "HOSTNAME",
    ]
    .contains(&&*name);
    let name = if is_common || !Variable::is_name(&name) { format!("CONFIG_{name}") } else { name };
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|name| !is_taken(name)).unwrap_or_default()
}

impl Description {
    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    pub(super) fn fill_metadata(&mut self, name: &Value, description: &Value, version: &Value) {
        fill(&mut self.connector.name, text(name));
        fill(&mut self.connector.description, text(description));
        match text(version)
            .filter(|_| self.connector.version.is_none())
            .map(|version| parse_version(&version))
        {
            Some(Ok(version)) => self.connector.version = Some(version),
            Some(Err(why)) => self.warn(format!("{why}, so it is left out")),
            None => {}
        }
    }

    pub(super) fn use_icon(&mut self, folder: &Folder<'_>, path: &Value) {
        let path = text(path).filter(|path| folder.has_file(path));
        fill(&mut self.connector.icon, path.as_deref().map(normalize_path));
    }

    pub(super) fn declare(&mut self, name: &str, mut variable: Variable) {
        if !Variable::is_name(name) {
            return self
                .warn(format!("{name:?} cannot be the name of a variable, so it is left out"));
        }
        variable.default.take_if(|default| default.parts().is_empty());
        if variable.secret && variable.default.take().is_some() {
            self.warn(format!(
                "the default of the secret {name} is left out, since it would be published"
            ));
        }
        self.connector.env.entry(name.to_owned()).or_insert(variable);
    }

    /// Declares a variable whose value is set by the description and not by the user. Does nothing
    /// if `value` only refers to the variable itself.
    pub(super) fn set_fixed(&mut self, name: &str, value: Template) {
        if value.parts() != [Part::Variable { env: name.to_owned() }] {
            self.connector.env.remove(name);
            self.declare(
                name,
                Variable { fixed: true, default: Some(value), ..Variable::default() },
            );
        }
    }

    /// The first variable in `word` that may be unset, because it is optional and has no default.
    pub(super) fn optional_variable_in(&self, word: &Template) -> Option<String> {
        let is_optional = |name: &&str| {
            self.connector.env.get(*name).is_some_and(|v| !v.required && v.default.is_none())
        };
        word.variables().find(is_optional).map(Into::into)
    }

    /// Sets the start command. An argument that uses an optional variable is passed only if the
    /// variable has a value, and one that uses a variable for which `is_list` is true is repeated
    /// for each value.
    ///
    /// A flag directly before an optional argument is assumed to belong to it. For example, both
    /// words of `--log ${env.LOG}` are omitted if `LOG` is unset. That is a guess, so it produces a
    /// warning.
    pub(super) fn set_command(
        &mut self,
        command: Template,
        words: Vec<Template>,
        is_list: impl Fn(&str) -> bool,
    ) {
        let mut args = Vec::new();
        for word in words {
            let is_flag = |last: &mut Argument| {
                let Argument::Plain(flag) = last else { return false };
                matches!(flag.parts(), [Part::Text(flag)] if flag.starts_with('-') && !flag.contains('='))
            };
            let (when, mut group) = (self.optional_variable_in(&word), Vec::new());
            if let Some(when) = when.as_ref().filter(|_| !word.to_string().starts_with('-'))
                && let Some(Argument::Plain(flag)) = args.pop_if(is_flag)
            {
                self.warn(format!(
                    "`{flag}` is assumed to belong to {when}, and is left out when {when} is unset"
                ));
                group.push(flag);
            }
            let each = word.variables().find(|name| is_list(name)).map(String::from);
            let repeated = match each {
                Some(each) => Some(Argument::Repeated { each, args: vec![word] }),
                None => {
                    group.push(word);
                    None
                }
            };
            match when.filter(|_| !group.is_empty()) {
                Some(when) => args.push(Argument::Optional { when, args: group }),
                None => args.extend(group.into_iter().map(Argument::Plain)),
            }
            args.extend(repeated);
        }
        self.connector.run = Some(Command { command, args });
    }

    pub(super) fn set_remote(
        &mut self,
        file: &TextFile,
        url: Template,
        headers: Vec<(String, Template)>,
    ) -> Result<(), Diagnostic> {
        if !["https://", "http://"].iter().any(|scheme| url.to_string().starts_with(scheme)) {
            return Err(file.diagnostic_near("url", "the remote server has no HTTP address"));
        }
        let is_literal_credential = |(name, value): &&(String, Template)| {
            name.eq_ignore_ascii_case("authorization") && value.variables().next().is_none()
        };
        if let Some((name, _)) = headers.iter().find(is_literal_credential) {
            return Err(file
                .diagnostic_near(name, "this credential would be published")
                .suggest("make it a secret variable"));
        }
        let templates = || headers.iter().map(|(_, value)| value).chain([&url]);
        let is_sent =
            |name: &&String| templates().flat_map(Template::variables).any(|used| used == *name);
        let unsent: Vec<_> =
            self.connector.env.keys().filter(|name| !is_sent(name)).cloned().collect();
        for name in unsent {
            self.connector.env.remove(&name);
            self.warn(format!(
                "{name} is left out, because neither the server's URL nor any header uses it"
            ));
        }
        self.connector.remote = Some(Remote {
            url,
            headers: headers.into_iter().collect(),
            client_id: None,
            scopes: Vec::new(),
        });
        Ok(())
    }
}

impl Folder<'_> {
    /// If `word` is the relative path of a file in the folder, prefixes it with `${root}`. Other
    /// tools start a connector in its own folder, so their descriptions use relative paths, but
    /// mcpdepot starts it in its data folder.
    pub(super) fn resolve_in_root(&self, word: Template) -> Template {
        let [Part::Text(path)] = word.parts() else { return word };
        let path = if self.os == "win32" { path.replace('\\', "/") } else { path.clone() };
        if path.contains(['/', '.']) && self.has_file(&path) {
            Template::in_root(&normalize_path(&path))
        } else {
            word
        }
    }
}
