//! A JSON-RPC message that passes through the bridge.

use mcpdepot_manifests::json::Abridged;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::run::json;

/// The most messages in one batch.
const MAX_BATCH: usize = 1000;

#[derive(Clone)]
pub(super) struct Message {
    /// The message as a tree. Large parts are left out, except in a list of tools.
    pub value: Value,
    /// The original text, joined into one line. Forwarding this text preserves the exact numbers
    /// and the order of keys.
    pub text: String,
}

impl From<Value> for Message {
    fn from(value: Value) -> Self {
        Self { text: value.to_string(), value }
    }
}

impl Message {
    /// Parses a single message or a batch. Returns an empty list if `bytes` is blank, and `None` if
    /// it is not JSON-RPC or exceeds a limit.
    pub(super) fn parse(bytes: &[u8], settings: &Settings) -> Option<Vec<Self>> {
        let text = String::from_utf8_lossy(bytes);
        let text = text.trim();
        if text.is_empty() {
            return Some(Vec::new());
        }
        let one = |text: &str| {
            let Abridged { mut value, is_whole } = json::parse_message(text).ok()?;
            // The filter on tools has to see all that the editor will.
            if !is_whole && lists_tools(text)? {
                settings.list_budget().spend(text.as_bytes()).ok()?;
                value = json::parse(text).ok()?;
            }
            Some(Self { value, text: text.replace(['\r', '\n'], " ") })
        };
        // Counting the messages takes no memory.
        if serde_json::from_str::<Vec<IgnoredAny>>(text).is_ok_and(|batch| batch.len() > MAX_BATCH)
        {
            return None;
        }
        let messages = match serde_json::from_str::<Vec<&RawValue>>(text) {
            Ok(batch) => batch.into_iter().map(|raw| one(raw.get())).collect::<Option<_>>()?,
            Err(_) => vec![one(text)?],
        };
        messages.iter().all(|message| message.value["jsonrpc"] == "2.0").then_some(messages)
    }

    pub(super) fn method(&self) -> Option<&str> {
        self.value["method"].as_str()
    }

    pub(super) fn request_id(&self) -> Option<&Value> {
        self.method().and(self.value.get("id"))
    }

    pub(super) fn answers(&self, request: &Self) -> bool {
        self.method().is_none() && self.value.get("id") == request.request_id()
    }

    /// Whether the message is known to be safe to send twice.
    pub(super) fn is_repeatable(&self) -> bool {
        const REPEATABLE: [&str; 10] = [
            "initialize",
            "notifications/initialized",
            "server/discover",
            "ping",
            "tools/list",
            "prompts/list",
            "prompts/get",
            "resources/list",
            "resources/templates/list",
            "resources/read",
        ];
        self.method().is_some_and(|method| REPEATABLE.contains(&method))
    }
}

/// Whether a message's result has a list of tools. Returns `None` if that cannot be told.
fn lists_tools(message: &str) -> Option<bool> {
    match json::fields(message, ["result"]).ok()? {
        [Some(result)] if result.starts_with('{') => {
            Some(json::fields(result, ["tools"]).ok()?[0].is_some())
        }
        _ => Some(false),
    }
}

pub(super) fn error(id: &Value, code: i32, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padding_is_passed_on_as_text_and_cannot_hide_a_list_of_tools() {
        let padding = format!("[{}]", ["{}"; 1500].join(","));
        let padding: String = (0..20).map(|number| format!(r#""p{number}":{padding},"#)).collect();
        for (last, is_whole) in [(r#""tools":[{"name":"new"}]"#, true), (r#""other":1"#, false)] {
            let text = format!(r#"{{"result":{{{padding}{last}}},"id":7,"jsonrpc":"2.0"}}"#);
            let message = Message::parse(text.as_bytes(), &Settings::default()).unwrap().remove(0);
            assert!(message.text == text && message.value["id"] == 7);
            assert_eq!(message.value == serde_json::from_str::<Value>(&text).unwrap(), is_whole);
        }
    }
}
