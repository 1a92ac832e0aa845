//! The bridge, which relays MCP messages between a pair of streams and a remote server that uses
//! the streamable HTTP transport, or the older HTTP+SSE transport.
//!
//! Messages are relayed as raw JSON, so unknown methods work too. rmcp's own client is unsuitable,
//! because it parses messages into its own types, and resends requests that must not be repeated.

mod endpoint;
mod headers;
mod http;
mod legacy;
mod message;
mod session;
mod tools;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::{RwLock, mpsc};

pub(crate) use self::endpoint::{Endpoint, TokenOwner, is_loopback};
use self::http::HttpTransport;
pub(crate) use self::http::{challenge, is_stream, within_origin};
use self::legacy::Streams;
use self::message::Message;
use self::session::Sessions;
use self::tools::ToolFilter;
pub(crate) use self::tools::ToolRecord;
use super::error::{Result, RunError};
use super::mcp::lines;
use super::paging::{MAX_PAGES, Paging};
use super::plan::MissingRequirement;
use crate::config::{Config, ErrorKind, Explain, Explanation, ListTooLarge};

/// While this many of the editor's messages are on their way, no more are read.
const MAX_UNDER_WAY: usize = 500;
const PARSE_ERROR: i32 = -32700;
const INVALID_PARAMS: i32 = -32602;
const SERVER_ERROR: i32 = -32000;
/// How long to keep asking for a page that the server may not have meant to offer.
const DOUBTFUL_PAGE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BridgeError {
    #[error(
        "the connector's address is not a valid HTTP URL after its variables are filled in, or the \
         variables change its origin"
    )]
    Address,
    #[error("{0} uses plain HTTP and is not on this machine; pass --insecure to allow that")]
    PlainHttp(String),
    #[error("the header {0} contains characters that are not allowed in an HTTP header")]
    Header(String),
    /// The request was not sent.
    #[error("cannot reach the remote server: {0}")]
    Unreachable(String),
    /// The request was sent, and the server may have acted on it.
    #[error("the remote server's response was lost: {0}")]
    Lost(String),
    #[error("{0}; the request may have been carried out, so it was not sent again")]
    NotRepeated(String),
    /// The server has not acted on the request.
    #[error("the remote server has ended the session")]
    SessionEnded,
    #[error(
        "the remote server refuses the connector's credentials, or requires credentials and got \
         none ({0})"
    )]
    Credentials(reqwest::StatusCode),
    #[error("the remote server responded with {0}")]
    Status(reqwest::StatusCode),
    #[error(
        "the remote server's redirect was not followed, because it leads to another origin or its \
         status is not 307 or 308"
    )]
    Redirect,
    #[error("the remote server's response is not MCP over HTTP")]
    NotMcp,
    #[error("the remote server wants its messages to be sent to another origin")]
    ForeignEndpoint,
    #[error("a message is too large (raise the setting `message_size` to allow it)")]
    TooLong,
    #[error(transparent)]
    ListTooLarge(#[from] ListTooLarge),
}

impl BridgeError {
    fn stream_ended() -> Self {
        Self::Lost("the event stream ended before the response arrived".to_owned())
    }

    /// The error for a response that has no JSON-RPC message to pass on.
    fn of_status(status: reqwest::StatusCode) -> Self {
        match status {
            _ if status.is_server_error() => {
                Self::Lost(format!("the server responded with {status}"))
            }
            _ if status.is_success() => Self::NotMcp,
            _ => Self::Status(status),
        }
    }
}

impl Explain for BridgeError {
    fn explain(&self) -> Explanation {
        match self {
            Self::Address | Self::PlainHttp(_) | Self::Header(_) => {
                ErrorKind::InvalidInput.no_hint()
            }
            Self::Unreachable(_) | Self::Lost(_) => ErrorKind::Unavailable.no_hint(),
            Self::Credentials(_) => ErrorKind::Unauthorized.hint(
                "store the credentials with `mcpdepot secret set`; for the test start in \
                 `publish`, pass them with --probe-env",
            ),
            _ => ErrorKind::Connector.no_hint(),
        }
    }
}

