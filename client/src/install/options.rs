//! The author's choices about how dependencies are resolved and built.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, Default)]
pub(crate) struct InstallOptions {
    /// The packages whose install scripts may run, or that may be built from source.
    pub allow_scripts: Vec<String>,
    /// Further requirements, such as `mcp<2` or `zod@3`.
    pub with: Vec<String>,
    /// Releases that are newer than this are not used.
    pub before: Option<Cutoff>,
}

impl InstallOptions {
    /// Returns a flag that was given, and that changes which versions are chosen.
    pub(crate) fn resolution_flag(&self) -> Option<&'static str> {
        self.before.as_ref().map(|_| "--before").or(self.with.first().map(|_| "--with"))
    }
}

/// A time in UTC, or a date, which includes the whole of that day.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cutoff(String);

impl Cutoff {
    /// Returns the day of a timestamp such as `2025-06-30T12:00:00Z`.
    pub(super) fn day_of(timestamp: &str) -> Option<Self> {
        timestamp.get(..10)?.parse().ok()
    }

    /// Returns the time in the form that both npm and uv read in the same way.
    pub(super) fn timestamp(&self) -> String {
        if self.0.contains('T') { self.0.clone() } else { format!("{}T23:59:59Z", self.0) }
    }
}

impl FromStr for Cutoff {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let cutoff = Self(text.trim().to_owned());
        let parsed = humantime::parse_rfc3339(&cutoff.timestamp());
        parsed
            .map(|_| cutoff)
            .map_err(|_| "write a date as 2025-06-30, or a time as 2025-06-30T12:00:00Z")
    }
}

impl fmt::Display for Cutoff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
