//! Manages streamable HTTP sessions and event streams, and recovers them when they are lost.
//!
//! A message is sent again only if the server cannot have acted on it, or if it is safe to repeat.

use std::convert::Infallible;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures_util::StreamExt;
use mcpdepot_manifests::connector::Listed;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde_json::json;
use tokio::sync::{Mutex, watch};

use super::http::{header, is_stream};
use super::legacy::{Channel, ENDPOINT_EVENT};
use super::message::Message;
use super::{Bridge, BridgeError, Outbox, SERVER_ERROR, headers};
use crate::run::error::{Result, RunError};

const SESSION: &str = "mcp-session-id";
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();
/// How long to retry before a session has been established. This is short, because at that point an
/// unreachable server more likely means a wrong URL than a restart.
const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Session {
    /// Increases by one for each new session.
    number: u64,
    id: String,
    version: String,
    /// The editor's `initialize` request, which is sent again to open a replacement session.
    initialize: Option<Message>,
    /// Whether the handshake is complete.
    ready: bool,
    /// Set if the server uses the HTTP+SSE transport.
    channel: Option<Channel>,
}

#[derive(Default)]
pub(super) struct Sessions {
    current: watch::Sender<Session>,
    reopening: Mutex<()>,
}

impl Session {
    fn headers(&self, last_event: &str) -> HeaderMap {
        let all = [
            (ACCEPT, "application/json, text/event-stream"),
            (HeaderName::from_static(SESSION), &self.id),
            (HeaderName::from_static(headers::VERSION), &self.version),
            (HeaderName::from_static("last-event-id"), last_event),
        ];
        let non_empty = all.into_iter().filter(|(_, value)| !value.is_empty());
        non_empty
            .filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?)))
            .collect()
    }
}

/// The pauses between attempts to reach the server, and how long they have taken so far.
struct Backoff {
    pauses: ExponentialBackoff,
    waited: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { pauses: BACKOFF.build(), waited: Duration::ZERO }
    }
}

impl Backoff {
    /// Waits for the next attempt. Returns false instead if the pauses have used up `timeout`.
    async fn pause(&mut self, timeout: Duration) -> bool {
        let Some(pause) = self.pauses.next().filter(|_| self.waited < timeout) else {
            return false;
        };
        tokio::time::sleep(pause).await;
        self.waited += pause;
        true
    }
}

/// How far a stream of events has been read.
#[derive(Default)]
struct Position {
    last_event: String,
    /// How long the server asked the client to wait before it reconnects to a closed stream.
    retry: Duration,
    backoff: Backoff,
}

