//! `mcpdepot delete`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::Context;
use crate::publish::Deleted;

/// Delete a version or a tag from the registry
///
/// A machine that has the version cached still runs it, so revoke a bad version first. A deleted
/// version's number can never be used for other content.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot delete acme/mcp/wiki:1.2.0")]
pub(super) struct Delete {
    /// The connector and its tag. With @DIGEST, the content is deleted along with all its tags
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Delete {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let reference = client.config.qualify(&self.reference);
        let deleted = client.publisher.delete(&reference).await;
        let Deleted { digest, content_deleted } =
            deleted.with_context(|| format!("cannot delete {reference}"))?;
        let outcome = match content_deleted {
            true => format!("Deleted {reference}"),
            false => format!(
                "Deleted the tag {reference}; its content stays, because something else names it"
            ),
        };
        let result =
            json!({ "reference": reference, "digest": digest, "content_deleted": content_deleted });
        terminal.result(&result, [outcome, format!("Digest {digest}")])
    }
}
