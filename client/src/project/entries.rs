//! The entries that a project's connectors get in the editors' settings, and the files they go in.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Reference;

use super::editors::{EDITORS, Edit, Editor, EditorFile, ServerEntry};
use super::error::Result;
use super::setup::escape;
use super::{Lock, Project, Setup, own_path};
use crate::config::Home;
use crate::sys::variable;

/// The environment variables that say where mcpdepot keeps the user's state. A desktop editor would
/// not pass them on to `mcpdepot run`. So `sync` copies them into each server entry that it writes
/// to an editor's per-user settings file. It does not copy them into a file that is committed.
const FOLDER_VARIABLES: [&str; 4] =
    ["MCPDEPOT_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"];

impl Project {
    /// Returns the settings file to write for each of `editors`. If `editors` is empty, this uses
    /// every editor that is detected.
    pub(super) fn editor_files(
        &self,
        editors: &[&'static Editor],
        only_user: bool,
    ) -> Result<Vec<EditorFile>> {
        let (folder, mut files) =
            (Some(&*self.folder).filter(|_| !self.is_global && !only_user), Vec::new());
        for editor in &EDITORS {
            if editors.iter().any(|named| named.name == editor.name)
                || (editors.is_empty() && editor.is_detected(folder)?)
            {
                let user_file = editor.user_file()?;
                // If the project is the home folder, its settings file can be the user's own file.
                let committed = folder
                    .and_then(|folder| editor.project_file(folder))
                    .filter(|file| *file != user_file);
                files.push(EditorFile {
                    editor,
                    is_committed: committed.is_some(),
                    path: committed.unwrap_or(user_file),
                });
            }
        }
        Ok(files)
    }

    /// Updates this project's entries in `file` to match `lock`, and returns the edits.
    pub(super) fn write(
        &self,
        home: &Home,
        file: &EditorFile,
        lock: &Lock,
        dry_run: bool,
    ) -> Result<Vec<Edit>> {
        let owner =
            (!file.is_committed && !self.is_global).then(|| escape(&self.folder.to_string_lossy()));
        let (command, env) = match file.is_committed {
            true => ("mcpdepot".to_owned(), BTreeMap::new()),
            false => {
                (own_path::for_editors(home, dry_run)?.display().to_string(), folder_variables()?)
            }
        };
        let entry = |(name, reference, setup): (&String, &Reference, &Setup)| {
            let mut args = vec!["run".to_owned(), reference.to_string()];
            args.extend(owner.iter().flat_map(|owner| ["--project".to_owned(), owner.clone()]));
            for pin in lock.runtimes.values().filter(|pin| pin.registry == reference.registry) {
                args.extend(["--runtime".to_owned(), pin.to_string()]);
            }
            match setup.flags() {
                flags if flags.iter().any(|flag| flag.contains('$')) => {
                    args.extend(
                        std::iter::once("--escaped".to_owned())
                            .chain(flags.iter().map(|flag| escape(flag))),
                    );
                }
                flags => args.extend(flags),
            }
            (name.clone(), ServerEntry { command: command.clone(), args, env: env.clone() })
        };
        file.sync(&self.enabled(lock).map(entry).collect(), owner.as_deref(), dry_run)
    }
}

fn folder_variables() -> Result<BTreeMap<String, serde_json::Value>> {
    let set = FOLDER_VARIABLES.iter().filter_map(|name| Some((name, variable(name)?)));
    set.map(|(name, path)| {
        Ok(((*name).to_owned(), std::path::absolute(Path::new(&path))?.to_string_lossy().into()))
    })
    .collect()
}
