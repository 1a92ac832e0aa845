//! Editing `mcpdepot.toml` while preserving its comments, order and formatting.

use mcpdepot_manifests::connector::WrittenNetwork;
use mcpdepot_manifests::text::closest;
use mcpdepot_manifests::version::Requirement;
use mcpdepot_manifests::{Reference, Tag};
use toml_edit::{Array, DocumentMut, InlineTable, Item};

use super::error::{ProjectError, Result};
use super::manifest::{FORMAT, Manifest};
use super::{Dialog, LockChange, Project, Projects, Setup};
use crate::config::{EditableFile, remove_table, set_value, table_in};
use crate::runtime::RuntimeSpec;
use crate::sys::Readers;

const CONNECTORS: &str = "connectors";

/// What `drop`, `enable` and `disable` do to an entry.
#[derive(Clone, Copy)]
pub(crate) enum EntryAction {
    Drop,
    Enable,
    Disable,
}

/// One connector to add, as the user specified it to `add`.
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
        written.replace(&document.to_string(), Readers::Default)?;
        self.manifest = Manifest::read(&self.folder)?;
        Ok(())
    }

    /// Returns the manifest's name for each connector in `typed`.
    pub(super) fn find_names(&self, typed: &[String]) -> Result<Vec<String>> {
        typed.iter().map(|typed| self.find_name(typed)).collect()
    }

    /// Returns the manifest's name for `typed`, which is either that name or a reference whose
    /// repository matches exactly one entry.
    fn find_name(&self, typed: &str) -> Result<String> {
        let (all, reference) = (&self.manifest.connectors, typed.parse::<Reference>().ok());
        let by_reference = || {
            let mut matching = all.iter().filter(|(_, spec)| {
                reference
                    .as_ref()
                    .is_some_and(|typed| typed.repository == spec.reference.repository)
            });
            matching.next().filter(|_| matching.next().is_none())
        };
        let suggestion = || closest(typed, all.keys().map(String::as_str)).map(str::to_owned);
        let found = all.get_key_value(typed).or_else(by_reference).map(|(name, _)| name.clone());
        found.ok_or_else(|| ProjectError::Unknown {
            name: typed.to_owned(),
            suggestion: suggestion(),
        })
    }

    fn remove(&mut self, names: &[String]) -> Result<()> {
        self.edit(|document| {
            names.iter().for_each(|name| remove_table(document, CONNECTORS, name))
        })?;
        self.save_lock(self.lock_after(&[]))
    }

    fn set_enabled(&mut self, names: &[String], enabled: bool) -> Result<()> {
        self.edit(|document| {
            for name in names {
                let entry = table_in(document, CONNECTORS, name);
                set_enabled(entry, enabled);
            }
        })
    }

    pub(super) fn record_runtime(
        &mut self,
        RuntimeSpec { language, version }: &RuntimeSpec,
    ) -> Result<()> {
        self.edit(|document| {
            let runtimes = document["runtimes"].or_insert(toml_edit::table());
            set_value(&mut runtimes[language.name()], version);
        })
    }

    /// Writes a connector that `add` has resolved into the manifest.
    pub(super) fn record(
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
        // The registry can be left out only if the rest parses back to the same repository.
        let is_unambiguous = to
            .repository
            .as_str()
            .parse()
            .is_ok_and(|short: Reference| short.repository == to.repository);
        written.registry.take_if(|own| is_unambiguous && Some(&*own) == registry.as_ref());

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

/// Sets the entry's `enabled` key. Entries are enabled by default, so enabling one removes the key,
/// unless that would also remove a comment.
fn set_enabled(entry: &mut Item, enabled: bool) {
    let mut without_key = entry.clone();
    unset(&mut without_key, "enabled");
    let comments = |entry: &Item| entry.to_string().matches('#').count();
    if enabled && comments(&without_key) == comments(entry) {
        *entry = without_key;
    } else {
        set_value(&mut entry["enabled"], enabled);
    }
}

fn unset(entry: &mut Item, key: &str) {
    entry.as_table_like_mut().and_then(|entry| entry.remove(key));
}

/// Writes a setup into `entry`. Its arguments, if it has any, replace the existing ones. Its
/// variables and grants are added to the existing ones, except that hosts replace `network = true`.
fn write_setup(entry: &mut Item, Setup { args, env, permissions, require_sandbox }: &Setup) {
    if !args.is_empty() {
        set_value(&mut entry["args"], Array::from_iter(args));
    }
    env.iter().for_each(|(name, value)| set_value(&mut entry["env"][name], value));
    if *require_sandbox {
        set_value(&mut entry["require_sandbox"], true);
    }
    if let Some(grants) = permissions {
        let granted = entry["permissions"].or_insert(InlineTable::new().into());
        if grants.network == WrittenNetwork::Any(true) {
            set_value(&mut granted["network"], true);
        }
        let paths = grants.lists().map(|(key, _, paths)| (key, paths));
        let lists = [("network", grants.network.hosts())].into_iter().chain(paths);
        for (key, list) in lists.filter(|(_, list)| !list.is_empty()) {
            let mut all = granted.get(key).and_then(Item::as_array).cloned().unwrap_or_default();
            let is_new = |text: &&String| all.iter().all(|old| old.as_str() != Some(text));
            let new: Vec<_> = list.iter().filter(is_new).collect();
            all.extend(new);
            set_value(&mut granted[key], all);
        }
    }
}

impl Projects {
    /// Applies `action` to the connectors that `typed` names, and returns their names.
    pub(crate) fn change_entries(
        &self,
        project: &mut Project,
        typed: &[String],
        action: EntryAction,
        dialog: &Dialog<'_>,
    ) -> Result<Vec<String>> {
        self.require_writable(project, dialog)?;
        let names = project.find_names(typed)?;
        match action {
            EntryAction::Drop => project.remove(&names)?,
            EntryAction::Enable => project.set_enabled(&names, true)?,
            EntryAction::Disable => project.set_enabled(&names, false)?,
        }
        Ok(names)
    }
}
