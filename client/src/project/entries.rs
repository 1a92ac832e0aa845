//! The entries that a project's connectors get in the editors' settings, and the files they go in.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Reference;
use serde_json::Value;

use super::editors::{Edit, Editor, EditorFile, Expansion, ServerEntry, variables};
use super::error::{ProjectError, Result};
use super::setup::escape;
use super::{Dialog, Lock, Project, Projects, Setup, own_path};
use crate::config::Home;
use crate::sys::variable;

/// A list of servers that `sync` writes.
pub(super) struct Target {
    pub file: EditorFile,
    /// If this is set, only these entries are kept up to date, and none is added.
    only: Option<Vec<String>>,
}

impl Project {
    /// The project's folder, unless this is the user's personal list.
    pub(crate) fn shared_folder(&self) -> Option<&Path> {
        Some(&*self.folder).filter(|_| !self.is_global)
    }

    /// How an entry in the user's own settings names this project.
    fn owner(&self) -> Option<String> {
        self.shared_folder().map(|folder| escape(&folder.to_string_lossy()))
    }

    /// Returns the lists to write for `editors`, or for every editor that is detected if there are
    /// none. That is each editor's first list, and any other that already has entries of ours.
    pub(super) fn targets(
        &self,
        editors: &[&'static Editor],
        only_user: bool,
    ) -> Result<Vec<Target>> {
        let (folder, mut targets) = (self.shared_folder(), Vec::<Target>::new());
        for editor in Editor::chosen(editors, folder.filter(|_| !only_user))? {
            let files = editor.files(folder)?.into_iter();
            for (index, file) in
                files.filter(|file| !(only_user && file.is_committed())).enumerate()
            {
                // A further file that cannot be read is the user's own business.
                let names =
                    || file.names_from(&self.owner().unwrap_or_default()).unwrap_or_default();
                let only = (index > 0).then(names);
                let is_new = targets.iter().all(|known| !known.file.is_same(&file));
                if is_new && only.as_ref().is_none_or(|names| !names.is_empty()) {
                    targets.push(Target { file, only });
                }
            }
        }
        Ok(targets)
    }

    /// Updates this project's entries in `target` to match `lock`, and returns the edits.
    pub(super) fn write(
        &self,
        home: &Home,
        Target { file, only }: &Target,
        lock: &Lock,
        dry_run: bool,
    ) -> Result<Vec<Edit>> {
        let mut wanted = self.entries(home, file, lock, dry_run)?;
        wanted.retain(|name, _| only.as_ref().is_none_or(|only| only.contains(name)));
        file.sync(&wanted, self.owner().filter(|_| !file.is_committed()).as_deref(), dry_run)
    }

    fn entries(
        &self,
        home: &Home,
        file: &EditorFile,
        lock: &Lock,
        dry_run: bool,
    ) -> Result<BTreeMap<String, ServerEntry>> {
        let owner = self.owner().filter(|_| !file.is_committed());
        let (command, env) = match file.is_committed() {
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
            let (flags, mut env) = (setup.flags(), env.clone());
            if file.is_committed()
                && file.editor.expansion == Expansion::Workspace
                && flags.iter().any(|flag| flag.contains("${project}"))
            {
                // These editors may start a server in the home folder.
                env.insert(variables::PROJECT.to_owned(), "${workspaceFolder}".into());
            }
            if flags.iter().any(|flag| flag.contains('$')) {
                args.push("--escaped".to_owned());
                args.extend(flags.iter().map(|flag| escape(flag)));
            } else {
                args.extend(flags);
            }
            let env_vars = variables::needed().filter(|_| file.editor.clears_environment);
            let env_vars = env_vars.map(Value::from).collect();
            (name.clone(), ServerEntry { command: command.clone(), args, env, env_vars })
        };
        Ok(self.enabled(lock).map(entry).collect())
    }
}

impl Projects {
    /// Makes the user's own entry `name`, which has the text `source`, start the project's connector
    /// of that name.
    pub(crate) fn replace_entry(
        &self,
        project: &Project,
        file: &EditorFile,
        (name, source): (&str, &str),
        dialog: &Dialog<'_>,
    ) -> Result<()> {
        let committed = file.is_committed().then(|| file.path.clone());
        self.require_consents(project, project.link_consents(committed), dialog)?;
        let entry = project.entries(&self.config.home, file, &project.lock, false)?.remove(name);
        let disabled = || ProjectError::Setup(format!("the project has disabled {name}"));
        file.replace(name, source, &entry.ok_or_else(disabled)?)
    }
}

/// A desktop editor would not pass these on to `mcpdepot run`, so `sync` copies them into each entry
/// in the user's own settings. It does not copy them into a file that is committed.
fn folder_variables() -> Result<BTreeMap<String, Value>> {
    let set = variables::FOLDERS.iter().filter_map(|name| Some((name, variable(name)?)));
    set.map(|(name, path)| {
        Ok(((*name).to_owned(), std::path::absolute(Path::new(&path))?.to_string_lossy().into()))
    })
    .collect()
}
