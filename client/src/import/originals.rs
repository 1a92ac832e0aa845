//! The entries as they were before `import` replaced them. They hold keys, so they are in the vault.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::error::{ImportError, Result};
use super::{Entry, Importer};
use crate::project::{Dialog, Editor, EditorFile, EntryAction, MANIFEST, Project, Scope};
use crate::vault::SecretOwner;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Original {
    format: u32,
    pub editor: String,
    path: PathBuf,
    scope: Scope,
    pub name: String,
    source: String,
    /// The folder of the project that it was imported into.
    pub project: PathBuf,
    /// Whether the import added the connector to that project.
    was_added: bool,
}

impl Original {
    fn key(&self) -> String {
        json!([self.path.to_string_lossy(), self.scope, self.name]).to_string()
    }

    /// Whether it is undone from `project`. If its own project is gone, `project` may be that one
    /// under a new name, and any will do for an entry in the user's own settings.
    pub(crate) fn belongs_to(&self, project: &Project) -> bool {
        self.project == project.folder
            || (!self.project.join(MANIFEST).exists()
                && (!self.is_committed() || project.has(&self.name)))
    }

    pub(crate) fn is_committed(&self) -> bool {
        self.scope == Scope::Committed
    }

    /// The file to restore it to, which has moved if the project has.
    pub(crate) fn path_in(&self, project: &Project) -> PathBuf {
        let inside = self.path.strip_prefix(&self.project).ok().filter(|_| self.is_committed());
        inside.map_or(self.path.clone(), |inside| project.folder.join(inside))
    }
}

impl Importer<'_> {
    pub(super) async fn keep_original(
        &self,
        entry: &Entry,
        project: &Project,
        was_added: bool,
    ) -> Result<()> {
        let siblings = self.siblings(&entry.name, &project.folder).await?;
        let was_added = was_added || siblings.iter().any(|sibling| sibling.was_added);
        let original = Original {
            format: FORMAT,
            editor: entry.file.editor.name.to_owned(),
            path: entry.file.path.clone(),
            scope: entry.file.scope.clone(),
            name: entry.name.clone(),
            source: entry.source.clone(),
            project: project.folder.clone(),
            was_added,
        };
        let (key, text) =
            (original.key(), serde_json::to_string(&original).map_err(std::io::Error::from)?);
        self.vault
            .change(|all| {
                all.entry(SecretOwner::import()).or_default().secrets.insert(key, text.into())
            })
            .await?;
        Ok(())
    }

    pub(crate) async fn originals(&self) -> Result<Vec<Original>> {
        let stored = self.vault.entry(&SecretOwner::import()).await?.secrets;
        let read = |text: &str| {
            serde_json::from_str(text).ok().filter(|read: &Original| read.format <= FORMAT)
        };
        stored.values().map(|text| read(text.expose()).ok_or(ImportError::Newer)).collect()
    }

    /// The entries that one connector has replaced.
    async fn siblings(&self, name: &str, project: &Path) -> Result<Vec<Original>> {
        let mut all = self.originals().await?;
        all.retain(|original| original.name == name && original.project == project);
        Ok(all)
    }

    /// Puts an entry back. With the last entry that it came from, a connector leaves the project.
    pub(crate) async fn undo(
        &self,
        original: &Original,
        project: &mut Project,
        dialog: &Dialog<'_>,
    ) -> Result<()> {
        let (Original { scope, name, source, .. }, path) = (original, original.path_in(project));
        let editor = Editor::named(&original.editor).ok_or(ImportError::Newer)?;
        EditorFile { editor, path, scope: scope.clone() }.restore(
            name,
            source,
            &original.project,
        )?;

        let is_last = self.siblings(name, &original.project).await?.len() == 1;
        if is_last && original.was_added && project.has(name) {
            self.projects.change_entries(
                project,
                std::slice::from_ref(name),
                EntryAction::Drop,
                dialog,
            )?;
        }
        let key = original.key();
        self.vault
            .change(move |all| all.get_mut(&SecretOwner::import())?.secrets.remove(&key))
            .await?;
        Ok(())
    }
}
