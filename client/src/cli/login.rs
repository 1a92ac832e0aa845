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

/// Save a login for a registry, and make that the default one
///
/// The token or password is asked for, or read from standard input.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot login depot.example.com < token.txt
  mcpdepot login depot.example.com --key ~/.ssh/id_ed25519 --username alice")]
pub(super) struct Login {
    /// The registry [default: the default registry]
    #[arg(value_name = "HOST")]
    host: Option<Registry>,
    /// Your name there. Other registries need it; with --key it tells the administrator who asks
    #[arg(long, short, alias = "user", value_name = "NAME")]
    username: Option<String>,
    /// Sign in with an OpenSSH ed25519 key. With no FILE, one is made and kept for you
    #[arg(long, value_name = "FILE")]
    key: Option<Option<PathBuf>>,
    #[command(flatten)]
    limits: Limits,
    /// Leave the default registry as it is
    #[arg(long)]
    no_default: bool,
    /// For those used to docker. Standard input is read whenever it is not a terminal.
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
                "--namespace and --action go with --key",
                "`token create` makes a limited token",
            ));
        };
        let logged_in =
            log_in(&client.config, &client.registries, &registry, method, !self.no_default).await;
        let LoggedIn { user, is_new_default } =
            logged_in.with_context(|| format!("cannot log in to {registry}"))?;
        if is_new_default {
            let unless = variable("MCPDEPOT_REGISTRY").map(|_| ", once MCPDEPOT_REGISTRY is unset");
            terminal.note(format!(
                "References with no host now point to {registry}{}.",
                unless.unwrap_or("")
            ));
        }
        let user = user.map(|user| user.to_string()).or(self.username);
        let name = user.as_ref().map(|user| format!(" as {user}")).unwrap_or_default();
        terminal.result(
            &json!({ "registry": registry, "user": user }),
            [format!("Logged in to {registry}{name}")],
        )
    }
}
