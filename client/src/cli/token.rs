//! `mcpdepot token`.

use std::time::Duration;

use mcpdepot_manifests::api::{self, Action, IssuedToken, NewToken, Scope};
use mcpdepot_manifests::{Namespace, Username};

use super::Context;
use super::terminal::{count, or_blank, table};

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
        /// How long the token is valid, such as 12h or 90d. It cannot outlast a token that you
        /// logged in with, or the registry's maximum [default: as long as possible]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
        /// Create the token for one of your robots, or as an administrator for any user
        #[arg(long)]
        user: Option<Username>,
    },
    /// List your tokens
    #[command(after_help = "Example: mcpdepot token list")]
    List {
        /// List the tokens of one of your robots, or as an administrator those of any user
        #[arg(long)]
        user: Option<Username>,
    },
    /// Revoke a token, so that it stops working immediately
    #[command(after_help = "Example: mcpdepot token revoke ID")]
    Revoke {
        /// The token's ID, as `token list` shows it
        #[arg(value_parser = id)]
        id: String,
        /// Also revoke the tokens that were created with it, and those created with them
        #[arg(long)]
        with_children: bool,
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
    pub(super) fn scope(&self) -> Scope {
        Scope {
            namespaces: self.namespaces.iter().cloned().collect(),
            actions: self.actions.iter().copied().collect(),
        }
    }
}

/// Checks that `text` looks like the ID of a token, a publisher or a webhook. The ID becomes part of
/// a URL and so appears in logs, which would leak a token that was given here by mistake.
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
                let heading = ["ID", "NAME", "SCOPE", "EXPIRES", "STATE", "LAST USED"];
                terminal.result(&tokens, table(heading, tokens.iter().map(row)))
            }
            Self::Revoke { id, with_children } => {
                let revoked = account.revoke_token(&id, with_children).await?;
                anyhow::ensure!(
                    revoked.children.is_some() || !with_children,
                    "revoked {id}, but none of its children: the registry is too old to know them"
                );
                let (ended, left): (Vec<_>, Vec<_>) =
                    revoked.children.iter().flatten().partition(|child| child.revoked);
                let mut lines = vec![format!("Revoked {id}")];
                lines.extend(ended.iter().map(|child| format!("Revoked {}", describe(child))));
                if with_children {
                    for child in left {
                        terminal.warn(&format!("you may not revoke {}", describe(child)));
                    }
                } else if !left.is_empty() {
                    terminal.note(format!(
                        "This leaves {} made from it; to end those too, add --with-children.",
                        count(left.len(), "token")
                    ));
                }
                terminal.result(&revoked, lines)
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
    let scope = match scope.is_unlimited() {
        true => "whatever that account may do".to_owned(),
        false => scope.to_string(),
    };
    terminal.note(format!("Token {id} of {user}: {scope}{until}. It is not shown again."));
    terminal.result(issued, [issued.token.clone()])
}

/// Names a token in a few words, as in `1a2b3c "backup" of ada`.
pub(super) fn describe(api::Token { id, name, user, .. }: &api::Token) -> String {
    let name = if name.is_empty() { String::new() } else { format!(" \"{name}\"") };
    format!("{id}{name} of {user}")
}

fn row(token: &api::Token) -> [String; 6] {
    [
        token.id.clone(),
        token.name.clone(),
        token.scope.to_string(),
        or_blank(&token.expires_at),
        token.state().to_owned(),
        or_blank(&token.last_used_at),
    ]
}