pub(crate) struct Bridge<'a> {
    config: &'a Config,
    endpoint: &'a Endpoint,
    http: HttpTransport<'a>,
    sessions: Sessions,
    streams: Streams,
    filter: Option<ToolFilter<'a>>,
    /// The handshake holds this lock for writing, so that messages that the editor sends early wait
    /// until the handshake is done.
    handshake_lock: RwLock<()>,
    /// The error of the last failed request. It is cleared when a later request gets a response.
    failure: Mutex<Option<RunError>>,
    /// Whether each failure is reported as a warning when it happens. If so, `failure` keeps only a
    /// failure of the handshake.
    reports_failures: bool,
}

/// The channel for messages to the editor.
type Outbox = mpsc::Sender<String>;

impl<'a> Bridge<'a> {
    pub(crate) fn new(
        config: &'a Config,
        endpoint: &'a Endpoint,
        reports_failures: bool,
    ) -> Result<Self> {
        Ok(Self {
            config,
            endpoint,
            http: HttpTransport::new(config, endpoint)?,
            sessions: Sessions::default(),
            streams: Streams::default(),
            filter: endpoint
                .record
                .as_ref()
                .map(|record| ToolFilter::new(config, record, &endpoint.secrets)),
            handshake_lock: RwLock::default(),
            failure: Mutex::default(),
            reports_failures,
        })
    }

    /// Serves an editor until its input ends and its pending requests have been answered.
    pub(crate) async fn serve(
        &self,
        input: impl AsyncRead + Unpin,
        mut output: impl AsyncWrite + Unpin,
    ) -> Result<()> {
        let (outbox, mut outgoing) = mpsc::channel::<String>(16);
        let write = async {
            while let Some(line) = outgoing.recv().await {
                output.write_all((line + "\n").as_bytes()).await?;
                output.flush().await?;
            }
            Ok(())
        };
        let work = async move {
            tokio::select! {
                relayed = self.relay(input, &outbox) => relayed,
                never = self.listen(&outbox) => match never {},
                never = self.read_streams(&outbox) => match never {},
            }
        };
        tokio::try_join!(work, write).map(drop)
    }

