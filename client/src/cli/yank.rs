//! `mcpdepot yank`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::{self, Yanked};
use reqwest::Method;
use serde_json::json;

use super::{Context, hinted};

/// Withdraw a version from `latest`. Whoever asks for it by name still gets it, with a warning
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot yank acme/mcp/wiki:1.2.0 --reason 'loses edits'")]
pub(super) struct Yank {
    /// The version
    #[arg(value_name = "REF")]
    reference: Reference,
    /// What to tell those who pull it
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    /// Bring it back
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
}

impl Yank {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let reference = client.config.qualify(&self.reference);
        let Some(tag) = reference.tag.as_ref().filter(|tag| tag.version().is_some()) else {
            return Err(hinted(
                "only a version can be yanked",
                "name one, as in acme/mcp/git:1.2.0",
            ));
        };
        let (method, done) =
            if self.undo { (Method::DELETE, "Restored") } else { (Method::PUT, "Yanked") };
        let connection =
            client.registries.connect(&client.config.registry(reference.registry.as_ref())).await?;
        let (path, body) =
            (api::yank_path(&reference.repository, tag), api::Yank { reason: self.reason });
        let yanked = connection.call(method, &path, &body).await;
        let Yanked { digest, yanked, latest } =
            yanked.with_context(|| format!("cannot change {reference}"))?;
        let now = latest
            .as_ref()
            .map_or("no stable version is left".into(), |tag| format!("latest is {tag}"));
        let result =
            json!({ "reference": reference, "digest": digest, "yanked": yanked, "latest": latest });
        terminal.result(&result, [format!("{done} {reference}; {now}")])
    }
}
