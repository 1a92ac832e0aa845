//! `mcpdepot secret`.

use mcpdepot_manifests::text::closest;
use serde_json::{Value, json};

use super::prompt::read_secret;
use super::start::{Subject, assignment};
use super::terminal::{count, or_blank, table};
use super::{Context, hinted, wrong_usage};
use crate::config::Secret as SecretValue;
use crate::vault::{KeyStorage, SecretOwner, VARIABLE, VaultEntries};

/// What an OAuth login is listed and removed as. No variable can have this name.
const LOGIN: &str = "oauth-login";

/// Keep a connector's keys in the encrypted vault
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
pub(super) enum Secret {
    /// Store a value for one of a connector's variables, typed unseen or read from standard input
    #[command(after_help = "Example: mcpdepot secret set acme/mcp/wiki WIKI_TOKEN")]
    Set {
        /// The connector. All its versions get the secret, and no other connector does
        #[arg(value_name = "REF|DIR")]
        subject: Subject,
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
        subject: Option<Subject>,
    },
    /// Forget one of a connector's secrets, or all of them and its OAuth login
    #[command(after_help = "Example: mcpdepot secret remove acme/mcp/wiki WIKI_TOKEN")]
    Remove {
        /// The connector
        #[arg(value_name = "REF|DIR")]
        subject: Subject,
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
                let only = subject
                    .map(|subject| subject.identity(client))
                    .transpose()?
                    .map(|only| only.to_string());
                let entries = client
                    .vault
                    .read(move |holder| only.as_ref().is_none_or(|only| *only == holder.connector))
                    .await?;
                let all = names(&entries);
                if all.is_empty() {
                    terminal.note("There are none. `mcpdepot secret set REF NAME` stores one.");
                }
                let result = all.iter().map(|(holder, name)| json!({ "connector": holder.connector, "name": name, "origin": holder.origin }));
                let rows = all.iter().map(|(holder, name)| {
                    [holder.connector.clone(), (*name).to_owned(), or_blank(&holder.origin)]
                });
                terminal.result(
                    &result.collect::<Value>(),
                    table(["CONNECTOR", "NAME", "SENT TO"], rows),
                )
            }
            Self::Remove { subject, name } => {
                let connector = subject.identity(client)?.to_string();
                let its = connector.clone();
                let removed = client.vault.change(move |entries| {
                    let (before, goes) = (names(entries).len(), |own: &str| {
                        name.as_ref().is_none_or(|name| name == own)
                    });
                    for (_, entry) in
                        entries.iter_mut().filter(|(holder, _)| holder.connector == its)
                    {
                        entry.secrets.retain(|own, _| !goes(own));
                        entry.authorization.take_if(|_| goes(LOGIN));
                    }
                    before - names(entries).len()
                });
                match removed.await? {
                    0 => Err(hinted(
                        format!("{connector} has no such secret"),
                        "`mcpdepot secret list` shows what there is",
                    )),
                    removed => terminal.result(
                        &json!({ "connector": connector, "removed": removed }),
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
    subject: &Subject,
    name: String,
) -> anyhow::Result<()> {
    let (identity, connector) = subject.config(client).await?;
    let (holder, declared) = (SecretOwner::of(&identity, &connector), &connector.env);
    if !declared.contains_key(&name) {
        let meant = closest(&name, declared.keys().map(String::as_str));
        let meant = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
        client.config.reporter.warn(&format!(
            "the connector does not declare {name}, so it gets it only with --env {name}{meant}"
        ));
    }
    let result = json!({ "connector": holder.connector, "name": name, "origin": holder.origin });
    let said = format!("Stored {name} for {}", holder.connector);
    let value = SecretValue::from(read_secret(&name)?);
    client
        .vault
        .change(move |entries| drop(entries.entry(holder).or_default().secrets.insert(name, value)))
        .await?;
    terminal.result(&result, [said])
}

fn names(entries: &VaultEntries) -> Vec<(&SecretOwner, &str)> {
    let mut all = Vec::new();
    for (holder, entry) in entries {
        let names = entry
            .secrets
            .keys()
            .map(String::as_str)
            .chain(entry.authorization.as_ref().map(|_| LOGIN));
        all.extend(names.map(|name| (holder, name)));
    }
    all
}
