//! How a runtime is named in a registry, and in what people type.

use std::fmt;
use std::str::FromStr;

use mcpdepot_manifests::artifact::RUNTIMES;
use mcpdepot_manifests::{Reference, Registry, Repository};
use semver::Version;

use super::Language;

impl Language {
    /// Returns the reference, with no tag, of this runtime's repository in `registry`.
    pub(crate) fn repository(self, registry: &Registry) -> Reference {
        let name = format!("{registry}/{RUNTIMES}{}", self.name());
        name.parse().expect("a registry and a fixed path make a reference")
    }

    /// Returns the runtime that `repository` holds, if it holds one.
    pub(crate) fn in_repository(repository: &Repository) -> Option<Self> {
        Self::named(repository.as_str().strip_prefix(RUNTIMES)?)
    }

    /// Returns the part of `version` that decides the ABI: `24` for Node, and `3.12` for Python.
    pub(crate) fn release_line(self, version: &Version) -> String {
        match self {
            Self::Node => version.major.to_string(),
            Self::Python => format!("{}.{}", version.major, version.minor),
        }
    }
}

/// A runtime with the start of a version, such as `node@24` or `python@3.12`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RuntimeSpec {
    pub language: Language,
    pub version: String,
}

impl RuntimeSpec {
    /// Whether `version` starts with the numbers in this spec.
    pub(crate) fn matches(&self, version: &Version) -> bool {
        let rest = version.to_string().strip_prefix(&self.version).map(str::to_owned);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '+']))
            && version.pre.is_empty()
    }
}

impl FromStr for RuntimeSpec {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = text.split_once('@').unwrap_or_default();
        let version = version.trim().trim_start_matches('v');
        let is_numbers = version.split(['.', '+']).all(|part| part.parse::<u64>().is_ok());
        let language = Language::named(name.trim()).filter(|_| is_numbers);
        let language =
            language.ok_or("write the runtime with a version, as in node@24 or python@3.12")?;
        Ok(Self { language, version: version.to_owned() })
    }
}

impl fmt::Display for RuntimeSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.language.name(), self.version)
    }
}
