//! A project's decision to live with a finding for a while: an entry of `[accepted_findings]`.

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `reason` and `expires`")]
pub(crate) struct Acceptance {
    #[serde(deserialize_with = "reason")]
    pub reason: String,
    /// The last day on which it applies, in UTC.
    #[serde(deserialize_with = "date", serialize_with = "as_text")]
    pub expires: Date,
}

impl Acceptance {
    pub(crate) fn has_expired(&self) -> bool {
        Offset::UTC.to_datetime(jiff::Timestamp::now()).date() > self.expires
    }
}

fn reason<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let text = Some(String::deserialize(from)?).filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| D::Error::custom("the reason must say why the finding is accepted"))
}

/// Reads a date, whether or not it is in quotes.
fn date<'de, D: Deserializer<'de>>(from: D) -> Result<Date, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let text = match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        _ => String::new(),
    };
    text.trim().parse().map_err(|_| D::Error::custom("write the date as 2027-03-31"))
}

fn as_text<S: Serializer>(date: &Date, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(date)
}
