//! Updating mcpdepot's entries in one settings file, while leaving the rest of the file unchanged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::text::Diagnostic;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::json::Json;
use super::toml::Toml;
use super::{Editor, ServerEntry};
use crate::config::EditableFile;
use crate::project::MANIFEST;
use crate::project::error::Result;
use crate::project::setup::unescape;
use crate::sys::Readers;

/// The list of servers in a settings file, which is either JSON or TOML.
pub(super) trait Servers {
    /// Returns the entries by name, as they were when the file was read.
    fn entries(&self) -> Map<String, Value>;
    /// Returns the text of one entry, with its comments. It is empty if there is no such entry.
    fn source(&self, name: &str) -> String;
    /// Makes an entry what [`Self::source`] once returned.
    fn restore(&mut self, name: &str, source: &str);
    fn remove_key(&mut self, name: &str, key: &str);
    fn set(&mut self, name: &str, entry: &ServerEntry, needs_type: bool);
    fn remove(&mut self, name: &str);
    fn text(&self) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EditKind {
    Added,
    Changed,
    Removed,
    /// The user has an entry of their own by that name.
    Taken,
    /// Another project, or the user's personal project, already has an entry by that name.
    Shared,
}

#[derive(Serialize)]
pub(crate) struct Edit {
    pub name: String,
    pub change: EditKind,
    /// The connector's reference, without the digest.
    pub connector: String,
    /// The entry's new command line, or its old one if the entry is removed.
    pub command: String,
}

impl Edit {
    fn of(name: &str, change: EditKind, entry: &ServerEntry) -> Self {
        let connector = entry
            .args
            .get(1)
            .and_then(|reference| reference.split('@').next())
            .unwrap_or_default()
            .to_owned();
        Self { name: name.to_owned(), change, connector, command: entry.command_line() }
    }
}

/// One list of servers, and the file that it is in.
#[derive(Clone)]
pub(crate) struct EditorFile {
    pub editor: &'static Editor,
    pub path: PathBuf,
    pub scope: Scope,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scope {
    /// The user's own file.
    User,
    /// The project's file.
    Committed,
    /// The part of the user's own file that is for the project in this folder.
    Section(String),
}

/// The keys of an entry that say how its server is started or reached, in any editor.
const LAUNCH_KEYS: [&str; 15] = [
    "type",
    "transport",
    "command",
    "args",
    "env",
    "env_vars",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token",
    "bearer_token_env_var",
    "scopes",
];

impl EditorFile {
    pub(crate) fn is_committed(&self) -> bool {
        self.scope == Scope::Committed
    }

    /// Whether both are the same list. The editions of VS Code share a project's file.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (&self.path, &self.scope) == (&other.path, &other.scope)
    }

    /// What the user may still have to do before the editor uses this list.
    pub(crate) fn next_step(&self) -> Option<&'static str> {
        // Gemini CLI starts no server at all in a folder that it does not trust.
        self.editor.trust_step.filter(|_| self.is_committed() || self.editor.name == "gemini")
    }

    fn open(&self) -> Result<(EditableFile, Box<dyn Servers>)> {
        let (written, key) = (EditableFile::read(&self.path)?, self.editor.key);
        let servers: Box<dyn Servers> = match &self.scope {
            _ if self.path.extension().is_some_and(|extension| extension == "toml") => {
                Box::new(Toml::parse(&written, key)?)
            }
            Scope::Section(folder) => Box::new(Json::parse(&written, &["projects", folder, key])?),
            _ => Box::new(Json::parse(&written, &[key])?),
        };
        Ok((written, servers))
    }

    fn save(&self, written: &EditableFile, servers: &dyn Servers) -> Result<()> {
        let readers = if self.is_committed() { Readers::Default } else { Readers::Owner };
        Ok(written.replace(&servers.text(), readers)?)
    }

    /// Returns each entry by its name, with all its keys and with its text.
    pub(crate) fn entries(&self) -> Result<BTreeMap<String, (Value, String)>> {
        let (_, servers) = self.open()?;
        let with_text = |(name, fields): (String, Value)| {
            let text = servers.source(&name);
            (name, (fields, text))
        };
        Ok(servers.entries().into_iter().map(with_text).collect())
    }

