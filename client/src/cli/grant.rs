//! `mcpdepot grant`.

use serde_json::{Value, json};

use super::allow::{Allow, describe_grants, from_current_dir};
use super::start::ConnectorArg;
use super::terminal::table;
use super::{Context, hinted};
use crate::sandbox::GrantStore;

/// Always run a connector in a sandbox, and grant it access to files or the network
///
/// Your grants are added to the permissions that the connector declares. With no arguments, this
/// command lists your grants.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot grant acme/mcp/files --allow-write ~/notes")]
pub(super) struct Grant {
    /// The connector, or its folder. Leave this out to list your grants
    #[arg(value_name = "REF|DIR")]
    subject: Option<ConnectorArg>,
    /// Remove all your grants for the connector, so that it runs as it was published
    #[arg(long, requires = "subject", conflicts_with = "Allow")]
    clear: bool,
    #[command(flatten)]
    allow: Allow,
}

impl Grant {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let more = self.allow.permissions(false, from_current_dir)?;
        let Some(subject) = self.subject else {
            if more.is_some() {
                super::wrong_usage("name the connector to grant this access to");
            }
            let all = GrantStore(&client.config.home).all()?;
            let result = all.iter().map(|(connector, granted)| {
                json!({
                    "connector": connector,
                    "granted": granted.grants(),
                })
            });
            let rows = all.iter().map(|(connector, granted)| {
                [connector.clone(), describe_grants(&granted.grants())]
            });
            return terminal
                .result(&result.collect::<Value>(), table(["CONNECTOR", "GRANTED"], rows));
        };
        let (identity, is_remote) = match self.clear {
            true => (subject.identity(client)?, false),
            false => subject
                .config(client)
                .await
                .map(|(identity, config)| (identity, config.remote.is_some()))?,
        };
        let (granted, message) = if !self.clear {
            if is_remote {
                anyhow::bail!(
                    "{identity} cannot be confined, because it is remote and runs no local code"
                );
            }
            let granted =
                GrantStore(&client.config.home).add(&identity, &more.unwrap_or_default())?.grants();
            let words = if granted.is_empty() { "nothing".to_owned() } else { granted.join(", ") };
            (
                Some(granted),
                format!("{identity} runs confined. Beyond what it declares, you grant it: {words}"),
            )
        } else if GrantStore(&client.config.home).clear(&identity)? {
            (None, format!("{identity} runs as it was published"))
        } else {
            return Err(hinted(
                format!("you have no grants for {identity}"),
                "run `mcpdepot grant` to list your grants",
            ));
        };
        terminal
            .result(&json!({ "connector": identity.to_string(), "granted": granted }), [message])
    }
}
