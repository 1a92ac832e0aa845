//! `mcpdepot login`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Registry;
use serde_json::json;

use super::prompt::read_secret;
use super::token::Limits;
use super::{Context, hinted};
use crate::account::{LoggedIn, LoginMethod, log_in};
use crate::oci::{Credential, LoginKey};
use crate::sys::variable;

/// Log in to a registry, and make it your default registry
///
/// Type the token or password at the prompt, or pipe it to standard input.
#[derive(clap::Args)]
#[command(after_help = "Examples:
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
    /// Accepted for compatibility with `docker login`, and has no effect. Standard input is read
    /// whenever it is not a terminal.
    #[arg(long, alias = "token-stdin", hide = true)]
    password_stdin: bool,
}

impl Login {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (registry, scope) = (client.config.registry(self.host.as_ref()), self.limits.scope());
        let method = if let Some(file) = self.key {
            let mut key = match file {
                Some(file) => LoginKey::read(&file)?,
                None => LoginKey::read_or_generate(&client.config.home.login_key())?,
            };
            if key.has_passphrase() {
                key = key.unlock(&read_secret("The key's passphrase")?)?;
            }
            let user = self.username.as_deref().map(str::parse).transpose()?;
            LoginMethod::Key { key: key.into(), scope, user }
        } else if scope.is_unlimited() {
            let secret = read_secret(&format!("Token or password for {registry}"))?;
            LoginMethod::Credential(Credential {
                username: self.username.clone(),
                ..Credential::token(&secret)
            })
        } else {
            return Err(hinted(
                "--namespace and --action can be used only with --key",
                "to get a limited token, run `mcpdepot token create`",
            ));
        };
        let logged_in =
            log_in(&client.config, &client.registries, &registry, method, !self.no_default).await;
        let LoggedIn { user, is_new_default } =
            logged_in.with_context(|| format!("cannot log in to {registry}"))?;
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
}
