//! A JSON-RPC message that passes through the bridge.

use serde_json::{Value, json};

#[derive(Clone)]
pub(super) struct Message {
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
    /// it is not JSON-RPC.
    pub(super) fn parse(bytes: &[u8]) -> Option<Vec<Self>> {
        let text = str::from_utf8(bytes).ok()?.trim();
        if text.is_empty() {
            return Some(Vec::new());
        }
        let messages = match serde_json::from_str(text).ok()? {
            Value::Array(batch) => batch.into_iter().map(Self::from).collect(),
            value => vec![Self { value, text: text.replace(['\r', '\n'], " ") }],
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

pub(super) fn error(id: &Value, code: i32, message: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }).to_string()
}
