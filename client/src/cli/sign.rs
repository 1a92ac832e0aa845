//! `mcpdepot sign`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::Context;
use crate::trust::{describe_claim, read_private_key};

/// Sign a connector that is in a registry
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot sign acme/mcp/wiki:1.2.0 --key acme.key")]
pub(super) struct Sign {
    /// The connector. Add its @DIGEST, or you sign whatever the registry says that it is
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The private key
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
        let result = json!({ "reference": reference, "digest": digest, "key": key.public().fingerprint(), "signed": claims });
        terminal.result(
            &result,
            claims.iter().map(|claim| format!("Signed {digest} as {}", describe_claim(claim))),
        )
    }
}