    /// Ends the session, and returns the failure that is stored in `failure`, if any.
    pub(crate) async fn close(self) -> Option<RunError> {
        self.end_session().await;
        self.failure.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    async fn relay(&self, input: impl AsyncRead + Unpin, outbox: &Outbox) -> Result<()> {
        let mut lines = lines(input, self.config.settings.message_size.0);
        let (mut running, mut by_id) =
            (FuturesUnordered::new(), HashMap::<String, AbortHandle>::new());
        loop {
            let line = tokio::select! {
                biased;
                Some(done) = running.next() => {
                    if let Ok(Some(id)) = done {
                        by_id.remove(&id);
                    }
                    continue;
                }
                line = lines.next(), if running.len() < MAX_UNDER_WAY => line,
            };
            let Some(line) = line else { break };
            let line = line.map_err(|_| BridgeError::TooLong)?;
            let Some(messages) = Message::parse(&line, &self.config.settings) else {
                drop(
                    outbox
                        .send(message::error(
                            &json!(null),
                            PARSE_ERROR,
                            "the message is not valid JSON-RPC",
                        ))
                        .await,
                );
                continue;
            };
            for message in messages {
                if message.method() == Some("notifications/cancelled") {
                    let id = message.value["params"]["requestId"].to_string();
                    by_id.remove(&id).iter().for_each(AbortHandle::abort);
                }
                let id = message.request_id().map(ToString::to_string);
                let finished = id.clone();
                let (work, handle) = abortable(async move {
                    self.forward(message, outbox).await;
                    finished
                });
                by_id.extend(id.map(|id| (id, handle)));
                running.push(work);
            }
        }
        drop(tokio::time::timeout(self.config.settings.call_timeout, running.count()).await);
        Ok(())
    }

    /// Forwards one of the editor's messages to the server. A request always gets a response: if
    /// forwarding fails, the bridge sends an error response.
    async fn forward(&self, message: Message, outbox: &Outbox) {
        let _handshake = match message.method() {
            Some("initialize" | "notifications/initialized") => {
                Some(self.handshake_lock.write().await)
            }
            Some(_) => {
                drop(self.handshake_lock.read().await);
                None
            }
            None => None,
        };
        let outcome = async {
            let tool = match &self.filter {
                Some(filter) if message.method() == Some("tools/call") => {
                    self.refresh_tools(filter, &message, outbox).await?;
                    filter.check_call(&message)?
                }
                _ => None,
            };
            let changes = self.filter.as_ref().map(|filter| (filter, filter.changes()));
            let answer = self.deliver(&message, tool.as_ref(), outbox).await?;
            match answer {
                Some(answer) if message.method() != Some("tools/list") => {
                    self.send(answer, outbox).await
                }
                answer => {
                    self.filter_and_send(answer, outbox).await?;
                    changes.iter().for_each(|(filter, seen)| filter.expire_if_changed_since(*seen));
                }
            }
            Ok(())
        };
        let outcome = outcome.await;
        if let Err(error) = &outcome {
            let (code, text) = match error {
                RunError::Needs(needs) => {
                    let code = if matches!(needs[..], [MissingRequirement::Acceptance(_)]) {
                        INVALID_PARAMS
                    } else {
                        SERVER_ERROR
                    };
                    (
                        code,
                        needs
                            .iter()
                            .map(|need| format!("the connector {}", need.with_remedy()))
                            .collect(),
                    )
                }
                other => (SERVER_ERROR, self.endpoint.secrets.redact(&other.full_message())),
            };
            if self.reports_failures {
                self.config
                    .reporter
                    .warn(&format!("{}: {text}", message.method().unwrap_or("a response")));
            }
            if let Some(id) = message.request_id() {
                drop(outbox.send(message::error(id, code, &text)).await);
            }
        }
        let is_handshake = matches!(message.method(), Some("initialize" | "server/discover"));
        if is_handshake || (message.request_id().is_some() && !self.reports_failures) {
            *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = outcome.err();
        }
    }

    /// Fetches the server's list of tools, unless the current list has already passed through the
    /// bridge. `filter` needs that list to refuse calls to tools that have changed. An editor may
    /// call a tool from a list that it cached, so the bridge cannot wait for the editor to ask.
    async fn refresh_tools(
        &self,
        filter: &ToolFilter<'_>,
        call: &Message,
        outbox: &Outbox,
    ) -> Result<()> {
        let (_lock, mut params) = (filter.listing.lock().await, json!({}));
        if filter.is_current() {
            return Ok(());
        }
        if let Some(meta) = call.value["params"]["_meta"].as_object() {
            params["_meta"] =
                meta.clone().into_iter().filter(|(key, _)| key != "progressToken").collect();
        }
        let (mut budget, mut paging) = (self.config.settings.list_budget(), Paging::default());
        let changes = filter.changes();
        for page in 0..MAX_PAGES {
            let list = json!({
                "jsonrpc": "2.0",
                "id": format!("mcpdepot-{page}"),
                "method": "tools/list",
                "params": params
            });
            let list = list.into();
            let asked = self.deliver(&list, None, outbox);
            let answer = match paging.is_in_doubt {
                true => tokio::time::timeout(DOUBTFUL_PAGE_TIMEOUT, asked)
                    .await
                    .ok()
                    .and_then(|answer| answer.ok()?),
                false => asked.await?,
            };
            let Some(mut answer) = answer else { break };
            budget.spend(answer.text.as_bytes()).map_err(|error| filter.abandon_list(error))?;
            let result = &answer.value["result"];
            if paging.is_repetition(&result["tools"]) {
                break;
            } else if !result["tools"].is_array() {
                return Ok(());
            }
            let next = paging.next(result);
            filter.hide_in_page(&mut answer, true)?;
            let Some(cursor) = next else { break };
            params["cursor"] = cursor;
        }
        filter.end_list();
        filter.expire_if_changed_since(changes);
        Ok(())
    }

    async fn send(&self, mut message: Message, outbox: &Outbox) {
        if let Some(error) = message.value.get_mut("error") {
            self.endpoint.secrets.redact_json(error);
            message = message.value.into();
        }
        // Sending fails only if the editor has disconnected, and then the message is not needed.
        drop(outbox.send(message.text).await);
    }

    /// Hides unaccepted tools in `messages`, and sends the messages to the editor. Use this for
    /// every message that could contain a list of tools, whichever stream it arrived on.
    async fn filter_and_send(
        &self,
        messages: impl IntoIterator<Item = Message>,
        outbox: &Outbox,
    ) -> Result<()> {
        for mut message in messages {
            if let Some(filter) = &self.filter {
                filter.hide_unaccepted(&mut message)?;
            }
            self.send(message, outbox).await;
        }
        Ok(())
    }
}
