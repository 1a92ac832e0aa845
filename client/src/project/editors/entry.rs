//! A server in a host's settings, and telling ours from the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Reference;
use serde::Deserialize;
use serde_json::Value;

use crate::sys::shell_word;

/// The parts of an entry that we write. Whatever else a user adds to it stays.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ServerEntry {
    pub command: String,
    pub args: Vec<String>,
    /// Only ever added to.
    pub env: BTreeMap<String, Value>,
}

impl ServerEntry {
    /// What it runs, if it has our shape: `mcpdepot run`, and a reference with its host and digest.
    pub(super) fn reference(&self) -> Option<Reference> {
        let program = Path::new(&self.command).file_name()?.to_str()?;
        let is_mcpdepot = program.starts_with("mcpdepot")
            || std::env::current_exe().is_ok_and(|exe| exe.ends_with(program));
        let [verb, reference, ..] = &self.args[..] else { return None };
        let reference = reference.parse::<Reference>().ok().filter(|_| is_mcpdepot && verb == "run")?;
        (reference.registry.is_some() && reference.digest.is_some()).then_some(reference)
    }

    /// Whether it says all that `wanted` does.
    pub(super) fn satisfies(&self, wanted: &Self) -> bool {
        (&self.command, &self.args) == (&wanted.command, &wanted.args)
            && wanted.env.iter().all(|(name, value)| self.env.get(name) == Some(value))
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&String, &str)> {
        self.env.iter().filter_map(|(name, value)| Some((name, value.as_str()?)))
    }

    /// The project that it came from, which only an entry in the user's own file names.
    pub(super) fn project(&self) -> Option<&str> {
        self.args
            .get(2)
            .filter(|flag| *flag == "--project")
            .and(self.args.get(3))
            .map(String::as_str)
    }

    /// As one would type it.
    pub(crate) fn command_line(&self) -> String {
        let words = std::iter::once(&self.command).chain(&self.args).map(|text| shell_word(text));
        words.collect::<Vec<_>>().join(" ")
    }
}
