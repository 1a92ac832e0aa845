//! `mcpdepot approve` and `mcpdepot reject`.

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::{Decided, Decision};
use serde_json::json;

use super::Context;
use super::revoke::reason;

/// Approve a version that waits, so that everyone can pull it
///
/// Only the namespace's owners and the registry's administrators may do this, and not for a version
/// that they published themselves.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot approve acme/mcp/wiki:1.3.0")]
pub(super) struct Approve {
    /// The connector and its version or digest
    #[arg(value_name = "REF")]
    reference: Reference,
}

/// Reject a version that waits for approval
#[derive(clap::Args)]
#[command(
    after_help = "Example: mcpdepot reject acme/mcp/wiki:1.3.0 --reason 'asks for the whole network'"
)]
pub(super) struct Reject {
    /// The connector and its version or digest
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The reason, which is shown to anyone who asks for the version
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
}

impl Approve {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        decide(context, &self.reference, Decision { approved: true, reason: String::new() }).await
    }
}

impl Reject {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let reason = self.reason.unwrap_or("no reason was given".to_owned());
        decide(context, &self.reference, Decision { approved: false, reason }).await
    }
}

async fn decide(context: &Context, typed: &Reference, decision: Decision) -> anyhow::Result<()> {
    let reference = context.client.config.qualify(typed);
    let (verb, done) =
        if decision.approved { ("approve", "Approved") } else { ("reject", "Rejected") };
    let decided =
        async { context.account_at(typed.registry.as_ref()).await?.decide(typed, &decision).await };
    let Decided { digest, approved, latest } =
        decided.await.with_context(|| format!("cannot {verb} {reference}"))?;
    let now = latest.as_ref().map(|tag| format!("; latest is {tag}")).unwrap_or_default();
    let result =
        json!({ "reference": reference, "digest": digest, "approved": approved, "latest": latest });
    context
        .terminal
        .result(&result, [format!("{done} {reference}{now}"), format!("Digest {digest}")])
}
