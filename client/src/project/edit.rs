//! Changing `mcpdepot.toml`, and keeping the rest of it as its owners wrote it.

use std::path::Path;

use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::text::closest;
use mcpdepot_manifests::version::Requirement;
use mcpdepot_manifests::{Reference, Tag};
use toml_edit::{Array, DocumentMut, InlineTable, Item};

use super::error::{ProjectError, Result};
use super::manifest::{FORMAT, Manifest, is_name};
use super::resolve::named;
use super::{Consent, LockChange, Project, Projects, Setup};
use crate::config::{EditableFile, Identity, remove_table, set_value, table_in, user_home};
use crate::pull::PullOptions;

const CONNECTORS: &str = "connectors";

/// What `add` was told of one connector.
pub(crate) struct Addition {
    pub reference: Reference,
    pub requirement: Option<Requirement>,
    pub name: Option<String>,
    pub setup: Setup,
}

impl Project {
    fn edit(&mut self, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
        let written = EditableFile::read(&self.manifest_path())?;
        let mut document = written.toml()?;
        change(&mut document);
        written.replace(&document.to_string(), 0o666)?;
        self.manifest = Manifest::read(&self.folder)?;
        Ok(())
    }

    /// The name that `typed` is, or is the reference of.
    pub(crate) fn name(&self, typed: &str) -> Result<String> {
        let (all, reference) = (&self.manifest.connectors, typed.parse::<Reference>().ok());
        let by_reference = || {
            let mut named = all.iter().filter(|(_, wanted)| {
                reference
                    .as_ref()
                    .is_some_and(|typed| typed.repository == wanted.reference.repository)
            });
            named.next().filter(|_| named.next().is_none())
        };
        let meant = || closest(typed, all.keys().map(String::as_str)).map(str::to_owned);
        let found = all.get_key_value(typed).or_else(by_reference).map(|(name, _)| name.clone());
        found.ok_or_else(|| ProjectError::Unknown { name: typed.to_owned(), meant: meant() })
    }

    pub(crate) fn remove(&mut self, names: &[String]) -> Result<()> {
        self.edit(|document| {
            names.iter().for_each(|name| remove_table(document, CONNECTORS, name))
        })?;
        self.save_lock(self.lock_after(&[]))
    }

    pub(crate) fn set_enabled(&mut self, names: &[String], enabled: bool) -> Result<()> {
        self.edit(|document| {
            for name in names {
                let entry = table_in(document, CONNECTORS, name);
                set_enabled(entry, enabled);
            }
        })
    }

    /// Writes down a connector that [`Client::prepare`] has resolved.
    fn record(
        &mut self,
        addition: &Addition,
        LockChange { name, to, .. }: &LockChange,
    ) -> Result<()> {
        let is_new = !self.manifest_path().exists();
        let registry = if is_new { to.registry.clone() } else { self.manifest.registry.clone() };
        let version =
            to.tag.as_ref().and_then(Tag::version).filter(|_| addition.reference.digest.is_none());
        let requirement = match (&addition.requirement, version) {
            (Some(typed), _) => Some(typed.to_string()),
            (_, version) => {
                version.map(|version| Requirement::compatible_with(&version).to_string())
            }
        };
        let mut written = to.clone();
        written.digest.clone_from(&addition.reference.digest);
        written.tag.take_if(|_| requirement.is_some());
        // Only a name that reads back as itself can do without its host.
        let is_plain = to
            .repository
            .as_str()
            .parse()
            .is_ok_and(|short: Reference| short.repository == to.repository);
        written.registry.take_if(|own| is_plain && Some(&*own) == registry.as_ref());

        self.edit(|document| {
            if let Some(registry) = registry.filter(|_| is_new) {
                set_value(&mut document["format"], i64::from(FORMAT));
                set_value(&mut document["registry"], registry.to_string());
            }
            let entry = table_in(document, CONNECTORS, name);
            set_value(&mut entry["ref"], written.to_string());
            match requirement {
                Some(requirement) => set_value(&mut entry["version"], requirement),
                None => unset(entry, "version"),
            }
            set_enabled(entry, true);
            write_setup(entry, &addition.setup);
        })
    }
}

