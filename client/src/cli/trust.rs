//! `mcpdepot trust`.

use std::path::PathBuf;

use mcpdepot_manifests::{Namespace, diff};
use serde_json::{Value, json};

use super::Context;
use super::prompt::confirm;
use super::start::{ConnectorArg, Variables};
use super::terminal::{count, table};
use crate::config::short;
use crate::trust::{TrustStore, TrustedKey, read_public_key};

/// Require signatures on connectors, or accept changes to a remote connector's tools
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot trust add acme --key acme.pub")]
pub(super) enum Trust {
    /// Trust a key for a namespace, and require its connectors to be signed by a trusted key
    #[command(after_help = "Example: mcpdepot trust add acme --key acme.pub")]
    Add {
        /// The namespace, such as acme in acme/mcp/wiki. The rule applies on every registry
        #[arg(value_parser = namespace)]
        namespace: Namespace,
        /// The public key file
        #[arg(long, value_name = "PUB")]
        key: PathBuf,
        /// Also accept signatures that name only a digest and no repository, such as those that
        /// cosign makes
        #[arg(long)]
        allow_unnamed: bool,
    },
    /// Show how a remote connector's tools have changed, and accept the changes
    #[command(after_help = "Example: mcpdepot trust tools acme/mcp/tracker")]
    Tools {
        /// The remote connector, or its folder
        #[arg(value_name = "REF|DIR")]
        subject: ConnectorArg,
        #[command(flatten)]
        variables: Variables,
    },
    /// List the trusted keys of each namespace
    #[command(after_help = "Example: mcpdepot trust list")]
    List,
    /// Stop trusting a key. If a namespace has no keys left, its connectors need no signature
    #[command(after_help = "Example: mcpdepot trust remove acme --key old.pub")]
    Remove {
        /// The namespace that the key is trusted for
        #[arg(value_parser = namespace)]
        namespace: Namespace,
        /// The public key file, or the fingerprint that `trust list` shows [default: all keys]
        #[arg(long, value_name = "PUB")]
        key: Option<PathBuf>,
    },
}

fn namespace(text: &str) -> Result<Namespace, mcpdepot_manifests::NameError> {
    text.trim_end_matches('/').to_ascii_lowercase().parse()
}

impl Trust {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        match self {
            Self::Tools { subject, variables } => accept_tools(context, &subject, variables).await,
            Self::Add { namespace, key, allow_unnamed } => {
                let key = read_public_key(&key)?;
                let fingerprint = key.fingerprint();
                TrustStore(&client.config.home)
                    .add(&namespace, TrustedKey::new(key, allow_unnamed))?;
                let message = format!(
                    "Connectors in {namespace} must now be signed; {} is trusted",
                    short(&fingerprint)
                );
                terminal.result(&json!({ "namespace": namespace, "key": fingerprint }), [message])
            }
            Self::List => {
                let rules = TrustStore(&client.config.home).rules()?.namespaces;
                if rules.is_empty() {
                    terminal.note(
                        "You have no trust rules. A project can have its own, in mcpdepot.toml.",
                    );
                }
                let all = || {
                    rules
                        .iter()
                        .flat_map(|(namespace, keys)| keys.iter().map(move |key| (namespace, key)))
                };
                let rows = all().map(|(namespace, TrustedKey { key, allow_unnamed, .. })| {
                    [
                        namespace.to_string(),
                        short(&key.fingerprint()).into(),
                        if *allow_unnamed { "allowed" } else { "" }.into(),
                    ]
                });
                let result = all().map(|(namespace, TrustedKey { key, allow_unnamed, .. })| {
                    json!({
                        "namespace": namespace,
                        "key": key.fingerprint(),
                        "allow_unnamed": allow_unnamed,
                    })
                });
                terminal.result(
                    &result.collect::<Value>(),
                    table(["NAMESPACE", "KEY", "UNNAMED"], rows),
                )
            }
            Self::Remove { namespace, key } => {
                let (removed, left) =
                    TrustStore(&client.config.home).remove(&namespace, key.as_deref())?;
                let now = if left == 0 {
                    "which now needs no signature".to_owned()
                } else {
                    format!("which has {left} left")
                };
                let message = format!("Removed {} of {namespace}, {now}", count(removed, "key"));
                terminal.result(&json!({ "namespace": namespace, "removed": removed }), [message])
            }
        }
    }
}

async fn accept_tools(
    Context { client, terminal }: &Context,
    subject: &ConnectorArg,
    variables: Variables,
) -> anyhow::Result<()> {
    let (pulled, options) = subject.pull_to_configure(client, variables.into()).await?;
    let (identity, review) =
        (&pulled.identity, client.launcher.review_tools(&pulled, options).await?);
    let changes = &review.changes;
    diff::lines(changes).iter().for_each(|line| terminal.print_stderr(line));
    anyhow::ensure!(
        changes.is_empty() || confirm("Accept these changes?")? != Some(false),
        "the changes were not accepted"
    );
    let message = match changes.is_empty() {
        true => format!("The tools of {identity} have not changed"),
        false => format!("Accepted the {} of {identity}", count(review.tools.len(), "tool")),
    };
    let result = json!({ "connector": identity.to_string(), "changes": changes });
    review.accept()?;
    terminal.result(&result, [message])
}
