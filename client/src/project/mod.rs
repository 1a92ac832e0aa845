//! A team's connectors. The manifest `mcpdepot.toml` lists them, the lockfile `mcpdepot.lock` pins
//! their versions, and `sync` writes them into the editors' settings.

mod access;
mod add;
mod audit;
mod consent;
mod dialog;
mod edit;
mod editors;
mod entries;
mod error;
mod lock;
mod lookup;
mod manifest;
mod own_path;
mod resolve;
mod runtimes;
mod setup;
mod start;
mod sync;
mod update;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::access::Review;
pub(crate) use self::consent::Consent;
pub(crate) use self::dialog::{Dialog, Proposal};
pub(crate) use self::edit::{Addition, EntryAction};
pub(crate) use self::editors::{
    EDITORS, Edit, EditKind, Editor, EditorFile, Expansion, Scope, ServerEntry,
};
pub(crate) use self::error::ProjectError;
use self::error::Result;
pub(crate) use self::lock::Lock;
use self::manifest::Manifest;
pub(crate) use self::manifest::is_valid_name;
pub(crate) use self::own_path::update_editors_copy;
pub(crate) use self::resolve::LockChange;
pub(crate) use self::setup::{Placeholders, Setup, unescape};
pub(crate) use self::sync::{SyncOptions, Synced, SyncedFile};
pub(crate) use self::update::Outdated;
use crate::config::Config;
use crate::pull::Puller;
use crate::run::Launcher;
use crate::sys::{atomic, lock_exclusive, tree};

pub(crate) const MANIFEST: &str = "mcpdepot.toml";
const LOCK: &str = "mcpdepot.lock";

/// A manifest and its lockfile. If it came from [`Projects::open`], the user's other mcpdepot
/// commands cannot change either file until this value is dropped.
pub(crate) struct Project {
    pub folder: PathBuf,
    /// Whether this is the user's personal (`--global`) project. Any other project may have been
    /// written by someone whom the user does not trust.
    pub is_global: bool,
    manifest: Manifest,
    pub lock: Lock,
    /// The file lock that makes other commands wait. It is `None` if the project is only read.
    _lock: Option<File>,
}

impl Project {
    fn read(folder: PathBuf, is_global: bool, file_lock: Option<File>) -> Result<Self> {
        let (manifest, lock) = (Manifest::read(&folder)?, Lock::read(&folder)?);
        Ok(Self { folder, is_global, manifest, lock, _lock: file_lock })
    }

    /// Returns the arguments, variables and grants that the project gives the connector `name`.
    pub(crate) fn setup(&self, name: &str) -> Setup {
        self.manifest.connectors.get(name).map(|spec| spec.setup.clone()).unwrap_or_default()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.manifest.connectors.contains_key(name)
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.folder.join(MANIFEST)
    }
}

fn projects_above(folder: &Path) -> impl Iterator<Item = &Path> {
    folder.ancestors().filter(|folder| folder.join(MANIFEST).exists())
}

/// Returns the folder of the nearest project, or else the current folder.
pub(crate) fn folder_here() -> std::io::Result<PathBuf> {
    let here = std::env::current_dir()?;
    Ok(projects_above(&here).next().unwrap_or(&here).to_owned())
}

/// Operations on projects. It resolves their lockfiles, and records what the user has accepted for
/// each project.
#[derive(Clone)]
pub(crate) struct Projects {
    config: Arc<Config>,
    puller: Puller,
    launcher: Launcher,
}

impl Projects {
    pub(crate) fn new(config: &Arc<Config>, puller: &Puller, launcher: &Launcher) -> Self {
        Self { config: Arc::clone(config), puller: puller.clone(), launcher: launcher.clone() }
    }

    /// Returns a copy for one operation, which connects to each registry only once.
    fn reusing(self) -> Self {
        Self { puller: self.puller.reusing(), ..self }
    }

    /// Opens the user's personal project if `global` is set, and otherwise the nearest project in
    /// or above the current folder. If there is none, this starts a new project in the current
    /// folder if `may_create` is set, and otherwise falls back to the personal project.
    pub(crate) async fn open(&self, global: bool, may_create: bool) -> Result<Project> {
        let mut file_lock = atomic::lock_file(&self.config.home.locks().join("projects"))?;
        if file_lock.try_lock().is_err() {
            self.config.reporter.note("Waiting for another mcpdepot command to finish.");
            file_lock = lock_exclusive(file_lock).await?;
        }
        let (global_folder, here) =
            (tree::real(self.config.home.config()), std::env::current_dir()?);
        let nearest = projects_above(&here).next().or(may_create.then_some(&here));
        let folder = nearest.filter(|_| !global).unwrap_or(&global_folder).to_owned();
        if !may_create && !folder.join(MANIFEST).exists() {
            return Err(ProjectError::NoManifest);
        }
        let is_home =
            std::env::home_dir().is_some_and(|home| tree::real(&home) == tree::real(&folder));
        if is_home && !folder.join(MANIFEST).exists() {
            self.config.reporter.warn(&format!(
                "this makes your home folder a project; for all your projects, delete {MANIFEST} \
                 and its lockfile there, and pass --global"
            ));
        }
        Project::read(folder.clone(), folder == global_folder, Some(file_lock))
    }
}
