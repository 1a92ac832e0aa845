//! A server entry in an editor's settings, and how to tell mcpdepot's entries from the user's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Variable;
use serde::Deserialize;
use serde_json::Value;

use super::variables::is_for_mcpdepot;
use crate::sys::shell_word;

/// The fields of an entry that mcpdepot writes. Any other fields that the user adds are preserved.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ServerEntry {
    pub command: String,
    pub args: Vec<String>,
    /// `sync` sets variables here, but never removes any.
    pub env: BTreeMap<String, Value>,
    /// The variables that Codex is to pass on. `sync` adds names here, but never removes any.
    pub env_vars: Vec<Value>,
}

impl ServerEntry {
    /// Reads an entry. One that does not run a command comes out empty.
    pub(crate) fn of(fields: &Value) -> Self {
        Self::deserialize(fields).unwrap_or_default()
    }

    /// Returns the names of the variables that the user has added to this entry, and that
    /// `mcpdepot run` would not pass on to the connector.
    pub(crate) fn dropped_variables(&self, flags: &[String]) -> Vec<&str> {
        let forwarded =
            self.env_vars.iter().filter_map(|item| item.as_str().or(item["name"].as_str()));
        let flags = flags.iter().take_while(|flag| *flag != "--");
        let given = flags.clone().zip(flags.skip(1)).filter(|(flag, _)| *flag == "--env");
        let given: Vec<_> = given.filter_map(|(_, value)| value.split('=').next()).collect();
        let is_dropped = |name: &&str| {
            Variable::is_name(name) && !given.contains(name) && !is_for_mcpdepot(name)
        };
        let names: BTreeSet<_> = self.env.keys().map(String::as_str).chain(forwarded).collect();
        names.into_iter().filter(is_dropped).collect()
    }

    /// Returns this entry, with a flag for each variable that the user has added to `old`.
    pub(super) fn passing_on(&self, old: &Self) -> Self {
        let mut entry = self.clone();
        let at = self.args.iter().position(|word| word == "--").unwrap_or(self.args.len());
        let names = old.dropped_variables(&self.args);
        entry
            .args
            .splice(at..at, names.into_iter().flat_map(|name| ["--env", name]).map(String::from));
        entry
    }

    /// Returns the connector that the entry runs, if the entry has the form that `sync` writes:
    /// `mcpdepot run`, followed by a reference with a registry and a digest.
    pub(crate) fn reference(&self) -> Option<Reference> {
        let program = Path::new(&self.command).file_name()?.to_str()?;
        let is_mcpdepot = program.starts_with("mcpdepot")
            || std::env::current_exe().is_ok_and(|exe| exe.ends_with(program));
        let [verb, reference, ..] = &self.args[..] else { return None };
        let reference =
            reference.parse::<Reference>().ok().filter(|_| is_mcpdepot && verb == "run")?;
        (reference.registry.is_some() && reference.digest.is_some()).then_some(reference)
    }

    /// Whether this entry has the same command and arguments as `wanted`, and all its variables.
    pub(super) fn satisfies(&self, wanted: &Self) -> bool {
        (&self.command, &self.args) == (&wanted.command, &wanted.args)
            && wanted.env.iter().all(|(name, value)| self.env.get(name) == Some(value))
            && wanted.env_vars.iter().all(|name| self.env_vars.contains(name))
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &str)> {
        self.env.iter().filter_map(|(name, value)| Some((name, value.as_str()?)))
    }

    /// Returns the project that the entry came from. Only entries in the user's own settings file
    /// name their project.
    pub(super) fn project(&self) -> Option<&str> {
        self.args
            .get(2)
            .filter(|flag| *flag == "--project")
            .and(self.args.get(3))
            .map(String::as_str)
    }

    /// Returns the command and its arguments, quoted for a shell.
    pub(crate) fn command_line(&self) -> String {
        let words = std::iter::once(&self.command).chain(&self.args).map(|text| shell_word(text));
        words.collect::<Vec<_>>().join(" ")
    }
}
