//! Reads one record in the OSV format.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{Advisory, Affected, Event, Severity};
use crate::packages::{Ecosystem, is_field};
use crate::time::Time;

const MAX_SUMMARY_LENGTH: usize = 200;
/// The weakness "Embedded Malicious Code", which GitHub gives its advisories about malware.
const MALICIOUS_CODE: &str = "CWE-506";

/// Lists are optional throughout, because some databases write an empty one as `null`.
#[derive(Deserialize)]
struct Record {
    id: String,
    modified: String,
    withdrawn: Option<String>,
    aliases: Option<BTreeSet<String>>,
    summary: Option<String>,
    details: Option<String>,
    severity: Option<Vec<Score>>,
    affected: Option<Vec<Entry>>,
    database_specific: Option<DatabaseSpecific>,
}

#[derive(Deserialize)]
struct Score {
    score: String,
}

#[derive(Deserialize)]
struct Entry {
    package: Option<Named>,
    severity: Option<Vec<Score>>,
    versions: Option<Vec<String>>,
    ranges: Option<Vec<Range>>,
    database_specific: Option<DatabaseSpecific>,
}

#[derive(Deserialize)]
struct Named {
    ecosystem: String,
    name: String,
}

#[derive(Deserialize)]
struct Range {
    #[serde(rename = "type")]
    kind: String,
    events: Vec<WrittenEvent>,
}

#[derive(Deserialize)]
struct WrittenEvent {
    introduced: Option<String>,
    fixed: Option<String>,
    last_affected: Option<String>,
}

/// The fields that GitHub adds. Another database may use the same names for other types.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DatabaseSpecific {
    severity: serde_json::Value,
    cwe_ids: serde_json::Value,
    last_known_affected_version_range: serde_json::Value,
}

pub(super) fn parse(text: &str) -> Result<Advisory, String> {
    let record: Record = serde_json::from_str(text).map_err(|error| error.to_string())?;
    if !is_field(&record.id) {
        return Err("`id` is not one short line".to_owned());
    }
    let modified: jiff::Timestamp =
        record.modified.parse().map_err(|_| "`modified` is not an RFC 3339 time")?;
    let (mut aliases, specific) =
        (record.aliases.unwrap_or_default(), record.database_specific.unwrap_or_default());
    aliases.retain(|alias| *alias != record.id && is_field(alias));
    let entries = record.affected.filter(|_| record.withdrawn.is_none()).unwrap_or_default();

    // GitHub's rating is preferred, because its records often have scores in two versions of CVSS
    // that disagree.
    let scores = entries.iter().map(|entry| &entry.severity).chain([&record.severity]);
    let rated = specific.severity.as_str().and_then(|text| text.parse().ok());
    let severity = rated.or_else(|| scores.flatten().flatten().filter_map(Score::severity).max());

    let malware = aliases.iter().chain([&record.id]).any(|id| id.starts_with("MAL-"))
        || specific.cwe_ids.as_array().is_some_and(|ids| ids.iter().any(|id| id == MALICIOUS_CODE));
    let text = record.summary.or(record.details).unwrap_or_default();
    let line = text.trim().lines().next().unwrap_or_default();
    let mut characters = line.chars().filter(|c| !c.is_control());
    let mut summary: String = characters.by_ref().take(MAX_SUMMARY_LENGTH).collect();
    summary.extend(characters.next().map(|_| '…'));
    Ok(Advisory {
        id: record.id,
        modified: Time::from_millis(modified.as_millisecond()),
        aliases,
        summary,
        severity,
        malware,
        affected: entries.into_iter().filter_map(Entry::affected).collect(),
    })
}

impl Score {
    fn severity(&self) -> Option<Severity> {
        let rating = self.score.parse::<cvss::Cvss>().ok()?.severity();
        Some(rating.as_str().parse().unwrap_or(Severity::Low))
    }
}

impl Entry {
    fn affected(self) -> Option<Affected> {
        let Named { ecosystem, name } = self.package.filter(|named| is_field(&named.name))?;
        let ecosystem = Ecosystem::ALL.into_iter().find(|known| known.to_string() == ecosystem)?;
        let last_known = self.database_specific.and_then(|specific| specific.last_known_end());
        let events = |range: Range| {
            let mut events: Vec<_> =
                range.events.into_iter().flat_map(WrittenEvent::events).collect();
            if events.iter().all(|event| matches!(event, Event::Introduced(_))) {
                events.extend(last_known.clone());
            }
            events
        };
        let ranges = self.ranges.into_iter().flatten().filter(|range| range.kind != "GIT");
        let (versions, ranges) = (self.versions.unwrap_or_default(), ranges.map(events).collect());
        Some(Affected { ecosystem, name, versions, ranges })
    }
}

impl WrittenEvent {
    fn events(self) -> impl Iterator<Item = Event> {
        let Self { introduced, fixed, last_affected } = self;
        let ends = [fixed.map(Event::Fixed), last_affected.map(Event::LastAffected)];
        introduced.map(Event::Introduced).into_iter().chain(ends.into_iter().flatten())
    }
}

impl DatabaseSpecific {
    /// Reads `< 2.1.3` or `<= 2.1.2`. Some of GitHub's records state the end of a range only there.
    fn last_known_end(&self) -> Option<Event> {
        match self.last_known_affected_version_range.as_str()?.split_once(' ')? {
            ("<", version) => Some(Event::Fixed(version.to_owned())),
            ("<=", version) => Some(Event::LastAffected(version.to_owned())),
            _ => None,
        }
    }
}
