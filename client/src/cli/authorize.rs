//! `mcpdepot authorize`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Context as _;
use reqwest::Url;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::start::{ConnectorArg, Variables};
use super::terminal::Terminal;
use super::{Context, browser};
use crate::config::Secret;
use crate::run::{Callback, OAuthError, Request};
use crate::sys::variable;

const BROWSER_TIMEOUT: Duration = Duration::from_mins(10);

/// Log in to a remote connector with OAuth, and store its tokens in the vault
///
/// This opens your browser. Over SSH or in a container, open the printed address in a browser on
/// any machine. After you log in, copy the address that the browser ends up at, and paste it into
/// the terminal.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot authorize acme/mcp/tracker")]
pub(super) struct Authorize {
    /// The remote connector, or its folder
    #[arg(value_name = "REF|DIR")]
    subject: ConnectorArg,
    /// Use an OAuth client that is already registered with the provider. Put the client's secret in
    /// MCPDEPOT_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// The OAuth scopes to request [default: those that the connector or its server names]
    #[arg(long, value_name = "SCOPE", value_delimiter = ' ')]
    scope: Vec<String>,
    /// Where the browser is redirected after you log in: HOST:PORT, or a full URL
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0", value_parser = callback)]
    callback: Url,
    /// Print the login address, without opening a browser
    #[arg(long)]
    no_browser: bool,
    /// Allow the MCP server to name an authorization server that has a private network address
    #[arg(long)]
    private_network: bool,
    #[command(flatten)]
    variables: Variables,
}

fn callback(text: &str) -> Result<Url, &'static str> {
    let full_url =
        if text.contains("://") { text.to_owned() } else { format!("http://{text}/callback") };
    let url = Url::parse(&full_url).ok().filter(|url| url.scheme() == "http");
    url.ok_or(
        "expected an address such as 127.0.0.1:8976, or an http URL such as \
         http://localhost:8976/callback",
    )
}

impl Authorize {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (pulled, options) =
            self.subject.pull_to_configure(client, self.variables.into()).await?;
        let failed = || format!("cannot authorize {}", pulled.identity);
        let callback = Callback::at(self.callback).await?;
        let request = Request {
            redirect_uri: callback.url.to_string(),
            client_id: self.client_id,
            client_secret: variable("MCPDEPOT_CLIENT_SECRET").as_deref().map(Secret::trimmed),
            scopes: self.scope,
            is_private: self.private_network,
        };
        let pending = client
            .launcher
            .begin_authorizing(&pulled, options, request)
            .await
            .with_context(failed)?;

        terminal.print_stderr(
            "Open this address to log in. If the browser cannot reach this machine afterwards, \
             copy the address that it ends up at and paste it here.",
        );
        terminal.print_stderr(pending.url.as_str());
        if !self.no_browser && io::stdin().is_terminal() {
            // A failure is ignored, because the user can still open the printed address.
            browser::open(pending.url.as_str());
        }
        let answer = tokio::select! {
            answer = callback.answer() => answer?,
            Some(answer) = read_pasted_url(terminal) => answer,
            () = tokio::time::sleep(BROWSER_TIMEOUT) => return Err(OAuthError::NoAnswer.into()),
        };
        let scopes =
            client.launcher.finish_authorizing(pending, &answer).await.with_context(failed)?;
        let connector = pulled.identity.to_string();
        terminal.result(
            &json!({ "connector": connector, "scopes": scopes }),
            [format!("Authorized {connector}")],
        )
    }
}

async fn read_pasted_url(terminal: &Terminal) -> Option<Url> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        // Only the query is needed. The rest may not be a valid URL, because an address bar can
        // hide the scheme.
        let query = line.trim().trim_matches(['"', '\'']).split_once('?').map(|(_, query)| query);
        match query.and_then(|query| Url::parse(&format!("http://localhost/?{query}")).ok()) {
            Some(url) if Callback::is_answer(&url) => return Some(url),
            _ if line.trim().is_empty() => {}
            _ => terminal.print_stderr(
                "That is not the right address. Paste the one that contains `code=`.",
            ),
        }
    }
}
