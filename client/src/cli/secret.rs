//! `mcpdepot secret`.

use serde_json::json;

use super::prompt::read_secret;
use super::start::{ConnectorArg, assignment};
use super::terminal::{count, or_blank, table};
use super::{Context, hinted, wrong_usage};

use crate::vault::{KeyStorage, SecretName, VARIABLE};

/// Manage connectors' API keys and other secrets in the encrypted vault
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
pub(super) enum Secret {
    /// Store a secret for a connector. Type it at a hidden prompt, or pipe it to standard input
    #[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
    Set {
        /// The connector, or its folder. Every version of it gets the secret, and no other
        /// connector does
        #[arg(value_name = "REF|DIR")]
        subject: ConnectorArg,
        /// The environment variable that the connector reads the secret from
        name: String,
        // Catches a secret that was given as an argument, which clap would print in its error.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    /// List the names of the stored secrets
    #[command(after_help = "Example: mcpdepot secret list")]
    List {
        /// List only this connector's secrets
        #[arg(value_name = "REF|DIR")]
        subject: Option<ConnectorArg>,
    },
    /// Remove one of a connector's secrets, or all of them and its OAuth login
    #[command(after_help = "Example: mcpdepot secret remove acme/mcp/wiki WIKI_TOKEN")]
    Remove {
        /// The connector, or its folder
        #[arg(value_name = "REF|DIR")]
        subject: ConnectorArg,
        /// The variable's name, or oauth-login for the OAuth login [default: all]
        name: Option<String>,
    },
    /// Encrypt the vault with a new master key
    #[command(after_help = "Example: mcpdepot secret rotate-key")]
    RotateKey,
}

impl Secret {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        match self {
            Self::Set { subject, name, value } => match assignment(&name) {
                Ok((name, None)) if value.is_empty() => set(context, &subject, name).await,
                Ok(_) => wrong_usage(
                    "do not give the secret as an argument, where other users can see it; type it \
                     when asked, or pipe it to standard input",
                ),
                Err(why) => wrong_usage(why),
            },
            Self::List { subject } => {
                let only = subject.map(|subject| subject.identity(client)).transpose()?;
                let all = client.vault.list_secrets(only.as_ref()).await?;
                if all.is_empty() {
                    terminal.note(
                        "No secrets were found. To store one, run `mcpdepot secret set REF NAME`.",
                    );
                }
                let row = |SecretName { owner, name }: &SecretName| {
                    [owner.connector.clone(), name.clone(), or_blank(&owner.origin)]
                };
                terminal.result(&all, table(["CONNECTOR", "NAME", "SENT TO"], all.iter().map(row)))
            }
            Self::Remove { subject, name } => {
                let connector = subject.identity(client)?;
                match client.vault.remove_secrets(&connector, name).await? {
                    0 => Err(hinted(
                        format!("{connector} has no such secret"),
                        "run `mcpdepot secret list` to see the stored secrets",
                    )),
                    removed => terminal.result(
                        &json!({ "connector": connector.to_string(), "removed": removed }),
                        [format!("Removed {} of {connector}", count(removed, "secret"))],
                    ),
                }
            }
            Self::RotateKey => {
                let no_vault =
                    || hinted("there is no vault yet", "run `mcpdepot secret set` to create it");
                let storage = client.vault.rotate_key().await?.ok_or_else(no_vault)?;
                let place = match storage {
                    KeyStorage::Environment => format!("which you now have to put in {VARIABLE}"),
                    KeyStorage::Keyring => "which is in the keyring".to_owned(),
                    KeyStorage::File => "which is in a file".to_owned(),
                };
                terminal.result(
                    &json!({ "kept_in": storage }),
                    [format!("Encrypted the vault with a new key, {place}")],
                )
            }
        }
    }
}

async fn set(
    Context { client, terminal }: &Context,
    subject: &ConnectorArg,
    name: String,
) -> anyhow::Result<()> {
    let (identity, connector) = subject.config(client).await?;
    let stored =
        client.vault.set_secret(&identity, &connector, &name, read_secret(&name)?.into()).await?;
    terminal.result(&stored, [format!("Stored {name} for {identity}")])
}
