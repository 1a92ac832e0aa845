//! Chooses what `audit` checks, and which findings the project has accepted.

use mcpdepot_manifests::Reference;

use super::error::Result;
use super::lookup::Locked;
use super::{Project, Projects};
use crate::audit::Auditor;

/// The connectors to audit, each with its name, and the auditor to do it with.
type Plan = (Auditor, Vec<(String, Reference)>);

impl Projects {
    /// Plans the audit of everything that a project locks.
    pub(crate) fn audit_lock(&self, project: &Project) -> Result<Plan> {
        project.require_fresh()?;
        let runtimes = project
            .lock
            .runtimes
            .iter()
            .map(|(language, pin)| (language.name().to_owned(), pin.clone()));
        Ok((
            self.auditor(project)?,
            project.lock.connectors.clone().into_iter().chain(runtimes).collect(),
        ))
    }

    /// Plans the audit of one connector. In a project, a name with no tag means the locked version.
    pub(crate) fn audit_one(&self, typed: &Reference) -> Result<Plan> {
        Ok(match self.locked(typed)? {
            Some(Locked { project, name, reference }) => {
                (self.auditor(&project)?, vec![(name, reference)])
            }
            None => {
                let name = typed.repository.name().to_owned();
                (Auditor::new(&self.config, &self.puller), vec![(name, self.config.qualify(typed))])
            }
        })
    }

    fn auditor(&self, project: &Project) -> Result<Auditor> {
        let auditor = Auditor::new(&self.config, &self.for_project(project)?.puller);
        Ok(auditor.accepting(project.manifest.accepted_findings.clone()))
    }
}
