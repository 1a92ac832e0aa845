//! `mcpdepot admin key`.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api;

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};

/// List, approve and remove the SSH keys that users log in with (`login --key`)
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin key list")]
pub(in crate::cli) enum Key {
    /// List the keys that are approved or waiting for approval
    #[command(after_help = "Example: mcpdepot admin key list")]
    List,
    /// Approve a key so that it can log in. Check the fingerprint with the key's owner first
    #[command(after_help = "Example: mcpdepot admin key approve SHA256:…")]
    Approve {
        /// The key's fingerprint, as `admin key list` shows it
        fingerprint: String,
        /// The user who owns the key. This is required for an existing user [default: create the
        /// user that was requested with `login --username`]
        #[arg(long)]
        user: Option<Username>,
    },
    /// Reject a waiting key, or remove an approved key and revoke its logins
    #[command(after_help = "Example: mcpdepot admin key remove SHA256:…")]
    Remove {
        /// The key's fingerprint, as `admin key list` shows it
        fingerprint: String,
    },
}

impl Key {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        let (key, done) = match self {
            Self::List => {
                let keys = account.keys().await?;
                let heading = ["FINGERPRINT", "USER", "STATE", "FROM", "SINCE"];
                return context.terminal.result(&keys, table(heading, keys.iter().map(row)));
            }
            Self::Approve { fingerprint, user } => {
                (account.approve_key(fingerprint, user).await?, "Approved")
            }
            Self::Remove { fingerprint } => (account.remove_key(fingerprint).await?, "Removed"),
        };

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
