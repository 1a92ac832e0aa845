//! What projects add to the check before a start: a connector that a project locks starts only with
//! the project's signatures, and with the access that the user has accepted.

use std::collections::BTreeMap;
use std::path::PathBuf;

use mcpdepot_manifests::Reference;

use super::error::{ProjectError, Result};
use super::lookup::Locked;
use super::{Consent, Project, Projects};
use crate::cache::IntegrityCheck;
use crate::pull::{PullOptions, Pulled};
use crate::run::{LaunchOptions, MissingRequirement, Report, RunError};
use crate::sys::tree;

impl Projects {
    /// Pulls a connector for `run`, `call` or the library. If it is cached, the only request is for
    /// its revocations, and only if those are due.
    pub(crate) async fn pull_to_start(&self, reference: &Reference) -> Result<Pulled> {
        let project = self.require_accepted(reference).await?;
        self.pull_for(project, reference).await
    }

    /// Like [`Self::pull_to_start`], but skips the access check. Use it only for a version that the
    /// user is known to have accepted in the project in `folder`.
    pub(crate) async fn pull_accepted(
        &self,
        reference: &Reference,
        folder: PathBuf,
    ) -> Result<Pulled> {
        self.pull_for(self.read_to_start(folder), reference).await
    }

    async fn pull_for(&self, project: Option<Project>, reference: &Reference) -> Result<Pulled> {
        let rules = project.map(|project| project.manifest.trust).unwrap_or_default();
        let options = PullOptions {
            prefer_cached: true,
            is_start: true,
            check: IntegrityCheck::Stamp,
            with_runtime: true,
            ..PullOptions::default()
        };
        let pulled =
            self.puller.with_project(&rules, &BTreeMap::new()).pull_with(reference, &options).await;
        pulled.map_err(|cause| ProjectError::CannotPull {
            reference: self.config.qualify(reference).to_string(),
            source: Box::new(cause.into()),
        })
    }

    /// Resolves and pulls `typed` for a command that starts the connector only to check or
    /// configure it. A locked connector gets the project's arguments, variables and grants, as it
    /// does in an editor.
    pub(crate) async fn pull_to_check(
        &self,
        typed: &Reference,
        pull_options: &PullOptions,
        options: LaunchOptions,
    ) -> Result<(Pulled, LaunchOptions)> {
        let locked = match self.locked(typed)? {
            None => self.locked_elsewhere(typed)?,
            here => here,
        };
        let Some(Locked { project, name, reference }) = locked else {
            return Ok((self.puller.pull_with(typed, pull_options).await?, options));
        };
        let (projects, setup) = (self.for_project(&project)?, project.setup(&name));
        let mut consents = self.runtime_consents(&project.lock)?;
        consents.extend(Consent::to_setup(&name, &reference, &setup));
        if let Some(Consent(asked)) = self.unaccepted(&project, consents)?.pop() {
            return Err(RunError::Needs(vec![MissingRequirement::Sync(format!(
                "the project asks to {asked}"
            ))])
            .into());
        }
        projects.refuse_widened(&project, &name, &reference).await?;
        let pulled = projects.puller.pull_with(&reference, pull_options).await?;
        let folders = self.folders(&pulled, Some(project.folder).filter(|_| !project.is_global))?;
        Ok((pulled, options.on_top_of(setup.launch_options(&folders)?)))
    }

    /// Resolves `typed` in the current project, and reports whether that connector starts and
    /// works.
    pub(crate) async fn examine(&self, typed: &Reference, options: LaunchOptions) -> Report {
        let mut report = Report::new(&self.config.qualify(typed));
        let examined = async {
            let (_, resolved) = self.in_project(typed)?;
            if resolved.digest != typed.digest {
                report.reference = resolved.to_string();
            }
            let pull_options =
                PullOptions { prefer_cached: true, with_runtime: true, ..PullOptions::default() };
            let (pulled, options) = self.pull_to_check(&resolved, &pull_options, options).await?;
            Ok(self.launcher.examine(pulled, options, &mut report).await?)
        };
        match examined.await {
            Ok(()) => {}
            Err(ProjectError::Run(RunError::Needs(needs))) => report.needs_setup(&needs),
            Err(error) => report.fail(&error),
        }
        report
    }

    /// Returns the project that locks `typed`'s digest, if any. Fails if the connector's access
    /// goes beyond what the user accepted there. An editor reads a committed settings file
    /// directly, so it can ask for a new version before the user has run `sync`.
    async fn require_accepted(&self, typed: &Reference) -> Result<Option<Project>> {
        let Some(digest) = &typed.digest else { return Ok(None) };
        let mut outcome = Ok(None);
        // It is enough that the user has accepted the version in one project, such as one of two
        // clones.
        for folder in self.projects_locking(digest)? {
            let Some(project) = self.read_to_start(folder) else { return Ok(None) };
            outcome = self.require_accepted_in(&project, typed).await.map(|()| Some(project));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn require_accepted_in(&self, project: &Project, typed: &Reference) -> Result<()> {
        // Only the user changes their own list.
        let entries = project.lock.connectors.iter().filter(|_| !project.is_global);
        for (name, _) in entries.filter(|(_, locked)| locked.digest == typed.digest) {
            self.refuse_widened(project, name, &self.config.qualify(typed)).await?;
        }
        Ok(())
    }

    /// An unreadable project file, such as one with a merge conflict, gives only a warning. It must
    /// not stop the editor's connectors from starting.
    fn read_to_start(&self, folder: PathBuf) -> Option<Project> {
        let is_global = folder == tree::real(self.config.home.config());
        let warn = |error: &ProjectError| {
            self.config.reporter.warn(&format!(
                "cannot check the connector against its project's keys and the access that you accepted: {error}"
            ));
        };
        Project::read(folder, is_global, None).inspect_err(warn).ok()
    }

    async fn refuse_widened(
        &self,
        project: &Project,
        name: &str,
        reference: &Reference,
    ) -> Result<()> {
        match self.review_locked(project, name, reference).await?.widenings.join(", and ") {
            none if none.is_empty() => Ok(()),
            widenings => {
                Err(RunError::Needs(vec![MissingRequirement::Sync(format!("it {widenings}"))])
                    .into())
            }
        }
    }
}
