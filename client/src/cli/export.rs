//! `mcpdepot export`.

use std::path::PathBuf;

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Platform;
use serde_json::json;

use super::Context;

/// Save a connector and its dependencies as an MCPB bundle, for editors that install bundles
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot export acme/mcp/wiki:1.2.0 --output wiki.mcpb")]
pub(super) struct Export {
    /// The connector to export
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The file to write [default: NAME.mcpb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Export the variant for another platform, such as darwin/arm64
    #[arg(long, value_name = "OS/CPU")]
    platform: Option<Platform>,
}

impl Export {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let failed = || format!("cannot export {}", client.config.qualify(&self.reference));
        let name = self.reference.repository.name();
        let output =
            std::path::absolute(self.output.unwrap_or_else(|| format!("{name}.mcpb").into()))?;
        let exported =
            client.publisher.export(&client.puller, &self.reference, self.platform, &output);
        let exported = exported.await.with_context(failed)?;
        let result = json!({
            "reference": exported.reference,
            "path": output,
            "size": exported.size,
            "sha256": exported.digest.hex(),
        });
        terminal
            .result(&result, [format!("Wrote {} ({})", output.display(), ByteSize(exported.size))])
    }
}
