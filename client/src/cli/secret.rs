//! `mcpdepot secret`.

use serde_json::json;

use super::prompt::read_secret;
use super::start::{ConnectorArg, assignment};
use super::terminal::{count, or_blank, table};
use super::{Context, hinted, wrong_usage};

use crate::vault::{KeyStorage, SecretName, VARIABLE};

/// Keep a connector's keys in the encrypted vault
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
pub(super) enum Secret {
    /// Store a value for one of a connector's variables, typed unseen or read from standard input
    #[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
    Set {
        /// The connector. All its versions get the secret, and no other connector does
        #[arg(value_name = "REF|DIR")]
        subject: ConnectorArg,
        /// The variable
        name: String,
        // Caught here, since clap's own refusal would print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    /// List the secrets by name
    #[command(after_help = "Example: mcpdepot secret list")]
    List {
        /// Only this connector's
        #[arg(value_name = "REF|DIR")]
        subject: Option<ConnectorArg>,
    },
    /// Forget one of a connector's secrets, or all of them and its OAuth login
    #[command(after_help = "Example: mcpdepot secret remove acme/mcp/wiki WIKI_TOKEN")]
    Remove {
        /// The connector
        #[arg(value_name = "REF|DIR")]
        subject: ConnectorArg,
        /// The variable, or oauth-login [default: all]
        name: Option<String>,
    },
    /// Seal the vault with a new master key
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
                    "the value is asked for, or read from standard input: others can see an argument",
                ),
                Err(why) => wrong_usage(why),
            },
            Self::List { subject } => {
                let only = subject.map(|subject| subject.identity(client)).transpose()?;
                let all = client.vault.list_secrets(only.as_ref()).await?;
                if all.is_empty() {
                    terminal.note("There are none. `mcpdepot secret set REF NAME` stores one.");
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
                        "`mcpdepot secret list` shows what there is",
                    )),
                    removed => terminal.result(
                        &json!({ "connector": connector.to_string(), "removed": removed }),
                        [format!("Removed {} of {connector}", count(removed, "secret"))],
                    ),
                }
            }
            Self::RotateKey => {
                let no_vault =
                    || hinted("there is no vault yet", "`mcpdepot secret set` makes one");
                let storage = client.vault.rotate_key().await?.ok_or_else(no_vault)?;
                let place = match storage {
                    KeyStorage::Environment => format!("which you now have to put in {VARIABLE}"),
                    KeyStorage::Keyring => "which is in the keyring".to_owned(),
                    KeyStorage::File => "which is in a file".to_owned(),
                };
                terminal.result(
                    &json!({ "kept_in": storage }),
                    [format!("Sealed the vault with a new key, {place}")],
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
