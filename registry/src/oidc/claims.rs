//! The claims of an ID token, or of an answer from the UserInfo endpoint.

use mcpdepot_manifests::api::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claims(Map<String, Value>);

impl openidconnect::AdditionalClaims for Claims {}

impl Claims {
    /// Gathers the standard and the additional claims of one of the crate's types.
    pub(super) fn of(typed: &impl Serialize) -> Self {
        serde_json::to_value(typed).and_then(serde_json::from_value).unwrap_or_default()
    }

    /// Finds a claim by its name, or else by a path such as `realm_access.roles`. The name comes
    /// first, because some providers use URLs as names.
    pub(super) fn get(&self, name: &str) -> Option<&Value> {
        let by_path = || {
            let mut path = name.split('.');
            let first = self.0.get(path.next()?);
            path.try_fold(first?, |value, key| value.get(key))
        };
        self.0.get(name).or_else(by_path).filter(|value| !value.is_null())
    }

    /// A claim that is text, a number or a boolean, as text.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        match self.get(name)? {
            Value::String(text) => Some(text.clone()),
            Value::Array(_) | Value::Object(_) => None,
            other => Some(other.to_string()),
        }
    }

    /// A claim that is a list of texts. Some providers send a list of one as plain text.
    pub(crate) fn list(&self, name: &str) -> Vec<&str> {
        match self.get(name) {
            Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
            single => single.and_then(Value::as_str).into_iter().collect(),
        }
    }

    pub(crate) fn time(&self, name: &str) -> Option<Time> {
        Some(Time::from_millis((self.get(name)?.as_f64()? * 1000.0) as i64))
    }

    pub(crate) fn subject(&self) -> String {
        self.text("sub").unwrap_or_default()
    }

    /// Adds those of the `other` claims that are missing here.
    pub(super) fn fill_from(&mut self, other: Self) {
        for (name, value) in other.0 {
            self.0.entry(name).or_insert(value);
        }
    }
}
