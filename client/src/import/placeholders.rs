//! Filling in the placeholders that editors allow in an entry.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::project::Expansion;
use crate::sys::variable;

/// Stands for a value that only the editor can get, such as one that it prompts for.
pub(super) const UNKNOWN: &str = "value-that-mcpdepot-does-not-know";

pub(super) struct Placeholders<'a> {
    pub expansion: Expansion,
    pub home: &'a Path,
    /// The folder that the entry is for, if it is for only one.
    pub workspace: Option<&'a Path>,
    /// The values that were filled in from elsewhere. The user kept them out of the file, so they
    /// count as secrets.
    pub hidden: Vec<String>,
}

impl Placeholders<'_> {
    /// `Err` says why the entry cannot be imported.
    pub(super) fn fill(&mut self, text: &str) -> Result<String, String> {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\$\{([^}]*)\}|\$([A-Za-z_]\w*)").expect("the pattern is a constant")
        });
        let mut needs_workspace = false;
        let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
            let name = match (self.expansion, found.get(1), found.get(2)) {
                (Expansion::None, ..) => return found[0].to_owned(),
                (_, Some(name), _) | (Expansion::Shell, _, Some(name)) => name.as_str(),
                _ => return found[0].to_owned(),
            };
            match name.trim_start_matches("env:") {
                "userHome" | "HOME" | "USERPROFILE" => self.home.display().to_string(),
                "pathSeparator" | "/" => std::path::MAIN_SEPARATOR.to_string(),
                "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR" => {
                    needs_workspace = true;
                    self.workspace.map(|folder| folder.display().to_string()).unwrap_or_default()
                }
                name => self.variable(name),
            }
        });
        match needs_workspace && self.workspace.is_none() {
            true => Err("it uses the folder of whichever project is open".to_owned()),
            false => Ok(filled.into_owned()),
        }
    }

    /// Looks up `NAME` or `NAME:-DEFAULT` in the user's environment.
    pub(super) fn variable(&mut self, written: &str) -> String {
        let (name, default) =
            written.split_once(":-").map_or((written, None), |(n, d)| (n, Some(d)));
        match (variable(name), default) {
            (None, Some(default)) => default.to_owned(),
            (value, _) => self.hidden.push_mut(value.unwrap_or(UNKNOWN.to_owned())).clone(),
        }
    }

    /// Whether `text` is a piece of a value that was filled in.
    pub(super) fn hides_all_of(&self, text: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden.contains(text))
    }

    pub(super) fn hides_part_of(&self, value: &str) -> bool {
        self.hidden.iter().any(|hidden| value.contains(hidden))
    }
}
