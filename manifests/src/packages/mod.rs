//! The npm and PyPI packages that a connector contains.

mod inventory;
mod scan;

use std::cmp::Ordering;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::inventory::{PackageInventory, without_advisories};
pub use self::scan::{Installed, Scan, scan};

/// The characters that a package URL escapes within a name or a version.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// Where a package is published. The serialized names are OSV's.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[allow(missing_docs)]
pub enum Ecosystem {
    #[serde(rename = "npm")]
    Npm,
    PyPI,
}

impl Ecosystem {
    /// Every ecosystem.
    pub const ALL: [Self; 2] = [Self::Npm, Self::PyPI];

    /// The ecosystem's type in a package URL.
    pub fn purl_type(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::PyPI => "pypi",
        }
    }

    /// Returns text that is equal for all spellings of one package's name, such as
    /// `pypi/ruamel-yaml` for `Ruamel.YAML`. The server stores it, so its format must not change.
    pub fn key(self, name: &str) -> String {
        match self {
            Self::Npm => format!("npm/{name}"),
            Self::PyPI => format!("pypi/{}", normalize_python_name(name)),
        }
    }

    /// Orders two versions by this ecosystem's rules. Returns `None` if either is not valid.
    pub fn compare(self, one: &str, other: &str) -> Option<Ordering> {
        match self {
            Self::Npm => Some(npm_version(one)?.cmp_precedence(&npm_version(other)?)),
            Self::PyPI => Some(one.parse::<pep440_rs::Version>().ok()?.cmp(&other.parse().ok()?)),
        }
    }

    /// Whether two texts name the same version, as `1.0` and `1.0.0` do.
    pub fn is_same_version(self, one: &str, other: &str) -> bool {
        one == other || self.compare(one, other) == Some(Ordering::Equal)
    }
}

impl fmt::Display for Ecosystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whether `text` is short and plain enough to be a name, a version or a licence. Some packages put
/// their licence's whole text where its name belongs.
pub(crate) fn is_field(text: &str) -> bool {
    (1..=256).contains(&text.len()) && !text.contains(char::is_control)
}

/// Normalizes the name of a Python package as PEP 503 does.
pub fn normalize_python_name(name: &str) -> String {
    let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_lowercase()
}

/// Parses a version as leniently as advisories write them, as in `v1.2`.
fn npm_version(text: &str) -> Option<semver::Version> {
    let text = text.trim().trim_start_matches(['=', 'v']);
    let (numbers, rest) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let padding = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
    format!("{numbers}{padding}{rest}").parse().ok()
}

/// One version of a package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Package {
    pub ecosystem: Ecosystem,
    pub name: String,
    pub version: String,
}

impl Package {
    /// The inverse of [`Self::key`]. The name that it gives is normalized.
    pub fn from_key(key: &str, version: &str) -> Option<Self> {
        let (kind, name) = key.split_once('/')?;
        let ecosystem = Ecosystem::ALL.into_iter().find(|known| known.purl_type() == kind)?;
        Some(Self { ecosystem, name: name.to_owned(), version: version.to_owned() })
    }

    /// The [key](Ecosystem::key) of the package's name.
    pub fn key(&self) -> String {
        self.ecosystem.key(&self.name)
    }

    /// The package URL, such as `pkg:npm/%40scope/name@1.0.0`.
    pub fn purl(&self) -> String {
        let name = match self.ecosystem {
            Ecosystem::Npm => self.name.clone(),
            Ecosystem::PyPI => self.name.to_lowercase().replace('_', "-"),
        };
        let escape = |text| utf8_percent_encode(text, ESCAPED).to_string();
        let path = name.split('/').map(escape).collect::<Vec<_>>().join("/");
        format!("pkg:{}/{path}@{}", self.ecosystem.purl_type(), escape(&self.version))
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// A package that a user asks about, written as `zod`, `@scope/name@1.0.0`, `requests==2.32.0` or a
/// package URL.
#[derive(Clone, Debug, PartialEq)]
pub struct PackageQuery {
    /// The ecosystems to look in.
    pub ecosystems: Vec<Ecosystem>,
    /// The package's name.
    pub name: String,
    /// The exact version, or `None` for any.
    pub version: Option<String>,
}

impl std::str::FromStr for PackageQuery {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy();
        let named = Ecosystem::ALL.into_iter().find_map(|ecosystem| {
            let rest = text.trim_start_matches("pkg:").strip_prefix(ecosystem.purl_type())?;
            let separator = if text.starts_with("pkg:") { '/' } else { ':' };
            Some((vec![ecosystem], rest.strip_prefix(separator)?))
        });
        let (ecosystems, rest) = named.unwrap_or((Ecosystem::ALL.into(), &text));
        let split = rest.split_once("==").or(rest.rsplit_once('@'));
        let (name, version) = match split.filter(|(name, _)| !name.is_empty()) {
            Some((name, version)) => (name, Some(version)),
            None => (rest, None),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "@/._-".contains(c);
        let is_exact = |version| ecosystems.iter().any(|e| e.compare(version, version).is_some());
        if name.is_empty() || !name.chars().all(is_name) || !version.is_none_or(is_exact) {
            return Err("write a package's name with an optional exact version, as in zod@4.1.12");
        }
        Ok(Self { ecosystems, name: name.to_owned(), version: version.map(str::to_owned) })
    }
}
