//! Calls one tool of a connector, with limits on the time and on the size of the result.

use std::io;
use std::time::Duration;

use mcpdepot_manifests::json::Abridged;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::error::{Result, RunError};
use super::mcp::{McpError, McpSession, SessionOptions, SessionOutcome};
use super::plan::LaunchOptions;
use super::{Launcher, json};
use crate::pull::Pulled;

const REPEAT_INTERVAL: Duration = Duration::from_millis(250);
/// The most memory that a result takes as a tree. The rest of a larger one is handled as text.
const MAX_RESULT_TREE: usize = 8 << 20;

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
    pub result: Option<Box<RawValue>>,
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
                let raw = server.request("tools/call", params.clone()).await?;
                let Abridged { value: result, is_whole } =
                    json::parse_within(&raw, MAX_RESULT_TREE)?;
                // A result that asks no question only wants the call repeated, with its state.
                if !needs_input(&result)
                    || !questions(&result).is_empty()
                    || result["requestState"].is_null()
                {
                    return Ok((result, (!is_whole).then_some(raw)));
                }
                params["requestState"] = result["requestState"].clone();
                tokio::time::sleep(REPEAT_INTERVAL).await;
            }
        };
        let SessionOutcome { outcome, stderr, .. } =
            self.with_session(&launch, session_options, call).await?;

        let (status, output) = match outcome {
            Ok((mut result, large)) if result["isError"] == true => {
                launch.secrets().redact_json(&mut result);
                (
                    Status::ToolError,
                    Output::of(text_of(&result), &result, large.is_none(), max_size),
                )
            }
            Ok((result, large)) if needs_input(&result) => {
                let text = questions(&result).join("\n");
                (Status::InputRequired, Output::of(text, &result, large.is_none(), max_size))
            }
            Ok((result, _))
                if result["resultType"].as_str().is_some_and(|kind| kind != "complete") =>
            {
                let error = McpError::Malformed(format!(
                    "its result has the type {}",
                    result["resultType"]
                ));
                return Err(RunError::Connector { error, stderr: stderr.text });
            }
            Ok((result, None)) => {
                (Status::Result, Output::of(text_of(&result), &result, true, max_size))
            }
            Ok((abridged, Some(raw))) => {
                drop(abridged);
                (Status::Result, Output::of_large(&raw, max_size).map_err(io::Error::from)?)
            }
            Err(McpError::Refused { message, .. }) => (Status::ToolError, Output::text(message)),
            Err(McpError::Silent(_)) => (Status::Timeout, Output::text(String::new())),
            Err(error) => return Err(RunError::Connector { error, stderr: stderr.text }),
        };
        let Output { mut text, result, is_whole } = output;
        let truncated = !is_whole || text.len() > max_size;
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

/// What is shown of a result.
struct Output {
    text: String,
    result: Option<Box<RawValue>>,
    is_whole: bool,
}

impl Output {
    fn text(text: String) -> Self {
        Self { text, result: None, is_whole: true }
    }

    fn of(text: String, result: &Value, is_whole: bool, max_size: usize) -> Self {
        let fits = is_whole && text.len() <= max_size;
        let result = fits
            .then(|| to_raw_value(result).ok())
            .flatten()
            .filter(|raw| raw.get().len() <= max_size);
        Self { text, is_whole: result.is_some(), result }
    }

    /// The output for a result that is too large for a tree.
    fn of_large(raw: &str, max_size: usize) -> serde_json::Result<Self> {
        let [content, structured] = json::fields(raw, ["content", "structuredContent"])?;
        let Abridged { value, is_whole } =
            json::parse_within(content.unwrap_or("null"), MAX_RESULT_TREE)?;
        let text = match (text_of_content(&value), structured) {
            (Some(text), _) => text,
            (None, structured) => structured.unwrap_or_default().to_owned(),
        };
        // These two can only stand between tokens, and the terminal would escape them.
        let on_one_line = || json::without_lone_surrogates(raw).replace(['\t', '\r'], " ");
        let result =
            (raw.len() <= max_size).then(|| RawValue::from_string(on_one_line())).transpose()?;
        Ok(Self { text, is_whole: is_whole && result.is_some(), result })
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

fn text_of(result: &Value) -> String {
    let structured = || result.get("structuredContent").map(Value::to_string);
    text_of_content(&result["content"]).or_else(structured).unwrap_or_default()
}

/// Renders a result's content as text, if it has any. An item that is not text is shown as its type,
/// MIME type and URI in square brackets.
fn text_of_content(content: &Value) -> Option<String> {
    let item = |item: &Value| match item["text"].as_str().or(item["resource"]["text"].as_str()) {
        Some(text) => text.to_owned(),
        None => {
            let fields = ["type", "mimeType", "uri"].map(|key| item[key].as_str());
            format!("[{}]", fields.into_iter().flatten().collect::<Vec<_>>().join(" "))
        }
    };
    let items = content.as_array().filter(|items| !items.is_empty())?;
    Some(items.iter().map(item).collect::<Vec<_>>().join("\n"))
}
