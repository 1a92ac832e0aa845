//! What the project commands show to the user and ask about. The caller decides how to do both.

use std::io;

use super::error::{ProjectError, Result};
use super::{Consent, LockChange, Project, Projects, Review};

/// Something that the user sees before it takes effect.
#[derive(Clone, Copy)]
pub(crate) enum Proposal<'a> {
    /// What the project's files ask for that the user has not accepted yet.
    Consents { project: &'a Project, consents: &'a [Consent] },
    /// How the lockfile would change, and which connectors would get more access.
    Changes { steps: &'a [LockChange], reviews: &'a [Review] },
}

pub(crate) struct Dialog<'a> {
    pub show: Box<dyn Fn(Proposal<'_>) + 'a>,
    /// Asks whether the user accepts what was just shown.
    pub confirm: Box<dyn Fn(Proposal<'_>) -> io::Result<bool> + 'a>,
}

impl Dialog<'_> {
    /// Shows the changes. If any of them needs the user's agreement, asks for it.
    pub(super) fn require_changes_accepted(
        &self,
        steps: &[LockChange],
        reviews: &[Review],
    ) -> Result<()> {
        let proposal = Proposal::Changes { steps, reviews };
        (self.show)(proposal);

        let changed = steps.iter().filter(|step| !step.concerns.is_empty());
        let changed = changed.map(|step| format!("{}: {}", step.name, step.concerns.join(", ")));
        let widened = reviews.iter().filter(|review| !review.widenings.is_empty());
        let widened =
            widened.map(|review| format!("{} has more access than you accepted", review.name));
        let concerns: Vec<String> = changed.chain(widened).collect();
        match concerns.is_empty() || (self.confirm)(proposal)? {
            true => Ok(()),
            false => Err(ProjectError::ChangesNotAccepted(concerns)),
        }
    }
}

impl Projects {
    /// Asks for those of `consents` that the user has not given before, and records the answer.
    pub(super) fn require_consents(
        &self,
        project: &Project,
        consents: Vec<Consent>,
        dialog: &Dialog<'_>,
    ) -> Result<()> {
        let new = self.unaccepted(project, consents)?;
        if !new.is_empty() {
            let proposal = Proposal::Consents { project, consents: &new };
            (dialog.show)(proposal);
            if !(dialog.confirm)(proposal)? {
                return Err(ProjectError::ConsentNotGiven);
            }
        }
        self.accept(project, &new)
    }

    /// Asks for consent if writing the manifest or the lockfile would follow a symbolic link to
    /// outside the project.
    pub(super) fn require_writable(&self, project: &Project, dialog: &Dialog<'_>) -> Result<()> {
        self.require_consents(project, project.link_consents([]), dialog)
    }
}
