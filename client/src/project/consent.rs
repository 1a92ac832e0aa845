//! Records what the user has accepted for each project. The records also serve as the list of
//! projects on this machine, which is how their lockfiles are found.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use mcpdepot_manifests::{Digest, Reference};
use serde::{Deserialize, Serialize};

use super::access::AcceptedAccess;
use super::editors::variables;
use super::error::Result;
use super::{LOCK, Lock, MANIFEST, Project, Projects, Setup, projects_above};
use crate::config::{Identity, followed, state_file};
use crate::sys::{canonicalize, shell_word, variable};

/// Something that a project's files ask for, in the exact words that the user is shown. The hash of
/// this text is stored, so changing the wording makes every user accept it again.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Consent(pub String);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ProjectRecords {
    /// The hashes of the accepted consents, keyed by project folder.
    projects: BTreeMap<PathBuf, BTreeSet<Digest>>,
    /// The access that was accepted last, keyed by project folder and then by connector name.
    #[serde(default)]
    pub access: BTreeMap<PathBuf, BTreeMap<String, AcceptedAccess>>,
    /// The projects' folders, with the one that was synced last at the end.
    #[serde(default)]
    sync_order: Vec<PathBuf>,
}

impl Consent {
    pub(super) fn to_setup(name: &str, reference: &Reference, setup: &Setup) -> Option<Self> {
        let words: Vec<String> = setup.flags().iter().map(|flag| shell_word(flag)).collect();
        let identity = Identity::of(reference);
        (!words.is_empty())
            .then(|| Self(format!("start {name} ({identity}) with {}", words.join(" "))))
    }

    fn hash(&self) -> Digest {
        Digest::of(self.0.as_bytes())
    }
}

impl Project {
    /// Returns a consent for each mirror, and for each registry that is reached over plain HTTP and
    /// is not on loopback.
    ///
    /// Secrets are stored under a connector's name, and a mirror can serve any code under the names
    /// of the registry that it mirrors. So can anyone on the network path to a plain HTTP registry.
    pub(super) fn transport_consents(&self) -> Vec<Consent> {
        let mirrors = self.manifest.mirrors.iter().flat_map(|(registry, mirrors)| {
            mirrors.iter().map(move |mirror| {
                format!(
                    "take what {mirror} serves for the connectors of {registry}, which get your \
                     secrets"
                )
            })
        });
        let references = self
            .manifest
            .connectors
            .values()
            .map(|spec| &spec.reference)
            .chain(self.lock.connectors.values());
        let unencrypted = references
            .filter_map(|reference| reference.registry.as_ref())
            .filter(|registry| registry.scheme() == "http" && !registry.is_loopback());
        let all: BTreeSet<String> = mirrors
            .chain(unencrypted.map(|registry| format!("pull from {registry} with no encryption")))
            .collect();
        all.into_iter().map(Consent).collect()
    }

    /// Returns a consent for each file that a symbolic link redirects to outside the project. This
    /// checks `files`, the manifest and the lockfile.
    pub(super) fn link_consents(&self, files: impl IntoIterator<Item = PathBuf>) -> Vec<Consent> {
        let consent_if_outside = |file: PathBuf| {
            let target =
                Some(followed(&file)).filter(|target| !target.starts_with(&self.folder))?;
            Some(Consent(format!("write {}, where {} leads", target.display(), file.display())))
        };
        files
            .into_iter()
            .chain([MANIFEST, LOCK].map(|name| self.folder.join(name)))
            .filter_map(consent_if_outside)
            .collect()
    }
}

impl Projects {
    pub(super) fn records(&self) -> Result<ProjectRecords> {
        Ok(state_file::read(&self.config.home.projects())?.unwrap_or_default())
    }

    /// Returns the consents in `requested` that the user has not accepted for this project. The
    /// user's personal project needs none.
    pub(super) fn unaccepted(
        &self,
        project: &Project,
        mut requested: Vec<Consent>,
    ) -> Result<Vec<Consent>> {
        let accepted = self.records()?.projects.remove(&project.folder).unwrap_or_default();
        requested.retain(|consent| !project.is_global && !accepted.contains(&consent.hash()));
        Ok(requested)
    }

