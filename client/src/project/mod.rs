//! A team's connectors: `mcpdepot.toml` says which, `mcpdepot.lock` pins them, and `sync` puts them
//! in the hosts' settings.

mod access;
mod add;
mod consent;
mod dialog;
mod edit;
mod editors;
mod entries;
mod error;
mod lock;
mod lookup;
mod manifest;
mod resolve;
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
pub(crate) use self::editors::{EDITORS, Edit, EditKind, Editor};
pub(crate) use self::error::ProjectError;
use self::error::Result;
pub(crate) use self::lock::Lock;
use self::manifest::Manifest;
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

/// A manifest and its lock, which no other command of this user's changes while this is held.
pub(crate) struct Project {
    pub folder: PathBuf,
    /// Whether it is the user's own list. Any other may be a stranger's.
    pub is_global: bool,
    manifest: Manifest,
    pub lock: Lock,
    /// Absent if the project is only read.
    _lock: Option<File>,
}

impl Project {
    fn read(folder: PathBuf, is_global: bool, file_lock: Option<File>) -> Result<Self> {
        let (manifest, lock) = (Manifest::read(&folder)?, Lock::read(&folder)?);
        Ok(Self { folder, is_global, manifest, lock, _lock: file_lock })
    }

    /// The arguments, variables and grants that it gives the connector `name`.
    fn setup(&self, name: &str) -> Setup {
        self.manifest.connectors.get(name).map(|spec| spec.setup.clone()).unwrap_or_default()
    }

    pub(crate) fn manifest_path(&self) -> PathBuf {
        self.folder.join(MANIFEST)
    }
}

fn projects_above(folder: &Path) -> impl Iterator<Item = &Path> {
    folder.ancestors().filter(|folder| folder.join(MANIFEST).exists())
}

/// Works on projects: resolves their locks, and remembers what the user has accepted of each.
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

    /// The user's own list if `global`, or else the nearest project. Failing that, a new one here
    /// if it `may_be_new`, or else the user's own list.
    pub(crate) async fn open(&self, global: bool, may_create: bool) -> Result<Project> {
        let file_lock = atomic::lock_file(&self.config.home.locks().join("projects"))?;
        if file_lock.try_lock().is_err() {
            self.config.reporter.note("Waiting for another mcpdepot command to finish.");
        }
        let file_lock = lock_exclusive(file_lock).await?;
        let (global_folder, here) = (tree::real(self.config.home.config()), std::env::current_dir()?);
        let nearest = projects_above(&here).next().or(may_create.then_some(&here));
        let folder = nearest.filter(|_| !global).unwrap_or(&global_folder).to_owned();
        if !may_create && !folder.join(MANIFEST).exists() {
            return Err(ProjectError::NoManifest);
        }
        Project::read(folder.clone(), folder == global_folder, Some(file_lock))
    }
}