impl Bridge<'_> {
    fn session(&self) -> Session {
        self.sessions.current.borrow().clone()
    }

    /// Sends a message to the server, retrying where that is safe. Returns the response if the
    /// message is a request.
    pub(super) async fn deliver(
        &self,
        message: &Message,
        tool: Option<&Listed>,
        outbox: &Outbox,
    ) -> Result<Option<Message>> {
        let (mut backoff, mut reopened) = (Backoff::default(), false);
        loop {
            let session = self.session();
            let outcome = match message.method() {
                Some("initialize") => self.open(message, outbox).await.map(|(session, answer)| {
                    self.sessions.current.send_replace(session);
                    answer
                }),
                _ => self.exchange(message, tool, &session, outbox).await.map(|(_, answer)| answer),
            };
            let Err(RunError::Bridge(failure)) = outcome else {
                if outcome.is_ok() && message.method() == Some("notifications/initialized") {
                    self.sessions.current.send_modify(|session| session.ready = true);
                }
                return outcome;
            };
            let timeout =
                if session.ready { self.config.settings.timeout } else { FIRST_CONNECT_TIMEOUT };
            match &failure {
                BridgeError::SessionEnded if !reopened && message.method().is_some() => {
                    self.reopen(&session, outbox).await?;
                    reopened = true;
                }
                BridgeError::Lost(_) if !message.is_repeatable() => {
                    return Err(BridgeError::NotRepeated(failure.to_string()).into());
                }
                BridgeError::Unreachable(_) | BridgeError::Lost(_)
                    if backoff.pause(timeout).await => {}
                _ => return Err(failure.into()),
            }
        }
    }

    async fn open(
        &self,
        initialize: &Message,
        outbox: &Outbox,
    ) -> Result<(Session, Option<Message>)> {
        let mut outcome = self.exchange(initialize, None, &Session::default(), outbox).await;
        let mut channel = None;
        if may_be_older_transport(&outcome) {
            channel = self.open_channel().await?;
        }
        if let Some(channel) = &channel {
            outcome = self.post(channel, initialize).await.map(|answer| (String::new(), answer));
        }
        let (id, answer) = outcome?;
        let version =
            answer.as_ref().and_then(|answer| answer.value["result"]["protocolVersion"].as_str());
        let (number, version) = (self.session().number + 1, version.unwrap_or_default().to_owned());
        Ok((
            Session {
                number,
                id,
                version,
                initialize: Some(initialize.clone()),
                ready: false,
                channel,
            },
            answer,
        ))
    }

    /// Opens a new session to replace one that the server has forgotten. The editor does not
    /// notice.
    async fn reopen(&self, ended: &Session, outbox: &Outbox) -> Result<()> {
        let _lock = self.sessions.reopening.lock().await;
        if let Some(initialize) =
            ended.initialize.as_ref().filter(|_| self.session().number == ended.number)
        {
            let (session, _) = self.open(initialize, outbox).await?;
            let done = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
            self.exchange(&done.into(), None, &session, outbox).await?;
            self.filter.iter().for_each(|filter| filter.expire());
            self.sessions.current.send_replace(Session { ready: true, ..session });
        }
        Ok(())
    }

    /// Sends `message` in one POST. Returns the session ID from the response's headers, and the
    /// JSON-RPC response if the message is a request.
    async fn exchange(
        &self,
        message: &Message,
        tool: Option<&Listed>,
        session: &Session,
        outbox: &Outbox,
    ) -> Result<(String, Option<Message>)> {
        if let Some(channel) = &session.channel {
            return Ok((String::new(), self.post(channel, message).await?));
        }
        let mut all = session.headers("");
        all.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        all.extend(headers::of(message, tool));
        let response = self.http.send(Method::POST, all, &message.text).await?;
        let (status, id) = (response.status(), header(&response, SESSION).to_owned());
        if status.is_success() && message.request_id().is_none() {
            return Ok((id, None));
        } else if is_stream(&response) {
            let session = if id.is_empty() {
                session.clone()
            } else {
                Session { id: id.clone(), ..session.clone() }
            };
            return Ok((id, Some(self.await_answer(response, message, &session, outbox).await?)));
        }

        let body = self.http.body(response).await?;
        let mut messages = self.parse_answers(Some(message), &body)?;
        let answer = messages.extract_if(.., |answer| answer.answers(message)).next();
        if has_ended(session, status, &body) {
            Err(BridgeError::SessionEnded.into())
        } else if answer.is_some() {
            self.filter_and_send(messages, outbox).await.map(|()| (id, answer))
        } else if status.is_server_error() {
            Err(BridgeError::of_status(status).into())
        } else if let Some((mut refusal, request_id)) =
            messages.pop().filter(|m| m.value["error"].is_object()).zip(message.request_id())
        {
            // A server that rejects a request without parsing it sends no ID, so add the ID.
            refusal.value["id"] = request_id.clone();
            Ok((id, Some(refusal.value.into())))
        } else {
            Err(BridgeError::of_status(status).into())
        }
    }

    /// Parses the messages that the server sent for `request`. Fails if `request` asks for a list
    /// and this one page already exceeds the size limit for a list.
    fn parse_answers(
        &self,
        request: Option<&Message>,
        json: &[u8],
    ) -> Result<Vec<Message>, BridgeError> {
        if request.and_then(Message::method).is_some_and(|method| method.ends_with("/list")) {
            self.config.settings.list_budget().spend(json)?;
        }
        Ok(Message::parse(json, &self.config.settings).unwrap_or_default())
    }

    /// Reads a request's event stream until the response arrives, and resumes the stream if it is
    /// interrupted.
    ///
    /// The server has already received the request. So this function must not return an error such
    /// as `Unreachable`, which would make the caller think that the request was never sent.
    async fn await_answer(
        &self,
        response: Response,
        request: &Message,
        session: &Session,
        outbox: &Outbox,
    ) -> Result<Message> {
        let (mut response, mut position) = (Some(response), Position::default());
        loop {
            if let Some(response) = response
                && let Some(answer) =
                    self.read_events(response, Some(request), &mut position, outbox).await?
            {
                return Ok(answer);
            }
            let lost = || BridgeError::stream_ended().into();
            if position.last_event.is_empty()
                || !position.backoff.pause(self.config.settings.timeout).await
            {
                return Err(lost());
            }
            response = match self.resume(session, &position).await {
                Ok(stream) if is_stream(&stream) => Some(stream),
                Ok(refusal) if !refusal.status().is_server_error() => return Err(lost()),
                _ => None,
            };
        }
    }

    async fn resume(&self, session: &Session, position: &Position) -> Result<Response> {
        tokio::time::sleep(position.retry).await;
        self.http.send(Method::GET, session.headers(&position.last_event), "").await
    }

    /// Forwards a stream's messages to the editor until the stream ends or `request` is answered.
    async fn read_events(
        &self,
        response: Response,
        request: Option<&Message>,
        position: &mut Position,
        outbox: &Outbox,
    ) -> Result<Option<Message>> {
        let mut events = self.http.events(response);
        while let Some(event) = events.next().await {
            let event = match event {
                Err(BridgeError::Lost(_)) => break,
                event => event?,
            };
            if event.event.as_deref() == Some(ENDPOINT_EVENT)
                && request.and_then(Message::method) == Some("initialize")
            {
                return Err(BridgeError::NotMcp.into());
            } else if let Some(id) = event.id {
                (position.last_event, position.backoff) = (id, Backoff::default());
            }
            if let Some(retry) = event.retry {
                position.retry = Duration::from_millis(retry).min(self.config.settings.timeout);
            }
            let data = event.data.filter(|_| event.event.is_none_or(|kind| kind == "message"));
            let mut messages = self.parse_answers(request, data.unwrap_or_default().as_bytes())?;
            let answer =
                request.and_then(|request| messages.extract_if(.., |m| m.answers(request)).next());
            self.filter_and_send(messages, outbox).await?;
            if answer.is_some() {
                return Ok(answer);
            }
        }
        Ok(None)
    }

    /// Forwards the messages that the server sends on its own initiative, in the current session
    /// and in each one that replaces it.
    pub(super) async fn listen(&self, outbox: &Outbox) -> Infallible {
        let mut sessions = self.sessions.current.subscribe();
        loop {
            let session = sessions.borrow_and_update().clone();
            tokio::select! {
                () = self.listen_in(&session, outbox), if session.ready => {
                    drop(sessions.changed().await);
                }
                _ = sessions.changed() => {}
            }
        }
    }

    /// Listens to one session's stream of server-initiated messages. Returns when the session ends,
    /// or if the server does not offer that stream.
    async fn listen_in(&self, session: &Session, outbox: &Outbox) {
        let (mut position, mut has_worked) = (Position::default(), false);
        if let Some(channel) = &session.channel {
            channel.closed().await;
            tokio::time::sleep(FIRST_CONNECT_TIMEOUT).await;
            while self.reopen(session, outbox).await.is_err() {
                position.backoff.pause(Duration::MAX).await;
            }
            return;
        }
        loop {
            match self.resume(session, &position).await {
                Ok(stream) if is_stream(&stream) => {
                    has_worked = true;
                    if let Err(error) = self.read_events(stream, None, &mut position, outbox).await
                    {
                        self.config.reporter.warn(&error.to_string());
                    }
                }
                // Retry, because the server may not have noticed yet that the previous stream
                // closed.
                Ok(busy)
                    if busy.status().is_server_error() || busy.status() == StatusCode::CONFLICT => {
                }
                // Many servers respond with 404 when they do not offer this stream. So a 404 means
                // that the session has ended only if the stream worked earlier.
                Ok(refusal) => {
                    let (status, body) =
                        (refusal.status(), self.http.body(refusal).await.unwrap_or_default());
                    if !(has_worked && has_ended(session, status, &body))
                        || self.reopen(session, outbox).await.is_ok()
                    {
                        return;
                    }
                }
                Err(RunError::Bridge(BridgeError::Unreachable(_) | BridgeError::Lost(_))) => {}
                Err(_) if has_worked => {}
                Err(_) => return,
            }
            position.backoff.pause(Duration::MAX).await;
        }
    }

    pub(super) async fn end_session(&self) {
        let session = self.session();
        if !session.id.is_empty() {
            // Ignore a failure, because the server expires the session by itself eventually.
            let ending = self.http.send(Method::DELETE, session.headers(""), "");
            drop(tokio::time::timeout(FIRST_CONNECT_TIMEOUT, ending).await);
        }
    }
}

/// Whether a server has answered the POST of `initialize` as one with the HTTP+SSE transport may.
fn may_be_older_transport(outcome: &Result<(String, Option<Message>)>) -> bool {
    match outcome {
        Ok((_, answer)) => {
            answer.as_ref().is_some_and(|answer| answer.value["error"]["code"] == SERVER_ERROR)
        }
        Err(RunError::Bridge(BridgeError::Status(status))) => status.is_client_error(),
        Err(error) => matches!(error, RunError::Bridge(BridgeError::NotMcp)),
    }
}

/// Whether a response means that the server has ended the session. The specification uses 404 for
/// that, but servers that follow the official examples use 400.
fn has_ended(session: &Session, status: StatusCode, body: &[u8]) -> bool {
    let mentions_session = || String::from_utf8_lossy(body).to_lowercase().contains("session");
    !session.id.is_empty()
        && (status == StatusCode::NOT_FOUND
            || (status == StatusCode::BAD_REQUEST && mentions_session()))
}
