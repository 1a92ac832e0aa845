//! Making this machine match a lockfile: first the cache, and then each editor's settings.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::Reference;
use serde::Serialize;

use super::add::refuse_secrets;
use super::editors::{Edit, Editor};
use super::entries::Target;
use super::error::Result;
use super::own_path;
use super::resolve::{CONCURRENCY, with_name};
use super::{
    Consent, Dialog, Lock, MANIFEST, Placeholders, Project, Projects, Proposal, Review, Setup,
};
use crate::config::{Config, ErrorKind, Explain, user_home};
use crate::pull::{PullOptions, Pulled};
use crate::run::{LaunchOptions, MissingRequirement, RunError};

const YANK_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct SyncOptions {
    /// The editors to write settings for. If this is empty, every detected editor is used.
    pub editors: Vec<&'static Editor>,
    /// Write the user's own settings files, even where an editor has one for the project.
    pub user_files_only: bool,
    /// Fail if the lockfile does not match the manifest.
    pub locked: bool,
    pub dry_run: bool,
}

pub(crate) struct Synced {
    pub lock: Lock,
    pub reviews: Vec<Review>,
    /// For each connector that was pulled, what it still needs before it can start.
    pub needs: BTreeMap<String, Vec<MissingRequirement>>,
    pub files: Vec<SyncedFile>,
}

/// What happened to one editor's settings file. An error in one file does not stop the others.
#[derive(Serialize)]
pub(crate) struct SyncedFile {
    #[serde(rename = "host")]
    pub editor: &'static str,
    pub file: String,
    pub edits: Vec<Edit>,
    pub error: Option<String>,
    /// What the user has to do, once, before the editor starts these connectors.
    pub next_step: Option<&'static str>,
}

impl Project {
    pub(super) fn enabled<'a>(
        &'a self,
        lock: &'a Lock,
    ) -> impl Iterator<Item = (&'a String, &'a Reference, &'a Setup)> {
        let enabled = self.manifest.connectors.iter().filter(|(_, spec)| spec.enabled);
        enabled.filter_map(|(name, spec)| Some((name, lock.connectors.get(name)?, &spec.setup)))
    }

    /// Returns every consent that a sync to `files` requires.
    fn consents(&self, config: &Config, files: &[Target]) -> Vec<Consent> {
        let enabled = self.manifest.connectors.iter().filter(|(_, spec)| spec.enabled);
        let setups = enabled.filter_map(|(name, spec)| {
            let locked =
                self.lock.connectors.get(name).filter(|locked| spec.allows(locked)).cloned();
            let reference = locked.or_else(|| Some(config.qualify(&self.spec(name)?.reference)))?;
            Consent::to_setup(name, &reference, &spec.setup)
        });
        let committed = files.iter().map(|target| &target.file).filter(|file| file.is_committed());
        let committed = committed.map(|file| file.path.clone());
        setups.chain(self.transport_consents()).chain(self.link_consents(committed)).collect()
    }
}

