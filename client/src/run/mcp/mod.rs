//! Talking to a connector: starting it, the handshake, some requests, and stopping it.

mod listing;
mod transport;

use std::future::pending;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use futures_util::FutureExt;
use humantime::format_duration;
use mcpdepot_manifests::connector::Listed;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, CustomRequest, CustomResult, Implementation,
    ProtocolVersion, ServerResult,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

pub(crate) use self::listing::{Listing, MOST_PAGES};
pub(crate) use self::transport::lines;
use super::bridge::Bridge;
use super::plan::Launch;
use crate::client::Client;
use crate::config::ListTooLarge;
use crate::error::{Fault, Result};
use crate::sys::{Drain, Group, Tail, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handshake {
    /// `initialize`, which every revision before 2026-07-28 has.
    Initialize,
    /// `server/discover`, of that revision.
    Discover,
}

/// How a conversation went wrong.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("the connector ended before it had answered ({0})")]
    Ended(ExitStatus),
    #[error("the connector closed its output before it had answered")]
    Closed,
    #[error("the connector did not answer within {}", format_duration(*.0))]
    Silent(Duration),
    #[error("the connector wrote text to stdout, which is for MCP alone: {0:.200}")]
    Text(String),
    #[error("the connector sent a message past the limit (the setting `message_size` raises it)")]
    TooLong,
    #[error(transparent)]
    ListTooLarge(#[from] ListTooLarge),
    #[error("the connector's answer is not MCP: {0}")]
    Malformed(String),
    #[error("the connector refused the handshake: {0}")]
    NoHandshake(String),
    #[error("the connector answered with an error: {message}")]
    Refused { code: i32, message: String },
}

/// The terms of a conversation.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// `None` tries `initialize`, which nearly every server has, and then the newer one.
    pub handshake: Option<Handshake>,
    pub limit: Duration,
    /// Whether text on stdout is an error, as it is to some hosts.
    pub strict: bool,
    pub stderr_size: usize,
}

impl Terms {
    pub(crate) fn within(limit: Duration) -> Self {
        Self { handshake: None, limit, strict: true, stderr_size: process::SHOWN }
    }
}

/// How a conversation went.
pub(crate) struct Conversation<T> {
    pub outcome: Result<T, Trouble>,
    pub handshake: Handshake,
    pub stderr: Tail,
}

impl<T> Conversation<T> {
    pub(crate) fn or_fail(self) -> Result<T> {
        self.outcome.map_err(|trouble| Fault::Connector { trouble, stderr: self.stderr.text })
    }
}

/// A connector that has completed the handshake.
pub(crate) struct Server(Peer<RoleClient>);

impl Server {
    /// The result, exactly as the connector gave it.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<Value, Trouble> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        match self.0.send_request(request).await {
            Ok(ServerResult::CustomResult(CustomResult(result))) => Ok(result),
            Ok(_) => Err(Trouble::Malformed("it answered the handshake twice".to_owned())),
            Err(ServiceError::McpError(error)) => {
                Err(Trouble::Refused { code: error.code.0, message: error.message.into() })
            }
            Err(_) => Err(Trouble::Closed),
        }
    }
}

impl Client {
    /// Starts a connector, does `work` with it, and stops it with all that it started.
    pub(crate) async fn converse<T, F: Future<Output = Result<T, Trouble>>>(
        &self,
        launch: &Launch,
        terms: Terms,
        work: impl Fn(Server) -> F,
    ) -> Result<Conversation<T>> {
        let first = terms.handshake.unwrap_or(Handshake::Initialize);
        let conversation = self.converse_once(launch, first, terms, &work).await?;
        if terms.handshake.is_none() && matches!(conversation.outcome, Err(Trouble::NoHandshake(_)))
        {
            let newer = self.converse_once(launch, Handshake::Discover, terms, &work).await?;
            if !matches!(newer.outcome, Err(Trouble::NoHandshake(_))) {
                return Ok(newer);
            }
        }
        Ok(conversation)
    }

