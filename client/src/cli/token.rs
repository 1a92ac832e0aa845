//! `mcpdepot token`.

use std::time::Duration;

use mcpdepot_manifests::api::{self, Action, IssuedToken, NewToken, Scope, Time};
use mcpdepot_manifests::{Namespace, Username};

use super::Context;
use super::terminal::{or_blank, table};

/// Create, list and revoke registry tokens
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot token list")]
pub(super) enum Token {
    /// Create a token and print it. It cannot be shown again
    #[command(after_help = "Example: mcpdepot token create ci --namespace acme --action push \
                      --expires 90d")]
    Create {
        /// A name that says what the token is for
        #[arg(default_value = "", hide_default_value = true)]
        name: String,
        #[command(flatten)]
        limits: Limits,
        /// How long the token is valid, such as 12h or 90d. It cannot outlast the token that you
        /// are logged in with, unless you logged in with --key [default: as long as possible]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        /// Create the token for another user (administrators only)
        #[arg(long)]
        user: Option<Username>,
    },
    /// List your tokens
    #[command(after_help = "Example: mcpdepot token list")]
    List {
        /// List another user's tokens (administrators only)
        #[arg(long)]
        user: Option<Username>,
    },
    /// Revoke a token, so that it stops working immediately
    #[command(after_help = "Example: mcpdepot token revoke ID")]
    Revoke {
        /// The token's ID, as `token list` shows it
        #[arg(value_parser = id)]
        id: String,
    },
}

/// The flags that limit a token.
#[derive(clap::Args)]
pub(super) struct Limits {
    /// Limit the token to these namespaces
    #[arg(long = "namespace", value_name = "NAME", value_delimiter = ',')]
    namespaces: Vec<Namespace>,
    /// Limit the token to these actions: pull, push, delete or manage
    #[arg(long = "action", value_name = "ACTION", value_delimiter = ',')]
    actions: Vec<Action>,
}

impl Limits {
    pub(super) fn scope(self) -> Scope {
        Scope {
            namespaces: self.namespaces.into_iter().collect(),
            actions: self.actions.into_iter().collect(),
        }
    }
}

/// Checks that `text` looks like the ID of a token or a webhook. The ID becomes part of a URL and
/// so appears in logs, which would leak a token that was given here by mistake.
pub(super) fn id(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid.then(|| text.to_owned()).ok_or("expected an ID, as the `list` command shows it")
}

impl Token {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let (account, terminal) = (context.account().await?, &context.terminal);
        match self {
            Self::Create { name, limits, expires, user } => {
                let new = NewToken { name, user, scope: limits.scope(), expires_in: expires };
                show_issued(context, &account.create_token(&new).await?)
            }
            Self::List { user } => {
                let tokens = account.tokens(user).await?;
                terminal.result(
                    &tokens,
                    table(["ID", "NAME", "SCOPE", "EXPIRES", "STATE"], tokens.iter().map(row)),
                )
            }
            Self::Revoke { id } => {
                let token = account.revoke_token(&id).await?;
                terminal.result(&token, [format!("Revoked {id}")])
            }
        }
    }
}

/// Prints a new token alone on stdout, so that it can be piped.
pub(super) fn show_issued(
    Context { terminal, .. }: &Context,
    issued: &IssuedToken,
) -> anyhow::Result<()> {
    let api::Token { id, user, scope, expires_at, .. } = &issued.details;
    let until = expires_at.map(|end| format!(", until {end}")).unwrap_or_default();
    terminal.note(format!("Token {id} of {user}: {scope}{until}. It is not shown again."));
    terminal.result(issued, [issued.token.clone()])
}

fn row(token: &api::Token) -> [String; 5] {
    let state = match token {
        api::Token { revoked: true, .. } => "revoked",
        api::Token { expires_at: Some(end), .. } if *end <= Time::now() => "expired",
        _ => "active",
    };
    [
        token.id.clone(),
        token.name.clone(),
        token.scope.to_string(),
        or_blank(&token.expires_at),
        state.to_owned(),
    ]
}
