//! Adding connectors to a project.

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Connector;

use super::error::{ProjectError, Result};
use super::manifest::is_valid_name;
use super::resolve::with_name;
use super::{Addition, Consent, Dialog, LockChange, Project, Projects, Setup};
use crate::config::{Identity, user_home};
use crate::pull::PullOptions;

impl Project {
    /// Validates a setup that the user has typed, and returns it as the manifest would hold it.
    pub(crate) fn portable(&self, mut setup: Setup) -> Result<Setup> {
        setup.make_portable(self.shared_folder(), &user_home()?);
        setup.checked().map_err(ProjectError::Setup)
    }
}

impl Projects {
    /// Resolves the connectors, asks the user to accept any changes, and then pulls the connectors
    /// and writes them into the project.
    pub(crate) async fn add(
        &self,
        project: &mut Project,
        mut additions: Vec<Addition>,
        dialog: &Dialog<'_>,
    ) -> Result<Vec<LockChange>> {
        self.require_writable(project, dialog)?;
        let (projects, mut steps) = (self.for_project(project)?, Vec::<LockChange>::new());
        for addition in &mut additions {
            let reference = addition.reference.to_string();
            let step = projects.prepare(project, addition).await;
            let step =
                step.map_err(|cause| ProjectError::Add { reference, source: cause.into() })?;
            if steps.iter().any(|other| other.name == step.name) {
                return Err(ProjectError::SameName(step.name));
            }
            steps.push(step);
        }
        dialog.require_changes_accepted(&steps, &[])?;
        projects.pull_and_record(project, &additions, &steps).await?;
        Ok(steps)
    }

    /// Gives `reference` the project's registry, unless the user has named another.
    pub(crate) fn use_registry_of(&self, project: &Project, reference: &mut Reference) {
        if reference.registry.is_none() && !self.config.has_registry_flag {
            reference.registry.clone_from(&project.manifest.registry);
        }
    }

    /// Validates one addition and resolves its version. This does not change the project.
    async fn prepare(&self, project: &Project, addition: &mut Addition) -> Result<LockChange> {
        let Addition { reference, requirement, name, setup } = addition;
        self.use_registry_of(project, reference);
        let default_name = || reference.repository.name().replace('.', "-");
        let name = name.clone().unwrap_or_else(default_name);
        if !is_valid_name(&name) {
            return Err(ProjectError::Setup(
                "a name can contain only letters, digits, `-` and `_`".to_owned(),
            ));
        }
        *setup = project.portable(setup.clone())?;
        if project.is_global && setup.texts().any(|text| text.contains("${project}")) {
            return Err(ProjectError::Setup(
                "`${project}` cannot be used in your personal (--global) list of connectors"
                    .to_owned(),
            ));
        }
        let to = self.pin(reference, requirement.as_ref(), None).await?;
        let other = project.lock.connectors.get(&name).or(project
            .manifest
            .connectors
            .get(&name)
            .map(|spec| &spec.reference));
        if let Some(other) = other.filter(|other| {
            other.repository != to.repository && project.manifest.connectors.contains_key(&name)
        }) {
            return Err(ProjectError::NameTaken {
                name,
                other: Identity::of(&self.config.qualify(other)).to_string(),
            });
        }
        let step = self.step(&name, project.lock.connectors.get(&name), to).await?;
        refuse_secrets(setup, &step.connector)?;
        Ok(step)
    }

    /// Pulls the connectors that the user has accepted, and then writes them into the project.
    async fn pull_and_record(
        &self,
        project: &mut Project,
        additions: &[Addition],
        steps: &[LockChange],
    ) -> Result<()> {
        let mut accepted = Vec::new();
        for step in steps {
            let is_accepted = self.starts_from_accepted(project, step).await? != Some(false);
            let options = PullOptions {
                unlisted: !is_accepted,
                hide_warnings: true,
                ..PullOptions::default()
            };
            with_name(&step.name, self.puller.pull_with(&step.to, &options).await)?;
            accepted.extend(is_accepted.then_some(step));
        }
        additions
            .iter()
            .zip(steps)
            .try_for_each(|(addition, step)| self.add_one(project, addition, step))?;
        for step in accepted {
            self.accept_step(project, step).await?;
        }
        Ok(())
    }

    /// Writes one connector into the manifest and the lockfile.
    ///
    /// The user does not have to accept a setup that they typed themselves. But if the entry
    /// already had a setup that they have not accepted, the combined setup still needs their
    /// consent.
    fn add_one(&self, project: &mut Project, addition: &Addition, step: &LockChange) -> Result<()> {
        let consent = |project: &Project| {
            let setup = &project.manifest.connectors.get(&step.name)?.setup;
            Consent::to_setup(&step.name, &step.to, setup)
        };
        let was_accepted = self.unaccepted(project, Vec::from_iter(consent(project)))?.is_empty();
        project.record(addition, step)?;
        project.save_lock(project.lock_after(std::slice::from_ref(step)))?;
        self.accept(project, &Vec::from_iter(consent(project).filter(|_| was_accepted)))
    }
}

pub(super) fn refuse_secrets(setup: &Setup, connector: &Connector) -> Result<(), ProjectError> {
    let secret = setup
        .env
        .keys()
        .find(|name| connector.env.get(*name).is_some_and(|variable| variable.secret));
    secret.map_or(Ok(()), |name| Err(ProjectError::Secret(name.clone())))
}
