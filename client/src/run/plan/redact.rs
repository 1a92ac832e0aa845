//! Removes a connector's secrets from the output that mcpdepot shows.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::sys::Tail;

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl FromIterator<String> for Secrets {
    fn from_iter<I: IntoIterator<Item = String>>(secrets: I) -> Self {
        // A log line often contains JSON or a URL, so also match each secret's JSON-escaped and
        // percent-encoded forms.
        let escaped = |secret: &str| Value::from(secret).to_string().trim_matches('"').to_owned();
        let mut all: Vec<_> = secrets
            .into_iter()
            .flat_map(|secret| [escaped(&secret), encode_for_query(&secret), secret])
            .collect();
        all.retain(|secret| !secret.is_empty());
        // Replace the longest first, because one secret may contain another.
        all.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        all.dedup();
        Self(all)
    }
}

impl Secrets {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    /// Returns the secrets as they would appear in a host name, which is always in lower case.
    pub(super) fn in_any_host(&self) -> Self {
        Self(self.0.iter().map(|secret| secret.to_lowercase()).collect())
    }

    pub(crate) fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            _ => {}
        }
    }

    /// Redacts the end of a log. If the log was truncated in the middle of a secret, this also
    /// removes the rest of that secret from the start of the text.
    pub(crate) fn redact_tail(&self, Tail { text, cut }: Tail) -> Tail {
        let ends =
            self.0.iter().flat_map(|secret| secret.char_indices().map(|(at, _)| &secret[at..]));
        let start = ends.filter(|end| cut && text.starts_with(end)).map(str::len).max();
        Tail { text: self.redact(&text[start.unwrap_or(0)..]), cut }
    }
}

pub(super) fn encode_for_query(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
