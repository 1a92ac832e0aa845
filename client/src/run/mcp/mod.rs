//! Runs an MCP session with a connector: starts it, performs the handshake, sends requests, and
//! stops it.

mod listing;
mod transport;

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use humantime::format_duration;
use mcpdepot_manifests::connector::Listed;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, CustomRequest, CustomResult, Implementation,
    ProtocolVersion, ServerResult,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};

pub(crate) use self::listing::Listing;
pub(crate) use self::transport::lines;
use super::Launcher;
use super::error::{Result, RunError};
use super::plan::LaunchPlan;
use super::start::Stopped;
use crate::config::ListTooLarge;
use crate::sys::{Tail, process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Handshake {
    /// `initialize`, which every MCP revision before 2026-07-28 uses.
    Initialize,
    /// `server/discover`, which revision 2026-07-28 uses.
    Discover,
}

/// The ways in which an MCP session can fail.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum McpError {
    #[error("the connector exited before it answered ({0})")]
    Ended(ExitStatus),
    #[error("the connector closed its output before it answered")]
    Closed,
    #[error("the connector did not answer within {}", format_duration(*.0))]
    Silent(Duration),
    #[error("the connector wrote non-MCP text to stdout: {0:.200}")]
    Text(String),
    #[error(
        "the connector sent a message that is too large (raise the setting `message_size` to \
         allow it)"
    )]
    TooLong,
    #[error(transparent)]
    ListTooLarge(#[from] ListTooLarge),
    #[error("the connector's response is not valid MCP: {0}")]
    Malformed(String),
    #[error("the connector refused the handshake: {0}")]
    NoHandshake(String),
    #[error("the connector answered with an error: {message}")]
    Refused { code: i32, message: String },
}

impl From<serde_json::Error> for McpError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// Options for an MCP session.
#[derive(Clone, Copy)]
pub(crate) struct SessionOptions {
    /// The handshake to use. `None` tries `initialize`, which nearly every server supports, and
    /// then `server/discover`.
    pub handshake: Option<Handshake>,
    pub limit: Duration,
    /// Whether non-MCP text on stdout is an error, as it is for some editors.
    pub strict: bool,
    pub stderr_size: usize,
}

impl SessionOptions {
    pub(crate) fn within(limit: Duration) -> Self {
        Self { handshake: None, limit, strict: true, stderr_size: process::MAX_OUTPUT_SHOWN }
    }
}

/// The result of an MCP session, with the handshake that was used and the end of the connector's
/// stderr.
pub(crate) struct SessionOutcome<T> {
    pub outcome: Result<T, McpError>,
    pub handshake: Handshake,
    pub stderr: Tail,
}

impl<T> SessionOutcome<T> {
    pub(crate) fn or_fail(self) -> Result<T> {
        self.outcome.map_err(|error| RunError::Connector { error, stderr: self.stderr.text })
    }
}

/// A session with a connector that has completed the handshake.
pub(crate) struct McpSession(Peer<RoleClient>);

impl McpSession {
    /// Sends a request, and returns the JSON of its result, exactly as the connector sent it.
    pub(crate) async fn request(&self, method: &str, params: Value) -> Result<String, McpError> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params)));
        match self.0.send_request(request).await {
            Ok(ServerResult::CustomResult(CustomResult(Value::String(result)))) => Ok(result),
            Ok(_) => Err(McpError::Malformed("it answered the handshake twice".to_owned())),
            Err(ServiceError::McpError(error)) => {
                Err(McpError::Refused { code: error.code.0, message: error.message.into() })
            }
            Err(_) => Err(McpError::Closed),
        }
    }
}

impl Launcher {
    /// Starts a connector, runs `work` in a session with it, and then stops the connector and every
    /// process that it started.
    pub(crate) async fn with_session<T, F: Future<Output = Result<T, McpError>>>(
        &self,
        launch: &LaunchPlan,
        session_options: SessionOptions,
        work: impl Fn(McpSession) -> F,
    ) -> Result<SessionOutcome<T>> {
        let first = session_options.handshake.unwrap_or(Handshake::Initialize);
        let session = self.try_session(launch, first, session_options, &work).await?;
        if session_options.handshake.is_none()
            && matches!(session.outcome, Err(McpError::NoHandshake(_)))
        {
            let newer =
                self.try_session(launch, Handshake::Discover, session_options, &work).await?;
            if !matches!(newer.outcome, Err(McpError::NoHandshake(_))) {
                return Ok(newer);
            }
        }
        Ok(session)
    }

    async fn try_session<T, F: Future<Output = Result<T, McpError>>>(
        &self,
        launch: &LaunchPlan,
        handshake: Handshake,
        session_options: SessionOptions,
        work: impl Fn(McpSession) -> F,
    ) -> Result<SessionOutcome<T>> {
        let (server, input, output) = self.start(launch, session_options.stderr_size, false)?;
        let stdio =
            transport::Stdio::new(input, output, &self.config.settings, session_options.strict);
        let transport_error = stdio.error.clone();
        let session = async {
            let service = handshake_with(stdio, handshake).await?;
            work(McpSession(service.peer().clone())).await
        };
        let outcome = tokio::time::timeout(session_options.limit, session).await;
        let outcome = outcome.unwrap_or(Err(McpError::Silent(session_options.limit)));
        let outcome = outcome.map_err(|error| transport_error.get().cloned().unwrap_or(error));

        let Stopped { status, stderr, failure } = server.stop().await;
        if let Some(error) = failure.filter(|_| outcome.is_err()) {
            return Err(error);
        }
        let secrets = launch.secrets();
        let outcome = outcome.map_err(|error| match error {
            McpError::Closed => status.map_or(McpError::Closed, McpError::Ended),
            McpError::Text(text) => McpError::Text(secrets.redact(&text)),
            McpError::Malformed(why) => McpError::Malformed(secrets.redact(&why)),
            McpError::NoHandshake(why) => McpError::NoHandshake(secrets.redact(&why)),
            McpError::Refused { code, message } => {
                McpError::Refused { code, message: secrets.redact(&message) }
            }
            other => other,
        });
        Ok(SessionOutcome { outcome, handshake, stderr })
    }

    /// Returns the tools that a connector currently lists, with any secrets in them redacted.
    pub(crate) async fn live_tools(&self, launch: &LaunchPlan) -> Result<Vec<Listed>> {
        let session_options = SessionOptions::within(self.config.settings.probe_timeout);
        let mut tools =
            json!(self.with_session(launch, session_options, Listing::of).await?.or_fail()?.tools);
        launch.secrets().redact_json(&mut tools);
        Ok(serde_json::from_value(tools).map_err(io::Error::from)?)
    }
}

async fn handshake_with(
    stdio: transport::Stdio,
    handshake: Handshake,
) -> Result<rmcp::service::RunningService<RoleClient, ClientConfig>, McpError> {
    let client_info = Implementation::new("mcpdepot", env!("CARGO_PKG_VERSION"));
    let config = ClientConfig::new(ClientCapabilities::default(), client_info)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
    let mode = match handshake {
        Handshake::Initialize => ClientLifecycleMode::Initialize,
        Handshake::Discover => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
    };
    config.serve_with_lifecycle(stdio, mode).await.map_err(|error| match error {
        ClientInitializeError::JsonRpcError(error) => McpError::NoHandshake(error.message.into()),
        ClientInitializeError::ConnectionClosed(_)
        | ClientInitializeError::TransportError { .. } => McpError::Closed,
        other => McpError::NoHandshake(other.to_string()),
    })
}