    /// Records `consents` as accepted. This also adds the project to the known projects, and
    /// forgets those whose folders have been deleted.
    pub(super) fn accept(&self, project: &Project, consents: &[Consent]) -> Result<()> {
        Ok(state_file::update(&self.config.home.projects(), |records: &mut ProjectRecords| {
            // If the parent folder is missing too, the project may be on a disk that is not
            // mounted, so keep its record.
            records.projects.retain(|folder, _| {
                folder.exists() || folder.parent().is_none_or(|above| !above.exists())
            });
            records
                .projects
                .entry(project.folder.clone())
                .or_default()
                .extend(consents.iter().map(Consent::hash));
            records.access.retain(|folder, _| records.projects.contains_key(folder));
        })?)
    }

    pub(super) fn mark_synced(&self, project: &Project) -> Result<()> {
        Ok(state_file::update(&self.config.home.projects(), |records: &mut ProjectRecords| {
            let ProjectRecords { projects, sync_order, .. } = records;
            sync_order.retain(|folder| *folder != project.folder && projects.contains_key(folder));
            sync_order.push(project.folder.clone());
        })?)
    }

    /// Returns the digests in the lockfiles of all known projects.
    pub(crate) fn locked_digests(&self) -> Result<BTreeSet<Digest>> {
        let mut all = BTreeSet::new();
        for folder in self.records()?.projects.keys() {
            let Lock { connectors, runtimes } = Lock::read(folder)?;
            all.extend(
                connectors
                    .into_values()
                    .chain(runtimes.into_values())
                    .filter_map(|locked| locked.digest),
            );
        }
        Ok(all)
    }

    /// Returns the folders of the known projects whose lockfile has `digest`, starting with the one
    /// that was synced last.
    pub(super) fn known_projects_locking(&self, digest: &Digest) -> Result<Vec<PathBuf>> {
        let ProjectRecords { projects, sync_order, .. } = self.records()?;
        let mut found: Vec<_> =
            projects.into_keys().filter(|folder| locks(folder, digest)).collect();
        found.sort_by_key(|folder| Reverse(sync_order.iter().position(|synced| synced == folder)));
        Ok(found)
    }

    /// Finds the projects that a committed editor entry for `digest` may belong to.
    ///
    /// This is the nearest project that locks the digest, in or above the folder that the editor
    /// names or else the current one. Some editors start their servers elsewhere and name none, so
    /// the fallback is every known project that locks it.
    pub(super) fn projects_locking(&self, digest: &Digest) -> Result<Vec<PathBuf>> {
        let named = variable(variables::PROJECT).and_then(|folder| canonicalize(folder).ok());
        let here = std::env::current_dir()?;
        let mut nearby = named.iter().chain([&here]).flat_map(|folder| projects_above(folder));
        match nearby.find(|folder| locks(folder, digest)) {
            Some(enclosing) => Ok(vec![enclosing.to_owned()]),
            None => self.known_projects_locking(digest),
        }
    }

    /// Returns the project that an entry for `digest` belongs to. If that is in doubt, this warns,
    /// and takes the one that was synced last.
    pub(crate) fn project_locking(&self, digest: &Digest) -> Result<Option<PathBuf>> {
        let candidates = self.projects_locking(digest)?;
        if let [chosen, _, ..] = &candidates[..] {
            self.config.reporter.warn(&format!(
                "several projects lock this version, so using {}, which was synced last; to use \
                 another, run `mcpdepot sync` there, or set {} to its folder",
                chosen.display(),
                variables::PROJECT
            ));
        }
        Ok(candidates.into_iter().next())
    }
}

fn locks(folder: &Path, digest: &Digest) -> bool {
    Lock::read(folder).is_ok_and(|lock| {
        lock.connectors.values().any(|locked| locked.digest.as_ref() == Some(digest))
    })
}
