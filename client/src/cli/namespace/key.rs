//! `mcpdepot namespace key`.

use std::path::PathBuf;

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{NewSigningKey, SigningKey};

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::table;
use crate::trust::read_public_key;

/// Register the keys that a namespace signs with, so that the web pages can say who signed
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot namespace key add acme release --key acme.pub")]
pub(in crate::cli) enum Key {
    /// Register a public key. This does not make any client trust it
    #[command(after_help = "Example: mcpdepot namespace key add acme release --key acme.pub")]
    Add {
        #[command(flatten)]
        which: KeyName,
        /// The public key file
        #[arg(long, value_name = "PUB")]
        key: PathBuf,
    },
    /// List a namespace's signing keys
    #[command(after_help = "Example: mcpdepot namespace key list acme")]
    List {
        /// The namespace
        namespace: Namespace,
    },
    /// Remove a signing key. The web pages then show its signatures as unverified
    #[command(after_help = "Example: mcpdepot namespace key remove acme release")]
    Remove(KeyName),
}

#[derive(clap::Args)]
pub(in crate::cli) struct KeyName {
    /// The namespace
    namespace: Namespace,
    /// The key's name, which the web pages show as the signer
    #[arg(value_parser = SigningKey::parse_name)]
    name: String,
}

impl Key {
    pub(super) async fn run(
        self,
        Context { terminal, .. }: &Context,
        account: &Account,
    ) -> anyhow::Result<()> {
        match self {
            Self::Add { which: KeyName { namespace, name }, key } => {
                let new = NewSigningKey { name, key: read_public_key(&key)? };
                let added = account.add_signing_key(&namespace, &new).await?;
                terminal.result(&added, lines([&added]))
            }
            Self::List { namespace } => {
                let all = account.signing_keys(&namespace).await?;
                terminal.result(&all, lines(&all))
            }
            Self::Remove(KeyName { namespace, name }) => {
                let removed = account.remove_signing_key(&namespace, &name).await?;
                terminal.result(&removed, [format!("Removed the key {name}")])
            }
        }
    }
}

fn lines<'a>(keys: impl IntoIterator<Item = &'a SigningKey>) -> Vec<String> {
    let row = |key: &SigningKey| [key.name.clone(), key.fingerprint.to_string()];
    table(["NAME", "FINGERPRINT"], keys.into_iter().map(row))
}