    async fn converse_once<T, F: Future<Output = Result<T, Trouble>>>(
        &self,
        launch: &Launch,
        handshake: Handshake,
        terms: Terms,
        work: impl Fn(Server) -> F,
    ) -> Result<Conversation<T>> {
        let talk = async |input, output| {
            let stdio = transport::Stdio::new(input, output, &self.settings, terms.strict);
            let noticed = stdio.trouble.clone();
            let talk = async {
                let service = greet(stdio, handshake).await?;
                work(Server(service.peer().clone())).await
            };
            let outcome = tokio::time::timeout(terms.limit, talk).await;
            let outcome = outcome.unwrap_or(Err(Trouble::Silent(terms.limit)));
            outcome.map_err(|trouble| noticed.get().cloned().unwrap_or(trouble))
        };
        let (outcome, status, stderr) = match launch {
            Launch::Program(program) => {
                let mut group = Group::spawn(&mut program.command()?.into())?;
                let stderr = Drain::new(group.child.stderr.take(), terms.stderr_size);
                let pipes = group.child.stdin.take().zip(group.child.stdout.take());
                let (input, output) = pipes.ok_or(io::Error::from(io::ErrorKind::BrokenPipe))?;
                let outcome = talk(Box::new(input), Box::new(output)).await;
                (outcome, group.stop().await, stderr.finish().await)
            }
            Launch::Remote(endpoint) => {
                let bridge = Bridge::new(self, endpoint, false)?;
                let [(input, requests), (output, answers)] =
                    [(); 2].map(|()| tokio::io::duplex(64 * 1024));
                let outcome = tokio::select! {
                    outcome = talk(Box::new(input), Box::new(output)) => outcome,
                    // The conversation may have closed the streams, and still has to say why.
                    never = bridge.serve(requests, answers).then(|_| pending()) => never,
                };
                if let Some(fault) = bridge.close().await.filter(|_| outcome.is_err()) {
                    return Err(fault);
                }
                (outcome, None, Tail::default())
            }
        };
        let secrets = launch.secrets();
        let outcome = outcome.map_err(|trouble| match trouble {
            Trouble::Closed => status.map_or(Trouble::Closed, Trouble::Ended),
            Trouble::Text(text) => Trouble::Text(secrets.redact(&text)),
            Trouble::Malformed(why) => Trouble::Malformed(secrets.redact(&why)),
            Trouble::NoHandshake(why) => Trouble::NoHandshake(secrets.redact(&why)),
            Trouble::Refused { code, message } => {
                Trouble::Refused { code, message: secrets.redact(&message) }
            }
            other => other,
        });
        Ok(Conversation { outcome, handshake, stderr: secrets.redact_tail(stderr) })
    }

    /// The tools that a connector lists now, without any secret that they repeat.
    pub(crate) async fn live_tools(&self, launch: &Launch) -> Result<Vec<Listed>> {
        let terms = Terms::within(self.settings.probe_timeout);
        let mut tools = json!(self.converse(launch, terms, Listing::of).await?.or_fail()?.tools);
        launch.secrets().redact_json(&mut tools);
        Ok(serde_json::from_value(tools).map_err(io::Error::from)?)
    }
}

async fn greet(
    stdio: transport::Stdio,
    handshake: Handshake,
) -> Result<rmcp::service::RunningService<RoleClient, ClientConfig>, Trouble> {
    let ourselves = Implementation::new("mcpdepot", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), ourselves)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let mode = match handshake {
        Handshake::Initialize => ClientLifecycleMode::Initialize,
        Handshake::Discover => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
    };
    config.serve_with_lifecycle(stdio, mode).await.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => Trouble::NoHandshake(error.message.into()),
        ClientInitializeError::ConnectionClosed(_)
        | ClientInitializeError::TransportError { .. } => Trouble::Closed,
        other => Trouble::NoHandshake(other.to_string()),
    })
}
