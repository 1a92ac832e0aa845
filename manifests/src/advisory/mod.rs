//! Security advisories, and finding the ones that apply to a package. The client and the server use
//! the same code, so they report the same findings.

mod files;
mod osv;

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::files::{ReadReport, read_all, read_in_batches};
use crate::packages::{Ecosystem, Package};
use crate::time::Time;

/// The parts of an OSV record that mcpdepot uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Advisory {
    /// Such as `GHSA-2jv5-9r88-3w3p`.
    pub id: String,
    /// When the record was last changed.
    pub modified: Time,
    /// The ids of the same problem in other databases.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub aliases: BTreeSet<String>,
    /// One line that describes the problem.
    #[serde(default)]
    pub summary: String,
    /// This is `None` if the record does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
    /// Whether the package is malicious, and not merely vulnerable.
    #[serde(default)]
    pub malware: bool,
    /// The affected npm and PyPI packages. This is empty for a withdrawn record.
    pub affected: Vec<Affected>,
}

/// The affected versions of one package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Affected {
    pub ecosystem: Ecosystem,
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<String>,
    /// Each range is a list of events, in any order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<Vec<Event>>,
}

/// A version at which a range begins or ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first affected version. `0` comes before every version.
    Introduced(String),
    /// The first version that is no longer affected.
    Fixed(String),
    /// The last affected version.
    LastAffected(String),
}

/// How serious a vulnerability is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl FromStr for Severity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "low" => Ok(Self::Low),
            "medium" | "moderate" => Ok(Self::Medium),
            "high" => Ok(Self::High),
            "critical" => Ok(Self::Critical),
            _ => Err("write low, medium, high or critical"),
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One problem in one package. Advisories that are aliases of each other make one finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Finding {
    pub id: String,
    pub aliases: BTreeSet<String>,
    pub package: Package,
    pub summary: String,
    pub severity: Option<Severity>,
    pub malware: bool,
    /// The lowest later version that has a fix.
    pub fixed: Option<String>,
}

impl Finding {
    /// The finding's id and its aliases.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.id).chain(&self.aliases)
    }

    /// Whether both are the same advisory about the same package, in whatever versions.
    pub fn is_same_problem(&self, other: &Self) -> bool {
        self.id == other.id && self.package.name == other.package.name
    }

    /// `malware`, the severity, or `unrated`.
    pub fn rating(&self) -> String {
        match self.severity {
            _ if self.malware => "malware".to_owned(),
            Some(severity) => severity.to_string(),
            None => "unrated".to_owned(),
        }
    }

    /// Joins two findings for the same problem. The result has the worse rating.
    fn join(self, other: Self) -> Self {
        let is_first = (!self.malware, &self.id) <= (!other.malware, &other.id);
        let (mut first, second) = if is_first { (self, other) } else { (other, self) };
        first.aliases.extend(second.ids().cloned());
        first.aliases.remove(&first.id);
        first.severity = first.severity.max(second.severity);
        first.fixed = first.fixed.or(second.fixed);
        first
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) in {}", self.id, self.rating(), self.package)
    }
}

/// Returns what `advisories` say about `packages`, in the order of the packages and then of the
/// ids.
pub fn findings<'a>(
    packages: impl IntoIterator<Item = &'a Package>,
    advisories: &[Advisory],
) -> Vec<Finding> {
    let mut by_package: HashMap<String, Vec<&Advisory>> = HashMap::new();
    for advisory in advisories {
        advisory
            .keys()
            .into_iter()
            .for_each(|key| by_package.entry(key).or_default().push(advisory));
    }
    let found = |package: &Package| Some(findings_in(package, by_package.get(&package.key())?));
    packages.into_iter().filter_map(found).flatten().collect()
}

fn findings_in(package: &Package, advisories: &[&Advisory]) -> Vec<Finding> {
    let mut all: Vec<Finding> = Vec::new();
    for found in advisories.iter().filter_map(|advisory| advisory.finding_in(package)) {
        let ids: BTreeSet<String> = found.ids().cloned().collect();
        let same = all.extract_if(.., |other| other.ids().any(|id| ids.contains(id)));
        let joined = same.fold(found, Finding::join);
        all.push(joined);
    }
    all.sort_by(|one, other| one.id.cmp(&other.id));
    all
}

impl Advisory {
    /// The [keys](Ecosystem::key) of the affected packages.
    pub fn keys(&self) -> BTreeSet<String> {
        self.affected.iter().map(|affected| affected.ecosystem.key(&affected.name)).collect()
    }

    fn finding_in(&self, package: &Package) -> Option<Finding> {
        let (key, version) = (package.key(), &package.version);
        let is_match = |affected: &&Affected| {
            affected.ecosystem.key(&affected.name) == key && affected.includes(version)
        };
        let affected = self.affected.iter().find(is_match)?;
        Some(Finding {
            id: self.id.clone(),
            aliases: self.aliases.clone(),
            package: package.clone(),
            summary: self.summary.clone(),
            severity: self.severity,
            malware: self.malware,
            fixed: affected.fix_after(version),
        })
    }
}

impl Affected {
    fn includes(&self, version: &str) -> bool {
        self.versions.iter().any(|listed| self.ecosystem.is_same_version(listed, version))
            || self.ranges.iter().any(|events| self.is_in_range(version, events))
    }

    /// A version is in a range if the last event at or before it is an introduction. A version that
    /// cannot be ordered counts as affected, so that it is never reported as safe.
    fn is_in_range(&self, version: &str, events: &[Event]) -> bool {
        let compare = |one: &str, other: &str| self.ecosystem.compare(one, other);
        let is_reached =
            |start: &str| start == "0" || compare(start, version) != Some(Ordering::Greater);
        // Whether an end lies between `start` and the version.
        let ends_before = |start: &str, event: &Event| {
            let (end, is_fix) = match event {
                Event::Introduced(_) => return false,
                Event::Fixed(end) => (end, true),
                Event::LastAffected(end) => (end, false),
            };
            let is_before = |order: Ordering| order.is_lt() || (order.is_eq() && is_fix);
            compare(end, version).is_some_and(is_before)
                && (start == "0" || !compare(end, start).is_some_and(is_before))
        };
        events.iter().any(|event| match event {
            Event::Introduced(start) => {
                is_reached(start) && !events.iter().any(|end| ends_before(start, end))
            }
            _ => false,
        })
    }

    fn fix_after(&self, version: &str) -> Option<String> {
        let compare = |one: &str, other: &str| self.ecosystem.compare(one, other);
        let fixes = self.ranges.iter().flatten().filter_map(|event| match event {
            Event::Fixed(fix) if compare(fix, version) == Some(Ordering::Greater) => Some(fix),
            _ => None,
        });
        fixes.min_by(|one, other| compare(one, other).unwrap_or(Ordering::Equal)).cloned()
    }
}