    /// Returns the names of the entries that came from `project`.
    pub(in crate::project) fn names_from(&self, project: &str) -> Result<Vec<String>> {
        let entries = self.open()?.1.entries().into_iter();
        let own = entries.filter(|(_, fields)| ServerEntry::of(fields).project() == Some(project));
        Ok(own.map(|(name, _)| name).collect())
    }

    /// Adds, changes and removes the entries that came from `project`, so that they match `wanted`.
    pub(crate) fn sync(
        &self,
        wanted: &BTreeMap<String, ServerEntry>,
        project: Option<&str>,
        dry_run: bool,
    ) -> Result<Vec<Edit>> {
        let ((written, mut servers), mut edits) = (self.open()?, Vec::new());
        let existing =
            servers.entries().into_iter().map(|(name, fields)| (name, ServerEntry::of(&fields)));
        let existing: BTreeMap<_, _> = existing.collect();
        let is_managed = |entry: &ServerEntry| {
            entry.reference().is_some()
                && (entry.project() == project || entry.project().is_some_and(is_deleted))
        };
        for (name, old) in
            existing.iter().filter(|(name, old)| is_managed(old) && !wanted.contains_key(*name))
        {
            servers.remove(name);
            edits.push(Edit::of(name, EditKind::Removed, old));
        }
        for (name, entry) in wanted {
            let old = existing.get(name);
            let entry = &old
                .filter(|old| is_managed(old))
                .map_or(entry.clone(), |old| entry.passing_on(old));
            let change = match old {
                None => EditKind::Added,
                Some(old) if old.satisfies(entry) => continue,
                Some(old) if old.reference().is_none() => EditKind::Taken,
                Some(old) if is_managed(old) => EditKind::Changed,
                Some(_) => EditKind::Shared,
            };
            if matches!(change, EditKind::Added | EditKind::Changed) {
                servers.set(name, entry, self.editor.needs_type);
            }
            edits.push(Edit::of(name, change, entry));
        }
        if !dry_run
            && edits.iter().any(|edit| !matches!(edit.change, EditKind::Taken | EditKind::Shared))
        {
            self.save(&written, &*servers)?;
        }
        Ok(edits)
    }

    /// Makes the user's own entry `name` start `entry`, if it still has the text `expected`. Its
    /// other keys stay, such as a list of the tools that are turned off.
    pub(in crate::project) fn replace(
        &self,
        name: &str,
        expected: &str,
        entry: &ServerEntry,
    ) -> Result<()> {
        let (written, mut servers) = self.open()?;
        if servers.source(name) != expected {
            return Err(
                Diagnostic::new(&self.path, format!("the entry {name} has just changed")).into()
            );
        }
        LAUNCH_KEYS.iter().for_each(|key| servers.remove_key(name, key));
        servers.set(name, entry, self.editor.needs_type);
        self.save(&written, &*servers)
    }

    /// Gives the entry `name` the text that it once had. Fails if there is now another entry by that
    /// name than the one from `project`.
    pub(crate) fn restore(&self, name: &str, source: &str, project: &Path) -> Result<()> {
        let (written, mut servers) = self.open()?;
        let is_other = |owner: &str| Path::new(&unescape(owner)) != project && !is_deleted(owner);
        match servers.entries().get(name).map(ServerEntry::of) {
            _ if servers.source(name) == source => Ok(()),
            Some(current)
                if current.reference().is_none() || current.project().is_some_and(is_other) =>
            {
                let taken = format!("there is now another entry {name}; remove or rename it first");
                Err(Diagnostic::new(&self.path, taken).into())
            }
            _ => {
                servers.restore(name, source);
                self.save(&written, &*servers)
            }
        }
    }
}

/// Whether the project has been deleted. If its parent folder is missing too, the project may be on
/// a disk that is not mounted, so it does not count as deleted.
fn is_deleted(project: &str) -> bool {
    let folder = PathBuf::from(unescape(project));
    !folder.join(MANIFEST).exists() && folder.parent().is_some_and(Path::exists)
}
