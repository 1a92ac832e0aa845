//! `mcpdepot admin key`.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{self, KeyChoice};
use reqwest::Method;

use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};
use crate::oci::Connection;

/// Approve and remove the keys of `login --key`
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin key list")]
pub(in crate::cli) enum Key {
    /// List the keys, approved and waiting
    #[command(after_help = "Example: mcpdepot admin key list")]
    List,
    /// Let a waiting key sign in. Check the fingerprint with its owner first
    #[command(after_help = "Example: mcpdepot admin key approve SHA256:…")]
    Approve {
        fingerprint: String,
        /// Whose key it is [default: the new user that it asked to be]
        #[arg(long)]
        user: Option<Username>,
    },
    /// Turn a key away, and end its logins
    #[command(after_help = "Example: mcpdepot admin key remove SHA256:…")]
    Remove { fingerprint: String },
}

impl Key {
    pub(super) async fn run(
        self,
        context: &Context,
        connection: &Connection,
    ) -> anyhow::Result<()> {
        let (path, choice, done) = match self {
            Self::List => {
                let keys: Vec<api::Key> = connection.get("admin/keys", &()).await?;
                let heading = ["FINGERPRINT", "USER", "STATE", "FROM", "SINCE"];
                return context.terminal.result(&keys, table(heading, keys.iter().map(row)));
            }
            Self::Approve { fingerprint, user } => {
                ("admin/keys/approve", KeyChoice { fingerprint, user }, "Approved")
            }
            Self::Remove { fingerprint } => {
                ("admin/keys/remove", KeyChoice { fingerprint, user: None }, "Removed")
            }
        };
        let key: api::Key = connection.call(Method::POST, path, &choice).await?;
        let owner = or_blank(&key.user.as_ref().map(|user| format!(" of {user}")));
        context.terminal.result(&key, [format!("{done} the key {}{owner}", key.fingerprint)])
    }
}

fn row(key: &api::Key) -> [String; 5] {
    let state = if key.approved { "approved" } else { "waiting" };
    [
        key.fingerprint.clone(),
        or_blank(&key.user),
        state.into(),
        key.address.clone(),
        key.created_at.to_string(),
    ]
}
