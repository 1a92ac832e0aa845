//! A team's connectors: `mcpdepot.toml` says which, `mcpdepot.lock` pins them, and `sync` puts them
//! in the hosts' settings.

mod access;
mod consent;
mod edit;
mod editors;
mod lock;
mod lookup;
mod manifest;
mod resolve;
mod setup;
mod sync;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::access::Review;
pub(crate) use self::consent::Consent;
pub(crate) use self::edit::Addition;
pub(crate) use self::editors::{EDITORS, Edit, EditKind, Editor, EditorFile};
pub(crate) use self::lock::Lock;
use self::manifest::Manifest;
pub(crate) use self::resolve::{LockChange, Outdated};
pub(crate) use self::setup::{Grants, Placeholders, Setup, unescape};
use crate::config::Config;
use crate::error::{Fault, Result};
use crate::pull::Puller;
use crate::run::Launcher;
use crate::sys::{atomic, blocking, tree};

pub(crate) const MANIFEST: &str = "mcpdepot.toml";
const LOCK: &str = "mcpdepot.lock";

#[derive(Debug, thiserror::Error)]
pub(crate) enum TeamError {
    #[error("there is no {MANIFEST} here or above, nor one of your own")]
    NoManifest,
    #[error("{MANIFEST} has no connector {name}")]
    Unknown { name: String, meant: Option<String> },
    #[error("the name {name} is taken by {other}")]
    NameTaken { name: String, other: String },
    #[error("no version of {reference} matches {requirement}; there are: {offered}")]
    NoVersion { reference: String, requirement: String, offered: String },
    #[error("{LOCK} does not match {MANIFEST}, for {}", .0.join(", "))]
    Stale(Vec<String>),
    #[error("{0} is a secret, which has no place in {MANIFEST}")]
    Secret(String),
    #[error("cannot tell which project `${{project}}` is")]
    NoProject,
    #[error("{0}")]
    Setup(String),
    #[error("cannot get {name}")]
    In { name: String, source: Box<Fault> },
}

impl TeamError {
    pub(crate) fn hint(&self) -> Option<String> {
        Some(match self {
            Self::NoManifest => "`mcpdepot add REF` makes one".to_owned(),
            Self::Unknown { meant, .. } => format!("did you mean {}?", meant.as_ref()?),
            Self::NameTaken { .. } => "--name gives it another".to_owned(),
            Self::Stale(_) => {
                "run `mcpdepot sync` without --locked, and commit the lock".to_owned()
            }
            Self::Secret(name) => {
                format!("each person stores their own: `mcpdepot secret set REF {name}`")
            }
            Self::NoProject => "run `mcpdepot sync` in it, and start the host there".to_owned(),
            Self::In { source, .. } => source.hint()?,
            Self::NoVersion { .. } | Self::Setup(_) => return None,
        })
    }
}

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
    fn read(folder: PathBuf, is_global: bool, turn: Option<File>) -> Result<Self> {
        let (manifest, lock) = (Manifest::read(&folder)?, Lock::read(&folder)?);
        Ok(Self { folder, is_global, manifest, lock, _lock: turn })
    }

    /// The arguments, variables and grants that it gives the connector `name`.
    fn setup(&self, name: &str) -> Setup {
        self.manifest.connectors.get(name).map(|wanted| wanted.setup.clone()).unwrap_or_default()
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
    pub puller: Puller,
    launcher: Launcher,
}

impl Projects {
    pub(crate) fn new(config: &Arc<Config>, puller: &Puller, launcher: &Launcher) -> Self {
        Self { config: Arc::clone(config), puller: puller.clone(), launcher: launcher.clone() }
    }

    /// The user's own list if `global`, or else the nearest project. Failing that, a new one here
    /// if it `may_be_new`, or else the user's own list.
    pub(crate) async fn open(&self, global: bool, may_be_new: bool) -> Result<Project> {
        let turn = atomic::lock_file(&self.config.home.locks().join("projects"))?;
        if turn.try_lock().is_err() {
            self.config.reporter.note("Waiting for another mcpdepot command to finish.");
        }
        let turn = blocking(move || Ok(turn.lock().map(|()| turn)?)).await?;
        let (own, here) = (tree::real(self.config.home.config()), std::env::current_dir()?);
        let nearest = projects_above(&here).next().or(may_be_new.then_some(&here));
        let folder = nearest.filter(|_| !global).unwrap_or(&own).to_owned();
        if !may_be_new && !folder.join(MANIFEST).exists() {
            return Err(TeamError::NoManifest.into());
        }
        Project::read(folder.clone(), folder == own, Some(turn))
    }
}
