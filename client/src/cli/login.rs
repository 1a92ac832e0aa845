//! `mcpdepot login`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context as _;
use mcpdepot_manifests::Registry;
use serde_json::json;

use super::prompt::{read_piped_secret, read_secret};
use super::token::Limits;
use super::{Context, browser, hinted};
use crate::account::{LoggedIn, LoginMethod, log_in};
use crate::oci::{Credential, LoginKey};
use crate::sys::{blocking, variable};

/// How long to wait for a piped token with `--no-browser` or over SSH, where standard input may be
/// a pipe that stays open and empty.
const PIPE_TIMEOUT: Duration = Duration::from_secs(2);

/// Log in to a registry, and make it your default registry
///
/// If the registry has an identity provider, you sign in with your browser. Otherwise, type your
/// token or password at the prompt. A token that you pipe to standard input is always used.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot login depot.example.com
  mcpdepot login depot.example.com < token.txt
  mcpdepot login depot.example.com --key ~/.ssh/id_ed25519 --username alice")]
pub(super) struct Login {
    /// The registry to log in to [default: your default registry]
    #[arg(value_name = "HOST")]
    host: Option<Registry>,
    /// Your user name, which registries other than mcpdepot need. With --key, this is the name that
    /// you ask the administrator to approve
    #[arg(long, short, alias = "user", value_name = "NAME")]
    username: Option<String>,
    /// Log in with an OpenSSH ed25519 key. If you give no FILE, mcpdepot creates a key and keeps it
    /// for you
    #[arg(long, value_name = "FILE")]
    key: Option<Option<PathBuf>>,
    #[command(flatten)]
    limits: Limits,
    /// Do not change your default registry
    #[arg(long)]
    no_default: bool,
    /// Show a code to enter in a browser on any machine, without opening one here
    #[arg(long)]
    no_browser: bool,
    /// Ask for a token even if the registry has an identity provider
    #[arg(long, aliases = ["token-stdin", "password-stdin"])]
    with_token: bool,
}

impl Login {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        let (registry, scope) = (client.config.registry(self.host.as_ref()), self.limits.scope());
        let failed = || format!("cannot log in to {registry}");
        let method = if let Some(file) = &self.key {
            let mut key = match file {
                Some(file) => LoginKey::read(file)?,
                None => LoginKey::read_or_generate(&client.config.home.login_key())?,
            };
            if key.has_passphrase() {
                key = key.unlock(&read_secret("The key's passphrase")?)?;
            }
            let user = self.username.as_deref().map(str::parse).transpose()?;
            LoginMethod::Key { key: key.into(), scope, user }
        } else if scope.is_unlimited() {
            self.token_or_browser(context, &registry).await?
        } else {
            return Err(hinted(
                "--namespace and --action can be used only with --key",
                "to get a limited token, run `mcpdepot token create`",
            ));
        };
        let logged_in =
            log_in(&client.config, &client.registries, &registry, method, !self.no_default).await;
        let LoggedIn { user, is_new_default } = logged_in.with_context(failed)?;
        if is_new_default {
            let unless = variable("MCPDEPOT_REGISTRY").map(|_| ", once MCPDEPOT_REGISTRY is unset");
            terminal
                .note(format!("Your default registry is now {registry}{}.", unless.unwrap_or("")));
        }
        let user = user.map(|user| user.to_string()).or(self.username);
        let name = user.as_ref().map(|user| format!(" as {user}")).unwrap_or_default();
        terminal.result(
            &json!({ "registry": registry, "user": user }),
            [format!("Logged in to {registry}{name}")],
        )
    }

    async fn token_or_browser(
        &self,
        Context { client, terminal }: &Context,
        registry: &Registry,
    ) -> anyhow::Result<LoginMethod> {
        let with = |secret: String| {
            let username = self.username.clone();
            LoginMethod::Credential(Credential { username, ..Credential::token(&secret) })
        };
        let ask = || read_secret(&format!("Token or password for {registry}")).map(with);
        if self.with_token || self.username.is_some() {
            return ask();
        }
        let may_be_idle = self.no_browser || browser::is_over_ssh();
        let timeout = if may_be_idle { PIPE_TIMEOUT } else { Duration::MAX };
        let mut piped = std::pin::pin!(blocking(read_piped_secret));
        let early = tokio::time::timeout(timeout, &mut piped).await.ok().transpose()?;
        if let Some(Some(secret)) = early {
            return Ok(with(secret));
        }
        let login = client.registries.begin_browser_login(registry).await;
        let Some(login) = login.with_context(|| format!("cannot log in to {registry}"))? else {
            let late = if early.is_none() { piped.await? } else { None };
            return late.map_or_else(ask, |secret| Ok(with(secret)));
        };
        let (page, code) = (login.page(), login.code());
        terminal.print_stderr(&format!("To log in, open {page} and enter the code {code}"));
        if !self.no_browser && browser::open(&format!("{page}?code={code}")) {
            terminal.note("Opening that page in your browser.");
        }
        Ok(LoginMethod::Browser(login.into()))
    }
}
