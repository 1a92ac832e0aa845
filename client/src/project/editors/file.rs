//! Updating mcpdepot's entries in one settings file, while leaving the rest of the file unchanged.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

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
    /// Returns the entries by name. An entry that does not run a command is returned as empty.
    fn entries(&self) -> BTreeMap<String, ServerEntry>;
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

pub(crate) struct EditorFile {
    pub editor: &'static Editor,
    pub path: PathBuf,
    /// Whether this is the project's settings file, as opposed to the user's own.
    pub is_committed: bool,
}

impl EditorFile {
    /// Adds, changes and removes the entries that came from `project`, so that they match `wanted`.
    pub(crate) fn sync(
        &self,
        wanted: &BTreeMap<String, ServerEntry>,
        project: Option<&str>,
        dry_run: bool,
    ) -> Result<Vec<Edit>> {
        let written = EditableFile::read(&self.path)?;
        let mut servers: Box<dyn Servers> =
            match self.path.extension().is_some_and(|extension| extension == "toml") {
                true => Box::new(Toml::parse(&written, self.editor.key)?),
                false => Box::new(Json::parse(&written, self.editor.key)?),
            };
        let (existing, mut edits) = (servers.entries(), Vec::new());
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
            let change = match existing.get(name) {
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
            written.replace(
                &servers.text(),
                if self.is_committed { Readers::Default } else { Readers::Owner },
            )?;
        }
        Ok(edits)
    }
}

/// Whether the project has been deleted. If its parent folder is missing too, the project may be on
/// a disk that is not mounted, so it does not count as deleted.
fn is_deleted(project: &str) -> bool {
    let folder = PathBuf::from(unescape(project));
    !folder.join(MANIFEST).exists() && folder.parent().is_some_and(Path::exists)
}
