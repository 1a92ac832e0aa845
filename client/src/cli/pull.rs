//! `mcpdepot pull`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Platform;
use serde_json::json;

use super::Context;

/// Download a connector into the local cache, and verify and unpack it
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot pull acme/mcp/wiki:1.2.0")]
pub(super) struct Pull {
    /// The connector, as [REGISTRY/]NAMESPACE/mcp/NAME[:TAG][@DIGEST]
    #[arg(value_name = "REF")]
    reference: Reference,
    /// Also write a standalone copy to this folder, or update the copy that is there
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Pull the variant for another platform, such as linux/amd64/musl for a container
    #[arg(long, value_name = "OS/CPU")]
    platform: Option<Platform>,
}

impl Pull {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let options = crate::pull::PullOptions { platform: self.platform, ..Default::default() };
        let pulled = client.puller.pull_with(&self.reference, &options).await;
        let pulled = pulled
            .with_context(|| format!("cannot pull {}", client.config.qualify(&self.reference)))?;
        let (reference, digest, copied) = (&pulled.reference, &pulled.digest, pulled.copied);
        let mut result = json!({
            "reference": reference,
            "digest": digest,
            "platform": pulled.connector.platform.as_ref().map(Platform::to_string),
            "copied_blobs": copied.copied_blobs,
            "copied_bytes": copied.copied_bytes,
        });
        let mut path = pulled.path.clone();
        if let Some(folder) = self.into {
            path = std::path::absolute(folder)?;
            let changed = client.copy_into(&pulled, &path).await;
            let changed = changed.with_context(|| format!("cannot update {}", path.display()))?;
            result["changed"] = changed.into();
            if !changed {
                terminal.note("The copy was up to date already.");
            }
        }
        result["path"] = path.to_string_lossy().into();
        let lines = [
            format!("Pulled {reference}"),
            format!("Digest {digest}"),
            format!("Path   {}", path.display()),
        ];
        terminal.result(&result, lines)
    }
}
