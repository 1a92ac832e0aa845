//! Calls one tool of a connector, with limits on the time and on the size of the result.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Launcher;
use super::error::{Result, RunError};
use super::mcp::{McpError, McpSession, SessionOptions, SessionOutcome};
use super::plan::LaunchOptions;
use crate::pull::Pulled;

const REPEAT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Result,
    /// The tool failed, or the connector refused the call.
    ToolError,
    /// The tool has not run, because it wants answers that only an editor can give.
    InputRequired,
    Timeout,
}

#[derive(Serialize)]
pub(crate) struct CallResult {
    pub status: Status,
    /// The result in MCP's own format. `None` if there was no result, or if it exceeded the size
    /// limit.
    pub result: Option<Value>,
    /// The result's content as text, truncated to the size limit.
    pub text: String,
    pub truncated: bool,
    /// The end of what the connector wrote to stderr.
    pub stderr: String,
    pub stderr_truncated: bool,
}

impl Launcher {
    pub(crate) async fn call(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
        (tool, arguments): (&str, &Map<String, Value>),
        limit: Duration,
    ) -> Result<CallResult> {
        let launch = self.plan_for(pulled, options).await?;
        let max_size = self.config.settings.call_result_size.0.try_into().unwrap_or(usize::MAX);
        let stderr_size = self.config.settings.stderr_size();
        let session_options =
            SessionOptions { strict: false, stderr_size, ..SessionOptions::within(limit) };
        let call = |server: McpSession| async move {
            let mut params = json!({ "name": tool, "arguments": arguments });
            loop {
                let result = server.request("tools/call", params.clone()).await?;
                // A result that asks no question only wants the call repeated, with its state.
                if !needs_input(&result)
                    || !questions(&result).is_empty()
                    || result["requestState"].is_null()
                {
                    return Ok(result);
                }
                params["requestState"] = result["requestState"].clone();
                tokio::time::sleep(REPEAT_INTERVAL).await;
            }
        };
        let SessionOutcome { outcome, stderr, .. } =
            self.with_session(&launch, session_options, call).await?;

        let (status, mut text, result) = match outcome {
            Ok(mut result) if result["isError"] == true => {
                launch.secrets().redact_json(&mut result);
                (Status::ToolError, text_of(&result), Some(result))
            }
            Ok(result) if needs_input(&result) => {
                (Status::InputRequired, questions(&result).join("\n"), Some(result))
            }
            Ok(result) if result["resultType"].as_str().is_some_and(|kind| kind != "complete") => {
                let error = McpError::Malformed(format!(
                    "its result has the type {}",
                    result["resultType"]
                ));
                return Err(RunError::Connector { error, stderr: stderr.text });
            }
            Ok(result) => (Status::Result, text_of(&result), Some(result)),
            Err(McpError::Refused { message, .. }) => (Status::ToolError, message, None),
            Err(McpError::Silent(_)) => (Status::Timeout, String::new(), None),
            Err(error) => return Err(RunError::Connector { error, stderr: stderr.text }),
        };
        let truncated = text.len() > max_size
            || result.as_ref().is_some_and(|r| r.to_string().len() > max_size);
        text.truncate(text.floor_char_boundary(max_size));
        let result = result.filter(|_| !truncated);
        Ok(CallResult {
            status,
            result,
            text,
            truncated,
            stderr: stderr.text,
            stderr_truncated: stderr.cut,
        })
    }
}

fn needs_input(result: &Value) -> bool {
    result["resultType"] == "input_required"
}

/// Describes each thing that a result asks the editor for.
fn questions(result: &Value) -> Vec<String> {
    let describe = |request: &Value| {
        let parts = [&request["method"], &request["params"]["message"], &request["params"]["url"]];
        parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ")
    };
    result["inputRequests"].as_object().into_iter().flat_map(Map::values).map(describe).collect()
}

/// Renders a tool's result as text. An item that is not text is shown as its type, MIME type and
/// URI in square brackets.
fn text_of(result: &Value) -> String {
    let item = |item: &Value| match item["text"].as_str().or(item["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None => {
            let fields = ["type", "mimeType", "uri"].map(|key| item[key].as_str());
            format!("[{}]", fields.into_iter().flatten().collect::<Vec<_>>().join(" "))
        }
    };
    match result["content"].as_array().filter(|content| !content.is_empty()) {
        Some(content) => content.iter().map(item).collect::<Vec<_>>().join("\n"),
        None => result.get("structuredContent").map(Value::to_string).unwrap_or_default(),
    }
}
