//! Points in time, as the API, advisories and the database hold them.
#![allow(missing_docs, reason = "the names of the methods say it all")]

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A timestamp in RFC 3339 format.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Time(
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    SystemTime,
);

impl Time {
    /// The latest time that RFC 3339 can represent, which is the end of the year 9999.
    const MAX_MILLIS: i64 = 253_402_300_799_999;

    pub fn now() -> Self {
        Self::from_millis(Self(SystemTime::now()).millis())
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(UNIX_EPOCH + Duration::from_millis(millis.clamp(0, Self::MAX_MILLIS).unsigned_abs()))
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.0.duration_since(UNIX_EPOCH).map_or(0, millis)
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis().saturating_add(millis(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis().saturating_sub(millis(duration)))
    }
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime_serde::re::humantime::format_rfc3339_seconds(self.0).fmt(f)
    }
}
