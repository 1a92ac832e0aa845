//! `mcpdepot admin webhook`.

use mcpdepot_manifests::api::{self, EventKind, NewWebhook};

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};
use crate::cli::token::id;

/// Have the registry report publishes, approvals, revocations and findings to a URL
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin webhook list")]
pub(in crate::cli) enum Webhook {
    /// Add a webhook, and print the secret that its requests are signed with. It cannot be shown
    /// again
    #[command(
        after_help = "Example: mcpdepot admin webhook add https://alerts.example.com/depot --event revocation"
    )]
    Add {
        /// The address to send each event to
        url: String,
        /// Send only this kind of event: publish, approval, revocation or finding [default: all]
        #[arg(long, value_name = "KIND", value_delimiter = ',')]
        event: Vec<EventKind>,
    },
    /// List the webhooks, and what has not been delivered to them
    #[command(after_help = "Example: mcpdepot admin webhook list")]
    List,
    /// Remove a webhook
    #[command(after_help = "Example: mcpdepot admin webhook remove ID")]
    Remove {
        /// The webhook's ID, as `admin webhook list` shows it
        #[arg(value_parser = id)]
        id: String,
    },
}

impl Webhook {
    pub(super) async fn run(
        self,
        Context { terminal, .. }: &Context,
        account: &Account,
    ) -> anyhow::Result<()> {
        match self {
            Self::Add { url, event } => {
                let added = account
                    .add_webhook(&NewWebhook { url, events: event.into_iter().collect() })
                    .await?;
                terminal.note(format!(
                    "Added the webhook {}. Its secret cannot be shown again:",
                    added.id
                ));
                terminal.result(&added, added.secret.clone())
            }
            Self::List => {
                let all = account.webhooks().await?;
                if all.is_empty() {
                    terminal.note("There are no webhooks.");
                }
                terminal.result(
                    &all,
                    table(
                        ["ID", "URL", "EVENTS", "UNDELIVERED", "LAST ERROR"],
                        all.iter().map(row),
                    ),
                )
            }
            Self::Remove { id } => {
                let removed = account.remove_webhook(&id).await?;
                terminal.result(&removed, [format!("Removed the webhook {id}")])
            }
        }
    }
}

fn row(
    api::Webhook { id, url, events, undelivered, last_error, .. }: &api::Webhook,
) -> [String; 5] {
    let kinds: Vec<_> = events.iter().map(ToString::to_string).collect();
    let kinds = if kinds.is_empty() { "all".to_owned() } else { kinds.join(",") };
    [id.clone(), url.clone(), kinds, undelivered.to_string(), or_blank(last_error)]
}
