//! Builds the HTTP headers that repeat parts of a request's body. MCP revision 2026-07-28 requires
//! them, for the use of proxies.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpdepot_manifests::connector::Listed;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::message::Message;

pub(super) const VERSION: &str = "mcp-protocol-version";

/// Returns the headers for `message`. There are none for a message of an earlier MCP revision.
/// `tool` is the tool that the message calls, if any.
pub(super) fn of(message: &Message, tool: Option<&Listed>) -> HeaderMap {
    let (params, mut headers) = (&message.value["params"], HeaderMap::new());
    let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
    let Some(method) = message.method().filter(|_| version.is_string()) else { return headers };
    let name = match method.split('/').next() {
        Some("tools" | "prompts") => &params["name"],
        Some("resources") => &params["uri"],
        Some("tasks") => &params["taskId"],
        _ => &Value::Null,
    };
    add(&mut headers, VERSION, version);
    add(&mut headers, "mcp-method", &message.value["method"]);
    add(&mut headers, "mcp-name", name);
    if let Some(schema) = tool.and_then(|tool| tool.details.get("inputSchema")) {
        add_parameters(&mut headers, schema, &params["arguments"]);
    }
    headers
}

fn add_parameters(headers: &mut HeaderMap, schema: &Value, arguments: &Value) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(name) = property["x-mcp-header"].as_str() {
            add(headers, &format!("mcp-param-{name}"), &arguments[key]);
        }
        add_parameters(headers, property, &arguments[key]);
    }
}

fn add(headers: &mut HeaderMap, name: &str, value: &Value) {
    let is_plain = |text: &str| {
        text.trim() == text
            && !text.starts_with("=?base64?")
            && text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
    };
    let text = match value {
        Value::String(text) if is_plain(text) => text.clone(),
        Value::String(text) => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => return,
    };
    headers.extend(HeaderName::try_from(name).ok().zip(HeaderValue::try_from(text).ok()));
}
