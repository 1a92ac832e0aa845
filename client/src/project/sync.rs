//! Making this machine match a lock: the cache, and then each host's settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::Reference;

use super::edit::refuse_secrets;
use super::editors::{EDITORS, Edit, Editor, EditorFile, ServerEntry};
use super::error::Result;
use super::resolve::{CONCURRENCY, named};
use super::setup::escape;
use super::{Consent, Lock, Placeholders, Project, Projects, Setup};
use crate::config::{Config, user_home};
use crate::pull::{PullOptions, Pulled};
use crate::run::{LaunchOptions, MissingRequirement, RunError};
use crate::runtime::search;
use crate::sys::variable;

const YANK_CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// What tells us where the user's state is, and that a desktop host would not pass on.
const PLACES: [&str; 4] = ["MCPDEPOT_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"];

impl Project {
    pub(super) fn enabled<'a>(
        &'a self,
        lock: &'a Lock,
    ) -> impl Iterator<Item = (&'a String, &'a Reference, &'a Setup)> {
        let enabled = self.manifest.connectors.iter().filter(|(_, wanted)| wanted.enabled);
        enabled.filter_map(|(name, wanted)| Some((name, lock.0.get(name)?, &wanted.setup)))
    }

    /// The files of `hosts`, or with none named, of those that are found.
    pub(crate) fn editor_files(
        &self,
        hosts: &[&'static Editor],
        only_user: bool,
    ) -> Result<Vec<EditorFile>> {
        let (folder, mut files) =
            (Some(&*self.folder).filter(|_| !self.is_global && !only_user), Vec::new());
        for host in &EDITORS {
            if hosts.iter().any(|named| named.name == host.name)
                || (hosts.is_empty() && host.is_found(folder)?)
            {
                let own = host.user_file()?;
                // A project can be the home itself.
                let committed =
                    folder.and_then(|folder| host.project_file(folder)).filter(|file| *file != own);
                files.push(EditorFile {
                    host,
                    is_committed: committed.is_some(),
                    path: committed.unwrap_or(own),
                });
            }
        }
        Ok(files)
    }

    /// All that a sync to `files` takes the user's acceptance for.
    pub(crate) fn consents(&self, config: &Config, files: &[EditorFile]) -> Vec<Consent> {
        let enabled = self.manifest.connectors.iter().filter(|(_, wanted)| wanted.enabled);
        let setups = enabled.filter_map(|(name, wanted)| {
            let locked = self.lock.0.get(name).filter(|locked| wanted.allows(locked)).cloned();
            let reference =
                locked.or_else(|| Some(config.qualify(&self.wanted(name)?.reference)))?;
            Consent::to_setup(name, &reference, &wanted.setup)
        });
        let committed = files.iter().filter(|file| file.is_committed).map(|file| file.path.clone());
        setups.chain(self.transport_consents()).chain(self.link_consents(committed)).collect()
    }

    /// Brings `file` into line with `lock`.
    pub(crate) fn write(&self, file: &EditorFile, lock: &Lock, dry_run: bool) -> Result<Vec<Edit>> {
        let owner =
            (!file.is_committed && !self.is_global).then(|| escape(&self.folder.to_string_lossy()));
        let (command, env) = match file.is_committed {
            true => ("mcpdepot".to_owned(), BTreeMap::new()),
            false => (our_path()?, places()?),
        };
        let entry = |(name, reference, setup): (&String, &Reference, &Setup)| {
            let mut args = vec!["run".to_owned(), reference.to_string()];
            args.extend(owner.iter().flat_map(|owner| ["--project".to_owned(), owner.clone()]));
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

/// By the link on `PATH` if there is one, since a package manager moves what that leads to.
fn our_path() -> Result<String> {
    let real = std::env::current_exe()?;
    let linked = search::program("mcpdepot", None)
        .filter(|link| link.canonicalize().is_ok_and(|end| end == real));
    Ok(linked.unwrap_or(real).display().to_string())
}

fn places() -> Result<BTreeMap<String, serde_json::Value>> {
    let set = PLACES.iter().filter_map(|name| Some((name, variable(name)?)));
    set.map(|(name, path)| {
        Ok(((*name).to_owned(), std::path::absolute(Path::new(&path))?.to_string_lossy().into()))
    })
    .collect()
}

impl Projects {
    /// Pulls what is enabled, and returns what each still lacks when a host starts it.
    pub(crate) async fn fetch_locked(
        &self,
        project: &Project,
        lock: &Lock,
    ) -> Result<BTreeMap<String, Vec<MissingRequirement>>> {
        let fetch = async |reference: &Reference, setup: &Setup| {
            let pulled = self
                .puller
                .pull_with(
                    reference,
                    &PullOptions { hide_warnings: true, ..PullOptions::default() },
                )
                .await?;
            refuse_secrets(setup, &pulled.connector)?;
            let project = Some(project.folder.clone()).filter(|_| !project.is_global);
            let given = LaunchOptions {
                bare: true,
                ..setup.clone().given(&self.folders(&pulled, project)?)?
            };
            match self.launcher.plan_for(&pulled, given).await {
                Err(RunError::Needs(needs)) => Ok(needs),
                launch => Result::<_>::Ok(launch.map(|_| Vec::new())?),
            }
        };
        let each = async |(name, reference, setup): (&String, _, _)| {
            let needs = named(name, fetch(reference, setup).await)?;
            self.warn_if_yanked(name, reference).await;
            Ok((name.clone(), needs))
        };
        stream::iter(project.enabled(lock))
            .map(each)
            .buffer_unordered(CONCURRENCY)
            .try_collect()
            .await
    }

    /// A sync of what is cached has to work while the registry is down, so this only ever warns.
    async fn warn_if_yanked(&self, name: &str, reference: &Reference) {
        if self.config.offline {
            return;
        }
        let why =
            match tokio::time::timeout(YANK_CHECK_TIMEOUT, self.puller.warnings(reference)).await {
                Ok(Ok(warnings)) => {
                    return warnings
                        .iter()
                        .for_each(|text| self.config.reporter.warn(&format!("{name}: {text}")));
                }
                Ok(Err(error)) => error.to_string(),
                Err(_) => "the registry did not answer in time".to_owned(),
            };
        self.config
            .reporter
            .warn(&format!("cannot check whether {name} has been withdrawn: {why}"));
    }

    pub(crate) fn folders(
        &self,
        pulled: &Pulled,
        project: Option<std::path::PathBuf>,
    ) -> Result<Placeholders> {
        Ok(Placeholders {
            home: user_home()?,
            data: self.config.home.data_of(&pulled.identity),
            project,
        })
    }
}
