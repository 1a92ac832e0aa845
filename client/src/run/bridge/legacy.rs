//! The HTTP+SSE transport of MCP revision 2024-11-05. One event stream carries everything that the
//! server sends, and its first event names the URL to post messages to. The session lasts for as
//! long as that stream.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde_json::value::RawValue;
use sse_stream::Sse;
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

use super::http::is_stream;
use super::message::Message;
use super::{Bridge, BridgeError, Outbox};
use crate::run::error::Result;

pub(super) const ENDPOINT_EVENT: &str = "endpoint";
/// A server of the newer transport may open a stream too, and never name an endpoint.
const ENDPOINT_TIMEOUT: Duration = Duration::from_secs(5);

/// A request's ID, and where its response is expected.
type Waiter = (String, oneshot::Sender<Result<Message>>);

/// The sending side of a session.
#[derive(Clone)]
pub(super) struct Channel {
    url: Url,
    waiters: mpsc::UnboundedSender<Waiter>,
}

/// The receiving side of a session. Dropping it fails the requests that still wait.
struct Stream {
    events: BoxStream<'static, Result<Sse, BridgeError>>,
    waiters: mpsc::UnboundedReceiver<Waiter>,
    waiting: HashMap<String, oneshot::Sender<Result<Message>>>,
}

/// Hands each new stream to [`Bridge::read_streams`].
#[derive(Default)]
pub(super) struct Streams {
    next: Mutex<Option<Stream>>,
    opened: Notify,
}

impl Channel {
    /// Waits until the session's stream has ended.
    pub(super) async fn closed(&self) {
        self.waiters.closed().await;
    }
}

impl Stream {
    /// Fails the request that an unreadable event answers, which would otherwise wait for ever.
    fn fail_request_of(&mut self, data: &str) {
        let fields: HashMap<String, &RawValue> = serde_json::from_str(data).unwrap_or_default();
        if let Some(waiter) = fields.get("id").and_then(|id| self.waiting.remove(id.get())) {
            drop(waiter.send(Err(BridgeError::NotMcp.into())));
        }
    }

    fn accept_waiters(&mut self) {
        self.waiting.retain(|_, waiter| !waiter.is_closed());
        self.waiting.extend(std::iter::from_fn(|| self.waiters.try_recv().ok()));
    }
}

impl Bridge<'_> {
    /// Opens a session. Returns `None` if the server does not use this transport.
    pub(super) async fn open_channel(&self) -> Result<Option<Channel>> {
        let first_event = async {
            let accept =
                HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("text/event-stream"))]);
            let response = self.http.send(Method::GET, accept, "").await?;
            let Some(mut events) = is_stream(&response).then(|| self.http.events(response)) else {
                return Ok(None);
            };
            while let Some(Sse { event, data, .. }) = events.next().await.transpose()? {
                if event.as_deref() == Some(ENDPOINT_EVENT) {
                    return Result::<_>::Ok(Some((data.unwrap_or_default(), events)));
                }
            }
            Ok(None)
        };
        let first_event = tokio::time::timeout(ENDPOINT_TIMEOUT, first_event).await;
        let Some((address, events)) = first_event.unwrap_or(Ok(None))? else { return Ok(None) };
        // The credentials go with every message.
        let url = self.endpoint.url.join(address.trim()).ok();
        let url = url.filter(|url| url.origin() == self.endpoint.url.origin());
        let url = url.ok_or(BridgeError::ForeignEndpoint)?;

        let (sender, waiters) = mpsc::unbounded_channel();
        *self.streams.next.lock().await = Some(Stream { events, waiters, waiting: HashMap::new() });
        self.streams.opened.notify_one();
        Ok(Some(Channel { url, waiters: sender }))
    }

    /// Sends `message`, and returns the response if it is a request.
    pub(super) async fn post(
        &self,
        channel: &Channel,
        message: &Message,
    ) -> Result<Option<Message>> {
        let (waiter, answer) = oneshot::channel();
        let is_open = match message.request_id() {
            Some(id) => channel.waiters.send((id.to_string(), waiter)).is_ok(),
            None => !channel.waiters.is_closed(),
        };
        if !is_open {
            return Err(BridgeError::SessionEnded.into());
        }
        let json =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let failure = match self
            .http
            .send_to(&channel.url, Method::POST, json, &message.text)
            .await?
            .status()
        {
            status if status.is_success() && message.request_id().is_none() => return Ok(None),
            status if status.is_success() => match answer.await {
                Ok(answer) => return answer.map(Some),
                Err(_) => BridgeError::stream_ended(),
            },
            StatusCode::NOT_FOUND => BridgeError::SessionEnded,
            status => BridgeError::of_status(status),
        };
        Err(failure.into())
    }

    /// Reads the stream of each session, until the next session opens.
    pub(super) async fn read_streams(&self, outbox: &Outbox) -> Infallible {
        loop {
            let next = self.streams.next.lock().await.take();
            let Some(mut stream) = next else {
                self.streams.opened.notified().await;
                continue;
            };
            let replaced = async {
                while self.streams.next.lock().await.is_none() {
                    self.streams.opened.notified().await;
                }
            };
            tokio::select! {
                () = self.read_stream(&mut stream, outbox) => {}
                () = replaced => {}
            }
        }
    }

    async fn read_stream(&self, stream: &mut Stream, outbox: &Outbox) {
        while let Some(event) = stream.events.next().await {
            stream.accept_waiters();
            let data = match event {
                Ok(event) => {
                    event.data.filter(|_| event.event.is_none_or(|kind| kind == "message"))
                }
                Err(BridgeError::TooLong) => {
                    let waiters = stream.waiting.drain().map(|(_, waiter)| waiter);
                    return waiters
                        .for_each(|waiter| drop(waiter.send(Err(BridgeError::TooLong.into()))));
                }
                Err(_) => return,
            };
            let data = data.unwrap_or_default();
            let Some(messages) = Message::parse(data.as_bytes(), &self.config.settings) else {
                stream.fail_request_of(&data);
                continue;
            };
            for message in messages {
                let id = message.method().is_none().then(|| message.value["id"].to_string());
                if let Some(waiter) = id.and_then(|id| stream.waiting.remove(&id)) {
                    drop(waiter.send(Ok(message)));
                } else if let Err(error) = self.filter_and_send([message], outbox).await {
                    self.config.reporter.warn(&error.to_string());
                }
            }
        }
    }
}
