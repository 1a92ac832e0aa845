//! A server entry in an editor's settings, and how to tell mcpdepot's entries from the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Reference;
use serde::Deserialize;
use serde_json::Value;

use crate::sys::shell_word;

/// The fields of an entry that mcpdepot writes. Any other fields that the user adds are preserved.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ServerEntry {
    pub command: String,
    pub args: Vec<String>,
    /// `sync` sets variables here, but never removes any.
    pub env: BTreeMap<String, Value>,
}

impl ServerEntry {
    /// Returns the connector that the entry runs, if the entry has the form that `sync` writes:
    /// `mcpdepot run`, followed by a reference with a registry and a digest.
    pub(super) fn reference(&self) -> Option<Reference> {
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
