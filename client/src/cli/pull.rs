//! `mcpdepot pull`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::connector::Platform;
use serde_json::json;

use super::Context;

/// Fetch a connector into the cache, verified and unpacked
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot pull acme/mcp/wiki:1.2.0")]
pub(super) struct Pull {
    /// The connector, as [HOST/]NAMESPACE/mcp/NAME[:TAG][@DIGEST]
    #[arg(value_name = "REF")]
    reference: Reference,
    /// Also keep a standalone copy up to date in this folder
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,
    /// Take the variant for another machine, such as a container's linux/amd64/musl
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