impl Projects {
    /// Updates the lockfile to match the manifest, asks the user to accept what is new, pulls the
    /// connectors, and then writes the editors' settings.
    pub(crate) async fn sync(
        &self,
        project: &mut Project,
        options: &SyncOptions,
        dialog: &Dialog<'_>,
    ) -> Result<Synced> {
        let SyncOptions { editors, user_files_only, locked, dry_run } = options;
        if *locked {
            project.require_fresh()?;
        }
        let files = project.targets(editors, *user_files_only)?;
        let ask = |project: &Project, requested| {
            let consents = self.unaccepted(project, requested)?;
            if !dry_run {
                self.require_consents(project, consents, dialog)?;
            } else if !consents.is_empty() {
                (dialog.show)(Proposal::Consents { project, consents: &consents });
            }
            Result::<_>::Ok(())
        };
        ask(project, project.consents(&self.config, &files))?;

        let projects = self.for_project(project)?.reusing();
        let steps = projects.steps(project, &project.stale()).await?;
        let (mut lock, mut needs) = (project.lock_after(&steps), BTreeMap::new());
        projects.lock_runtimes(project, &mut lock, false).await?;
        ask(project, self.runtime_consents(&lock)?)?;
        let projects = projects.with_runtimes(lock.runtimes.values().cloned());
        let reviews = match projects.review_lock(project, &lock).await {
            // A dry run can still show its edits with nothing cached and no registry.
            Err(error) if *dry_run => {
                let cause = error.full_message();
                self.config
                    .reporter
                    .warn(&format!("cannot show what the connectors may access: {cause}"));
                Vec::new()
            }
            reviews => reviews?,
        };
        for Review { name, lacks, .. } in reviews.iter().filter(|_| *locked) {
            self.warn_of_platforms(name, lacks);
        }
        if *dry_run {
            (dialog.show)(Proposal::Changes { steps: &steps, reviews: &reviews });
            let check = async |(name, reference, _): (&String, _, _)| {
                projects.warn_if_yanked(name, reference).await;
                let refusals = [ErrorKind::Untrusted, ErrorKind::Revoked, ErrorKind::Policy];
                if let Err(error) = projects.puller.check(reference).await
                    && refusals.contains(&error.explain().kind)
                {
                    self.config.reporter.warn(&format!("a real sync would fail: {error}"));
                }
            };
            stream::iter(project.enabled(&lock)).for_each_concurrent(CONCURRENCY, check).await;
        } else {
            dialog.require_changes_accepted(&steps, &reviews)?;
            needs = projects.fetch_locked(project, &lock).await?;
            project.save_lock(lock.clone())?;
            projects.accept_access(project, &reviews)?;
            projects.mark_synced(project)?;
        }

        if files.iter().any(|target| target.file.is_committed()) && !own_path::is_found_by_name() {
            self.config.reporter.warn(
                "the project's editor settings start `mcpdepot` by name, and editors will not find \
                 it; install it with uv or from an archive, or pass --user to write only your own \
                 settings",
            );
        }
        let write = |target @ Target { file, .. }: &Target| {
            for (name, ..) in project.enabled(&lock) {
                if let Some(objection) = file.editor.objection_to(name) {
                    self.config
                        .reporter
                        .warn(&format!("{objection}, so rename {name} in {MANIFEST}"));
                }
            }
            let (edits, error) = match project.write(&self.config.home, target, &lock, *dry_run) {
                Ok(edits) => (edits, None),
                Err(error) => (Vec::new(), Some(error.full_message())),
            };
            SyncedFile {
                editor: file.editor.name,
                file: file.path.display().to_string(),
                edits,
                next_step: file
                    .next_step()
                    .filter(|_| error.is_none() && project.enabled(&lock).next().is_some()),
                error,
            }
        };
        let files = files.iter().map(write).collect();
        Ok(Synced { lock, reviews, needs, files })
    }

    /// Pulls the enabled connectors, and returns what each one would still be missing if an editor
    /// started it.
    async fn fetch_locked(
        &self,
        project: &Project,
        lock: &Lock,
    ) -> Result<BTreeMap<String, Vec<MissingRequirement>>> {
        let fetch = async |name: &str, reference: &Reference, setup: &Setup| {
            let pulled = self
                .puller
                .pull_with(
                    reference,
                    &PullOptions {
                        hide_warnings: true,
                        with_runtime: true,
                        ..PullOptions::default()
                    },
                )
                .await?;
            refuse_secrets(setup, &pulled.connector)?;
            let project = Some(project.folder.clone()).filter(|_| !project.is_global);
            let options = LaunchOptions {
                bare: true,
                ..setup.clone().launch_options(&self.folders(&pulled, project)?)?
            };
            match self.launcher.plan_for(&pulled, options).await {
                Err(RunError::Needs(needs)) => Ok(needs),
                // The project's other connectors are still of use on this system.
                Err(gaps @ RunError::Unenforced(_)) => {
                    self.config.reporter.warn(&format!(
                        "{name} will not start here, because the project requires a sandbox and {gaps}"
                    ));
                    Ok(Vec::new())
                }
                launch => Result::<_>::Ok(launch.map(|_| Vec::new())?),
            }
        };
        let each = async |(name, reference, setup): (&String, _, _)| {
            let needs = with_name(name, fetch(name, reference, setup).await)?;
            self.warn_if_yanked(name, reference).await;
            Ok((name.clone(), needs))
        };
        stream::iter(project.enabled(lock))
            .map(each)
            .buffer_unordered(CONCURRENCY)
            .try_collect()
            .await
    }

    /// Prints the registry's warnings about `reference`, such as that it is yanked. If the check
    /// fails, that too is only a warning, because syncing cached connectors has to work while the
    /// registry is down.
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
        self.config.reporter.warn(&format!("cannot check whether {name} has been yanked: {why}"));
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
