//! `mcpdepot sign`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::Context;
use super::prompt::read_private_key;
use crate::trust::describe_claim;

/// Sign a connector that is already published
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot sign acme/mcp/wiki:1.2.0 --key acme.key")]
pub(super) struct Sign {
    /// The connector to sign. Without an @DIGEST, you sign whichever digest the registry reports
    /// for the tag
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The private key file
    #[arg(long, value_name = "KEY")]
    key: PathBuf,
}

impl Sign {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (key, reference) =
            (read_private_key(&self.key)?, client.config.qualify(&self.reference));
        let (digest, claims) = client
            .publisher
            .sign(&reference, &key)
            .await
            .with_context(|| format!("cannot sign {reference}"))?;
        let result = json!({
            "reference": reference,
            "digest": digest,
            "key": key.public().fingerprint(),
            "signed": claims,
        });
        terminal.result(
            &result,
            claims.iter().map(|claim| format!("Signed {digest} as {}", describe_claim(claim))),
        )
    }
}