/// The key goes when it is not needed, unless a comment would go with it.
fn set_enabled(entry: &mut Item, enabled: bool) {
    let mut bare = entry.clone();
    unset(&mut bare, "enabled");
    let comments = |entry: &Item| entry.to_string().matches('#').count();
    if enabled && comments(&bare) == comments(entry) {
        *entry = bare;
    } else {
        set_value(&mut entry["enabled"], enabled);
    }
}

fn unset(entry: &mut Item, key: &str) {
    entry.as_table_like_mut().and_then(|entry| entry.remove(key));
}

/// Arguments are replaced, and variables and grants added to.
fn write_setup(entry: &mut Item, Setup { args, env, permissions }: &Setup) {
    if !args.is_empty() {
        set_value(&mut entry["args"], Array::from_iter(args));
    }
    env.iter().for_each(|(name, value)| set_value(&mut entry["env"][name], value));
    if let Some(grants) = permissions {
        let granted = entry["permissions"].or_insert(InlineTable::new().into());
        if grants.network {
            set_value(&mut granted["network"], true);
        }
        for (key, _, paths) in grants.lists().into_iter().filter(|(.., paths)| !paths.is_empty()) {
            let mut all = granted.get(key).and_then(Item::as_array).cloned().unwrap_or_default();
            let new: Vec<_> = paths
                .iter()
                .filter(|path| all.iter().all(|old| old.as_str() != Some(path)))
                .collect();
            all.extend(new);
            set_value(&mut granted[key], all);
        }
    }
}

impl Projects {
    /// Resolves what is to be added. Nothing is written yet.
    pub(crate) async fn prepare(
        &self,
        project: &Project,
        addition: &mut Addition,
    ) -> Result<LockChange> {
        let Addition { reference, requirement, name, setup } = addition;
        if reference.registry.is_none() && !self.config.is_registry_given {
            reference.registry.clone_from(&project.manifest.registry);
        }
        let own_name = || reference.repository.name().replace('.', "-");
        let name = name.clone().unwrap_or_else(own_name);
        if !is_name(&name) {
            return Err(ProjectError::Setup("a name is letters, digits, `-` and `_`".to_owned()));
        }
        let home = user_home()?;
        setup.make_portable(Some(Path::new(&project.folder)).filter(|_| !project.is_global), &home);
        *setup = setup.clone().checked().map_err(ProjectError::Setup)?;

        if project.is_global && setup.texts().any(|text| text.contains("${project}")) {
            return Err(ProjectError::Setup("your own list has no `${project}`".to_owned()));
        }
        let to = self.pin(reference, requirement.as_ref(), None).await?;
        let other = project.lock.0.get(&name).or(project
            .manifest
            .connectors
            .get(&name)
            .map(|wanted| &wanted.reference));
        if let Some(other) = other.filter(|other| {
            other.repository != to.repository && project.manifest.connectors.contains_key(&name)
        }) {
            return Err(ProjectError::NameTaken {
                name,
                other: Identity::of(&self.config.qualify(other)).to_string(),
            });
        }
        let step = self.step(&name, project.lock.0.get(&name), to).await?;
        refuse_secrets(setup, &step.connector)?;
        Ok(step)
    }

    /// Pulls the connectors that the user has accepted, and then writes them into the project.
    pub(crate) async fn add(
        &self,
        project: &mut Project,
        additions: &[Addition],
        steps: &[LockChange],
    ) -> Result<()> {
        let mut accepted = Vec::new();
        for step in steps {
            let is_accepted = self.starts_from_accepted(project, step)? != Some(false);
            let how = PullOptions {
                unlisted: !is_accepted,
                hide_warnings: true,
                ..PullOptions::default()
            };
            named(&step.name, self.puller.pull_with(&step.to, &how).await)?;
            accepted.extend(is_accepted.then_some(step));
        }
        additions
            .iter()
            .zip(steps)
            .try_for_each(|(addition, step)| self.add_one(project, addition, step))?;
        accepted.into_iter().try_for_each(|step| self.accept_step(project, step))
    }

    /// What the user typed needs no acceptance, but what a stranger wrote beside it still does.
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
