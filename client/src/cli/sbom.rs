//! `mcpdepot sbom`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;

use super::Context;
use crate::audit::cyclonedx;
use crate::pull::PackageSource;

/// List the npm and PyPI packages inside a connector, as CycloneDX JSON
///
/// Packages are found by their metadata files, in every variant. Code that was bundled into one
/// file or compiled into a program has no such files, so it is not listed.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot sbom acme/mcp/wiki:1.2.0 > wiki.cdx.json")]
pub(super) struct Sbom {
    /// The connector
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Sbom {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (puller, reference) = client.projects.in_project(&self.reference)?;
        let list = puller.packages(&reference, PackageSource::Layers).await;
        let list =
            list.with_context(|| format!("cannot read {}", client.config.qualify(&reference)))?;
        list.gaps.iter().for_each(|gap| terminal.warn(&format!("the list is incomplete: {gap}")));
        terminal.document(&cyclonedx(&list))
    }
}
