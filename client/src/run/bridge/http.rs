//! Sends individual HTTP requests to a remote connector with its credentials, and reads the
//! responses and their event streams.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, WWW_AUTHENTICATE};
use reqwest::redirect::Policy;
use reqwest::{Method, Response, StatusCode, Url};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::json;
use sse_stream::{Sse, SseStream};

use super::{BridgeError, Endpoint, is_loopback};
use crate::config::Config;
use crate::oci::USER_AGENT;
use crate::run::error::{Result, RunError};
use crate::run::oauth::Tokens;
use crate::run::plan::MissingRequirement;

/// How long an idle connection is kept for reuse. This is shorter than any server's idle timeout,
/// because a request that is sent just as the server closes the connection looks the same as a
/// request whose response was lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct HttpTransport<'a> {
    http: reqwest::Client,
    endpoint: &'a Endpoint,
    /// `None` if the connector has an `Authorization` header of its own.
    tokens: Option<Tokens>,
    max_size: u64,
}

impl<'a> HttpTransport<'a> {
    pub(super) fn new(config: &Config, endpoint: &'a Endpoint) -> Result<Self> {
        let builder = config
            .settings
            .roots()?
            .http_client()
            // A load balancer may use a cookie to keep a session on one server.
            .cookie_store(true)
            .user_agent(USER_AGENT)
            .redirect(within_origin())
            .connect_timeout(config.settings.timeout)
            .pool_idle_timeout(IDLE_TIMEOUT);
        let http = if is_loopback(&endpoint.url) { builder.no_proxy() } else { builder }.build();
        let owner =
            endpoint.owner.as_ref().filter(|_| !endpoint.headers.contains_key(AUTHORIZATION));
        Ok(Self {
            http: http.map_err(|error| BridgeError::Unreachable(root_cause(&error)))?,
            endpoint,
            tokens: owner.map(|owner| Tokens::new(config, &owner.owner, &endpoint.url)),
            max_size: config.settings.message_size.0,
        })
    }

