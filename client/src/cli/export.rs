//! `mcpdepot export`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Context as _;
use bytesize::ByteSize;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::{Hasher, Reference, Selector, Tag};
use serde_json::json;

use super::Context;
use crate::pull::PullOptions;

/// Write a connector, with its dependencies, as an MCPB bundle for hosts that install those
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot export acme/mcp/wiki:1.2.0 --output wiki.mcpb")]
pub(super) struct Export {
    /// The connector
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The file to write [default: NAME.mcpb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The variant for another machine, such as darwin/arm64
    #[arg(long, value_name = "OS/CPU")]
    platform: Option<Platform>,
}

impl Export {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let failed = || format!("cannot export {}", client.config.qualify(&self.reference));
        let name = self.reference.repository.name();
        let output =
            std::path::absolute(self.output.unwrap_or_else(|| format!("{name}.mcpb").into()))?;
        let how = PullOptions { platform: self.platform, unlisted: true, ..PullOptions::default() };
        let mut pulled =
            client.puller.pull_with(&self.reference, &how).await.with_context(failed)?;
        // A bundle has to state its version, which `latest` does not.
        if self.reference.selector() == Selector::Tag(Tag::latest()) && !client.config.offline {
            pulled.reference.tag =
                client.puller.latest_version(&pulled).await.with_context(failed)?;
        }
        let folder = output.with_file_name("");
        anyhow::ensure!(
            folder.is_dir(),
            "cannot write {}: its folder does not exist",
            output.display()
        );
        let file = client.publisher.bundle(&pulled, &folder).await.with_context(failed)?;
        let (digest, size) = Hasher::copy(file.reopen()?, std::io::sink())?;
        file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
        file.persist(&output).with_context(|| format!("cannot write {}", output.display()))?;
        let result = json!({ "reference": pulled.reference, "path": output, "size": size, "sha256": digest.hex() });
        terminal.result(&result, [format!("Wrote {} ({})", output.display(), ByteSize(size))])
    }
}
