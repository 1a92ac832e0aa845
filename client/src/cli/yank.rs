//! `mcpdepot yank`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::Yanked;
use serde_json::json;

use super::Context;

/// Withdraw a version, so that `latest` no longer points to it
///
/// This does not block downloads. Anyone who asks for the version by its tag or digest still gets
/// it, with a warning. To stop a version from being used, see `mcpdepot revoke`.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot yank acme/mcp/wiki:1.2.0 --reason 'loses edits'")]
pub(super) struct Yank {
    /// The connector and version, such as acme/mcp/wiki:1.2.0
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The reason, which is shown to anyone who pulls the version
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    /// Restore a version that was yanked
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
}

impl Yank {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let reference = client.config.qualify(&self.reference);
        let (reason, verb, done) = if self.undo {
            (None, "restore", "Restored")
        } else {
            (Some(&*self.reason), "yank", "Yanked")
        };
        let yanked = client.publisher.set_yank(&reference, reason).await;
        let Yanked { digest, yanked, latest } =
            yanked.with_context(|| format!("cannot {verb} {reference}"))?;
        let now = latest
            .as_ref()
            .map_or("no stable version is left".into(), |tag| format!("latest is {tag}"));
        let result =
            json!({ "reference": reference, "digest": digest, "yanked": yanked, "latest": latest });
        terminal.result(&result, [format!("{done} {reference}; {now}")])
    }
}
