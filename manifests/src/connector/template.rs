//! Text with `${…}` placeholders. A template is stored in parsed form, so clients do not have to
//! agree on the syntax.

use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Literal text and placeholders, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Template(Vec<Part>);

/// A piece of a [`Template`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Part {
    Text(String),
    Folder { folder: Folder },
    Variable { env: String },
}

/// A folder whose path is known only on the user's machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Folder {
    /// The unpacked connector.
    Root,
    /// The connector's own writable folder.
    Data,
    /// The user's home folder.
    Home,
}

impl Folder {
    const ALL: [Self; 3] = [Self::Root, Self::Data, Self::Home];

    fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::Data => "data",
            Self::Home => "home",
        }
    }
}

/// The reason why text could not be parsed as a template.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    /// A placeholder has no closing `}`.
    #[error("`${{` is never closed")]
    Unclosed,
    /// A placeholder has an unknown name.
    #[error("unknown placeholder `${{{0}}}`")]
    Unknown(String),
}

impl TemplateError {
    /// Returns a hint that says how to fix the error.
    pub fn suggestion(&self) -> String {
        match self {
            Self::Unclosed => "add `}`, or write `$${` for a literal `${`".to_owned(),
            Self::Unknown(name) => {
                match crate::text::closest(name, Folder::ALL.map(Folder::name)) {
                    Some(meant) => format!("did you mean `${{{meant}}}`?"),
                    None => "use `${root}`, `${data}`, `${home}` or `${env.NAME}`".to_owned(),
                }
            }
        }
    }
}

impl Template {
    /// Creates a template that holds `text` literally, without looking for placeholders in it.
    pub fn literal(text: &str) -> Self {
        let mut template = Self::default();
        template.push_text(text);
        template
    }

    /// Creates a template for a path within the unpacked connector. An empty `path` means `${root}`
    /// itself.
    pub fn in_root(path: &str) -> Self {
        let mut template = Self(vec![Part::Folder { folder: Folder::Root }]);
        if !path.is_empty() {
            template.push_text(&format!("/{path}"));
        }
        template.with_slashes()
    }

    /// Replaces a leading `~` with `${home}`. Returns `None` if the path is empty or relative.
    pub fn into_absolute(mut self) -> Option<Self> {
        match self.0.first_mut()? {
            Part::Text(text)
                if text == "~" || text.starts_with("~/") || text.starts_with(r"~\") =>
            {
                text.remove(0);
                self.0.retain(|part| *part != Part::Text(String::new()));
                self.0.insert(0, Part::Folder { folder: Folder::Home });
            }
            Part::Text(text) if !crate::text::is_absolute_path(text) => return None,
            _ => {}
        }
        Some(self.with_slashes())
    }

    /// Returns the text, with each placeholder replaced by what `value` returns for it.
    pub fn expand(&self, value: impl Fn(&Part) -> OsString) -> OsString {
        let mut expanded = OsString::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => expanded.push(text),
                placeholder => expanded.push(value(placeholder)),
            }
        }
        expanded
    }

    /// Returns the literal text and the placeholders, in order.
    pub fn parts(&self) -> &[Part] {
        &self.0
    }

    /// Returns the name in each `${env.NAME}` placeholder.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Variable { env } => Some(env.as_str()),
            _ => None,
        })
    }

    /// If the template ends in a path under `${root}`, returns that path. For example, both
    /// `${root}/a` and `--x=${root}/a` give `a`.
    pub fn path_in_root(&self) -> Option<&str> {
        match &self.0[..] {
            [.., Part::Folder { folder: Folder::Root }, Part::Text(path)] => path.strip_prefix('/'),
            _ => None,
        }
    }

    /// If the whole template is a Windows path under a folder, as `${root}\a` and `--x=${root}\a`
    /// are, writes that path with `/`, which every system accepts.
    fn with_slashes(mut self) -> Self {
        let path = match &mut self.0[..] {
            [Part::Folder { .. }, Part::Text(path)] => path,
            [Part::Text(flag), Part::Folder { .. }, Part::Text(path)]
                if flag.starts_with('-') && flag.ends_with('=') =>
            {
                path
            }
            _ => return self,
        };
        // On Unix, a backslash after the first `/` can be part of a name.
        if path.starts_with('\\') || (cfg!(windows) && path.starts_with('/')) {
            *path = path.replace('\\', "/");
        }
        self
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some(Part::Text(last)) => last.push_str(text),
            _ => self.0.push(Part::Text(text.to_owned())),
        }
    }
}

impl FromIterator<Part> for Template {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut template = Self::default();
        for part in parts {
            match part {
                Part::Text(text) => template.push_text(&text),
                placeholder => template.0.push(placeholder),
            }
        }
        template.with_slashes()
    }
}

/// A piece of text from [`tokens`]. Placeholder names have not been checked yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// Literal text. The escape `$${` has been turned into `${`.
    Text(&'a str),
    /// The name between `${` and `}`.
    Placeholder(&'a str),
    /// A `${` that is never closed, and all that follows it.
    Unclosed(&'a str),
}

/// Splits `text` at its placeholders. `connector.toml` and `mcpdepot.toml` share this syntax, but
/// each has its own placeholder names.
pub fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            tokens.extend([Token::Text(before), Token::Text("${")]);
            text = after;
        } else if let Some((name, rest)) = after.split_once('}') {
            tokens.extend([Token::Text(before), Token::Placeholder(name)]);
            text = rest;
        } else {
            tokens.extend([Token::Text(before), Token::Unclosed(&text[before.len()..])]);
            return tokens;
        }
    }
    tokens.push(Token::Text(text));
    tokens
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(text: &str) -> Result<Self, TemplateError> {
        let placeholder = |name: &str| {
            let folder = Folder::ALL.into_iter().find(|folder| folder.name() == name);
            match (folder, name.strip_prefix("env.")) {
                (Some(folder), _) => Ok(Part::Folder { folder }),
                (_, Some(variable)) => Ok(Part::Variable { env: variable.to_owned() }),
                _ => Err(TemplateError::Unknown(name.to_owned())),
            }
        };
        let part = |token| match token {
            Token::Text(text) => Ok(Part::Text(text.to_owned())),
            Token::Placeholder(name) => placeholder(name),
            Token::Unclosed(_) => Err(TemplateError::Unclosed),
        };
        tokens(text).into_iter().map(part).collect()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => f.write_str(&text.replace("${", "$${")),
            Part::Folder { folder } => write!(f, "${{{}}}", folder.name()),
            Part::Variable { env } => write!(f, "${{env.{env}}}"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_windows_path_under_a_folder_gets_slashes_and_other_backslashes_stay() {
        for (typed, stored) in [
            (r"${root}\src\a.js", "${root}/src/a.js"),
            (r"--db=${data}\db", "--db=${data}/db"),
            (r"printf ${root}\n", r"printf ${root}\n"),
            (r"${env.DOMAIN}\ada", r"${env.DOMAIN}\ada"),
        ] {
            assert_eq!(typed.parse::<Template>().unwrap().to_string(), stored);
        }
    }

    #[test]
    fn placeholders_are_stored_parsed_and_other_dollars_stay_text() {
        let typed = "$5 $$ $${x} ${data}/${env.DB}";
        let template: Template = typed.parse().unwrap();
        assert_eq!(
            serde_json::to_string(&template).unwrap(),
            r#"["$5 $$ ${x} ",{"folder":"data"},"/",{"env":"DB"}]"#
        );
        assert_eq!(template.to_string(), typed);
    }
}
