//! A server in a host's settings, and telling ours from the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use mcpdepot_manifests::Reference;
use serde::Deserialize;

/// The parts of an entry that we write. Whatever else a user adds to it stays.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub command: String,
    pub args: Vec<String>,
    /// Only ever added to.
    #[serde(skip)]
    pub env: BTreeMap<String, String>,
}

impl Entry {
    /// What it runs, if it has our shape: `mcpdepot run`, and a reference with its host and digest.
    pub(super) fn reference(&self) -> Option<Reference> {
        let program = Path::new(&self.command).file_name()?.to_str()?;
        let [verb, reference, ..] = &self.args[..] else { return None };
        let reference = reference
            .parse::<Reference>()
            .ok()
            .filter(|_| program.starts_with("mcpdepot") && verb == "run")?;
        (reference.registry.is_some() && reference.digest.is_some()).then_some(reference)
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
    pub(crate) fn line(&self) -> String {
        let words = std::iter::once(&self.command)
            .chain(&self.args)
            .map(|word| crate::identity::word(word));
        words.collect::<Vec<_>>().join(" ")
    }
}
