//! An rmcp transport over the standard streams of a program, or over the pipes of a bridge.
//!
//! rmcp's own transport is unsuitable for two reasons. It silently skips text that is not MCP,
//! which a probe must report. It also parses results into rmcp's types, and what mcpdepot records
//! must not depend on the version of rmcp.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, CustomResult, JsonRpcMessage, ServerJsonRpcMessage,
    ServerResult,
};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::McpError;
use crate::config::{ListBudget, Settings};
use crate::run::json;
use crate::run::start::{Input, Output};

const MAX_UNANSWERED: usize = 64;
const MAX_REQUEST_SIZE: usize = 128 << 10;

/// Splits `stream` into lines. A line longer than `max_size` bytes is an error.
pub(crate) fn lines<R: AsyncRead>(stream: R, max_size: u64) -> FramedRead<R, AnyDelimiterCodec> {
    let max_size = max_size.try_into().unwrap_or(usize::MAX);
    FramedRead::new(
        stream,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), max_size),
    )
}

pub(super) struct Stdio {
    input: Arc<Mutex<Option<Input>>>,
    output: FramedRead<Output, AnyDelimiterCodec>,
    /// Whether non-MCP text ends the session with an error.
    strict: bool,
    /// Whether results are passed on as the text of their JSON, which they are after the handshake.
    raw: bool,
    /// Whether the last request was for a page of a list. Only those count against `budget`.
    is_listing: bool,
    budget: ListBudget,
    /// How many of the connector's own requests have answers that it has not been sent yet.
    unanswered: Arc<AtomicUsize>,
    /// The error that made the transport stop reading, if the transport itself chose to stop.
    pub error: Arc<OnceLock<McpError>>,
}

impl Stdio {
    pub(super) fn new(input: Input, output: Output, settings: &Settings, strict: bool) -> Self {
        let (max_size, budget) = (settings.message_size.0, settings.list_budget());
        let (input, output) = (Arc::new(Mutex::new(Some(input))), lines(output, max_size));
        let (unanswered, error) = Default::default();
        Self { input, output, strict, raw: false, is_listing: false, budget, unanswered, error }
    }

    /// Whether to take a request from the connector. The answers to one that does not read its input
    /// would pile up.
    fn has_room_for(&self, request: &[u8]) -> bool {
        request.len() <= MAX_REQUEST_SIZE
            && self.unanswered.load(Ordering::Relaxed) < MAX_UNANSWERED
    }

    /// Parses one line of output. Returns `Ok(None)` for a line that should be skipped.
    fn parse(&mut self, line: &[u8]) -> Result<Option<ServerJsonRpcMessage>, McpError> {
        if self.is_listing {
            self.budget.spend(line)?;
        }
        let text = String::from_utf8_lossy(line);
        let message = match json::parse_message(&text).map(|parsed| parsed.value) {
            // Skipping JSON that is nested too deeply, say, would leave its request unanswered.
            Err(error)
                if text.contains("\"jsonrpc\"")
                    && serde_json::from_str::<IgnoredAny>(&text).is_ok() =>
            {
                return Err(McpError::Malformed(error.to_string()));
            }
            message => message.ok().filter(|message| message["jsonrpc"] == "2.0"),
        };
        let Some(message) = message else {
            let text = text[..text.floor_char_boundary(4096)].trim().to_owned();
            return if self.strict && !text.is_empty() {
                Err(McpError::Text(text))
            } else {
                Ok(None)
            };
        };
        // No notification matters to us. A request that is ignored only goes without its answer.
        if message.get("method").is_some()
            && (message.get("id").is_none() || !self.has_room_for(line))
        {
            return Ok(None);
        }
        let result = json::fields(&text, ["result"]).ok().and_then(|[result]| result);
        let parsed = match result.filter(|_| self.raw) {
            Some(result) => Deserialize::deserialize(&message["id"]).map(|id| {
                JsonRpcMessage::response(
                    ServerResult::CustomResult(CustomResult(result.into())),
                    id,
                )
            }),
            None => Deserialize::deserialize(&message),
        };
        if let Ok(JsonRpcMessage::Request(_)) = parsed {
            self.unanswered.fetch_add(1, Ordering::Relaxed);
        }
        match parsed {
            Err(_) if message.get("method").is_some() => Ok(None),
            parsed => parsed.map(Some).map_err(|error| McpError::Malformed(error.to_string())),
        }
    }
}

impl rmcp::transport::Transport<RoleClient> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message {
            self.raw = matches!(request.request, ClientRequest::CustomRequest(_));
            self.is_listing = request.request.method().ends_with("/list");
        }
        let (input, unanswered) = (Arc::clone(&self.input), Arc::clone(&self.unanswered));
        async move {
            let line = serde_json::to_string(&message)? + "\n";
            let mut input = input.lock().await;
            let input = input.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            // Ignore a write error. If the server has exited, its output may say why, and that
            // output is read next.
            drop(input.write_all(line.as_bytes()).await);
            if matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) {
                unanswered
                    .update(Ordering::Relaxed, Ordering::Relaxed, |count| count.saturating_sub(1));
            }
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = self.output.next().await?.map_err(|_| McpError::TooLong);
            match line.and_then(|line| self.parse(&line)) {
                Ok(None) => {}
                Ok(message) => return message,
                Err(error) => {
                    self.error.get_or_init(|| error);
                    return None;
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.input.lock().await.take();
        Ok(())
    }
}
