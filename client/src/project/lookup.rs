//! Resolving a connector's name inside a project, where it means the version that the project
//! locks.

use mcpdepot_manifests::{Reference, artifact};

use super::error::Result;
use super::{MANIFEST, Project, Projects, projects_above};
use crate::cache::{Cache, NameRecord};
use crate::config::Identity;
use crate::pull::Puller;
use crate::sys::tree;

/// One entry of a lockfile, with its project.
pub(super) struct Locked {
    pub project: Project,
    pub name: String,
    pub reference: Reference,
}

impl Projects {
    /// Returns the nearest project and then the user's personal project, if they exist.
    fn projects_here(&self) -> Result<Vec<Project>> {
        let (global_folder, here) =
            (tree::real(self.config.home.config()), std::env::current_dir()?);
        let nearest = projects_above(&here).next().filter(|folder| *folder != global_folder);
        let folders = nearest
            .into_iter()
            .chain(global_folder.join(MANIFEST).exists().then_some(&*global_folder));
        folders
            .map(|folder| Project::read(folder.to_owned(), *folder == global_folder, None))
            .collect()
    }

    /// Finds the lockfile entry that `typed` refers to. If `typed` has a digest, the entry must
    /// have the same one. A reference with a tag and no digest never refers to an entry.
    ///
    /// A project that the user has never synced or added to is not trusted. It can choose the
    /// version, but it cannot redirect a name to another registry or repository.
    pub(super) fn locked(&self, typed: &Reference) -> Result<Option<Locked>> {
        if typed.tag.is_some() && typed.digest.is_none() {
            return Ok(None);
        }
        let full = self.config.qualify(typed);
        let names_registry = typed.registry.is_some() || self.config.has_registry_flag;
        for project in self.projects_here()? {
            let accepted = self.accepted_access(&project)?;
            let find = |(name, locked): (&String, &Reference)| {
                let is_accepted = accepted
                    .get(name)
                    .is_some_and(|known| known.connector == Identity::of(locked).to_string());
                let is_short_name = typed.repository == locked.repository
                    || name
                        .parse()
                        .is_ok_and(|name: Reference| name.repository == typed.repository);
                let is_match = Identity::of(locked) == Identity::of(&full)
                    || (is_accepted && is_short_name && !names_registry);
                let mut reference = locked.clone();
                if !is_accepted {
                    reference.registry.clone_from(&full.registry);
                }
                (is_match && (typed.digest.is_none() || typed.digest == locked.digest))
                    .then(|| (name.clone(), reference))
            };
            if let Some((name, reference)) = project.lock.connectors.iter().find_map(find) {
                if let Some(tag) = reference.tag.as_ref().filter(|_| typed.digest.is_none()) {
                    self.config.reporter.note(&format!(
                        "Using {name} {tag}, which {} locks.",
                        project.folder.join(super::LOCK).display()
                    ));
                }
                return Ok(Some(Locked { project, name, reference }));
            }
        }
        Ok(None)
    }

    /// Finds the entry for `typed`'s digest in any project that the user has synced. If several
    /// projects have one, an entry that confines the connector is preferred.
    pub(super) fn locked_elsewhere(&self, typed: &Reference) -> Result<Option<Locked>> {
        let Some(digest) = &typed.digest else { return Ok(None) };
        let (identity, global_folder) =
            (Identity::of(&self.config.qualify(typed)), tree::real(self.config.home.config()));
        let mut found = Vec::new();
        for folder in self.known_projects_locking(digest)? {
            let project = Project::read(folder.clone(), folder == global_folder, None)?;
            let is_match = |(_, locked): &(&String, &Reference)| {
                locked.digest == typed.digest && Identity::of(locked) == identity
            };
            if let Some((name, reference)) = project.lock.connectors.iter().find(is_match) {
                found.push(Locked { name: name.clone(), reference: reference.clone(), project });
            }
        }
        Ok(found
            .into_iter()
            .max_by_key(|locked| locked.project.setup(&locked.name).grants().is_some()))
    }

    /// Resolves `typed` for a command that only configures or checks a connector. Returns the
    /// puller to fetch it with, and the locked reference, or `typed` itself if no project locks it.
    pub(crate) fn in_project(&self, typed: &Reference) -> Result<(Puller, Reference)> {
        match self.locked(typed)? {
            Some(Locked { project, reference, .. }) => {
                Ok((self.for_project(&project)?.puller, reference))
            }
            None => Ok((self.puller.clone(), typed.clone())),
        }
    }

    /// Returns the connectors that `doctor` checks when it is run without a name. These are all the
    /// cached ones, except for other versions of a connector that is locked here.
    pub(crate) async fn cached_to_check(&self) -> Result<Vec<Reference>> {
        let (projects, mut references) = (self.projects_here()?, Vec::new());
        for NameRecord { mut reference, digest, .. } in
            Cache::open(&self.config).await?.records()?
        {
            if artifact::is_runtime(&reference.repository) {
                continue;
            }
            let identity = Identity::of(&reference);
            let locked = projects.iter().flat_map(|project| project.lock.connectors.values());
            let locked: Vec<_> = locked.filter(|locked| Identity::of(locked) == identity).collect();
            if locked.iter().any(|locked| locked.digest.as_ref() == Some(&digest)) {
                (reference.tag, reference.digest) = (None, Some(digest));
            } else if !locked.is_empty() {
                self.config.reporter.note(&format!(
                    "Skipping {reference}, because the project locks another version."
                ));
                continue;
            }
            references.extend((!references.contains(&reference)).then_some(reference));
        }
        Ok(references)
    }
}