    /// Sends a request. If the server responds with 401 or 403 and a different token can be obtained,
    /// sends the request once more with that token.
    pub(super) async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: &str,
    ) -> Result<Response> {
        self.send_to(&self.endpoint.url, method, headers, body).await
    }

    /// Like [`Self::send`], for another `url` of the same origin.
    pub(super) async fn send_to(
        &self,
        url: &Url,
        method: Method,
        headers: HeaderMap,
        body: &str,
    ) -> Result<Response> {
        let attempt = async |token: &Option<String>| {
            let request = self.http.request(method.clone(), url.clone());
            let mut request =
                request.headers(self.endpoint.headers.clone()).headers(headers.clone());
            if let Some(token) = token {
                request = request.bearer_auth(token);
            }
            if !body.is_empty() {
                request = request.body(body.to_owned());
            }
            request.send().await.map_err(failed)
        };
        let token = self.token(None).await?;
        let mut response = attempt(&token).await?;
        let fresh = match (response.status(), &self.tokens) {
            (StatusCode::UNAUTHORIZED, _) => self.token(token.as_deref()).await?,
            // A refresh gives no more scopes, but the user may have logged in again with more.
            (StatusCode::FORBIDDEN, Some(tokens)) => {
                tokens.forget().await;
                tokens.access(None).await?
            }
            _ => None,
        };
        if fresh.is_some() && fresh != token {
            response = attempt(&fresh).await?;
        }
        self.check_status(response)
    }

    async fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        tokens.access(refused).await
    }

    fn check_status(&self, response: Response) -> Result<Response> {
        let challenge = WWWAuthenticateParams::parse(
            header(&response, WWW_AUTHENTICATE.as_str()),
            &self.endpoint.url,
        );
        let (status, owner) =
            (response.status(), self.tokens.as_ref().and(self.endpoint.owner.as_ref()));
        // If a connector with a key gets no challenge, the key is more likely wrong than not enough.
        let has_key = !self.endpoint.secrets.is_empty();
        let owner = owner.filter(|_| !has_key || response.headers().contains_key(WWW_AUTHENTICATE));
        let scopes = challenge.is_insufficient_scope().then_some(challenge.scope).flatten();
        match (
            status == StatusCode::UNAUTHORIZED
                || (status == StatusCode::FORBIDDEN && scopes.is_some()),
            owner,
        ) {
            (true, Some(owner)) => Err(RunError::Needs(vec![MissingRequirement::Authorization {
                connector: owner.identity.clone(),
                scopes,
            }])),
            (true, None) => Err(BridgeError::Credentials(status).into()),
            _ if status.is_redirection() => Err(BridgeError::Redirect.into()),
            _ => Ok(response),
        }
    }

    pub(super) async fn body(&self, mut response: Response) -> Result<Vec<u8>, BridgeError> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend_from_slice(&chunk);
            if body.len() as u64 > self.max_size {
                return Err(BridgeError::TooLong);
            }
        }
        Ok(body)
    }

    /// Returns a response's server-sent events. An event that exceeds the size limit is an error.
    pub(super) fn events(
        &self,
        response: Response,
    ) -> BoxStream<'static, Result<Sse, BridgeError>> {
        let (max_size, pending) = (self.max_size, Arc::new(AtomicU64::new(0)));
        let counted = Arc::clone(&pending);
        let bytes = response.bytes_stream().map_err(lost).and_then(move |chunk| {
            let fits = counted.fetch_add(chunk.len() as u64, Ordering::Relaxed) <= max_size;
            std::future::ready(if fits { Ok(chunk) } else { Err(BridgeError::TooLong) })
        });
        let checked =
            move |event: Result<Sse, sse_stream::Error>| match pending.swap(0, Ordering::Relaxed) {
                length if length > max_size => Err(BridgeError::TooLong),
                _ => event
                    .map_err(|_| BridgeError::Lost("the event stream was interrupted".to_owned())),
            };
        SseStream::from_bytes_stream(bytes).map(checked).boxed()
    }
}

/// Follows only 307 and 308 redirects within the same origin. After a redirect with any other
/// status, the server may already have carried out the request.
pub(crate) fn within_origin() -> Policy {
    Policy::custom(|to| {
        let is_same = to.previous().iter().all(|earlier| earlier.origin() == to.url().origin());
        let is_harmless = is_same && matches!(to.status().as_u16(), 307 | 308);
        if is_harmless && to.previous().len() < 5 { to.follow() } else { to.stop() }
    })
}

/// Begins a handshake with no token, and returns the challenge that the server refuses it with.
/// Many servers send theirs only in answer to a POST.
pub(crate) async fn challenge(config: &Config, endpoint: &Endpoint) -> Result<Option<String>> {
    let client = json!({ "name": "mcpdepot", "version": env!("CARGO_PKG_VERSION") });
    let params =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let request = HttpTransport::new(config, endpoint)?
        .http
        .post(endpoint.url.clone())
        .timeout(config.settings.timeout)
        .headers(endpoint.headers.clone())
        .header(ACCEPT, "application/json, text/event-stream")
        .json(&json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }));
    let response = request.send().await.map_err(failed)?;
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).into_iter();
    let challenges: Vec<_> = challenges.flat_map(|value| value.to_str()).collect();
    Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| challenges.join(", ")))
}

/// Returns a header's value, or an empty string if the header is missing or is not text.
pub(super) fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn is_stream(response: &Response) -> bool {
    response.status().is_success()
        && header(response, CONTENT_TYPE.as_str()).starts_with("text/event-stream")
}

fn failed(error: reqwest::Error) -> BridgeError {
    match error.is_connect() {
        true => BridgeError::Unreachable(root_cause(&error.without_url())),
        false => lost(error),
    }
}

fn lost(error: reqwest::Error) -> BridgeError {
    BridgeError::Lost(root_cause(&error.without_url()))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
