//! `mcpdepot revoke`.

use std::path::PathBuf;

use anyhow::Context as _;
use mcpdepot_manifests::Reference;
use serde_json::json;

use super::Context;
use super::prompt::read_private_key;
use crate::publish::RevokeAction;

/// Stop a bad version from being pulled or started, even where it is cached
///
/// This applies to the version's digest and all its variants, under any tag. Only the namespace's
/// owners and the registry's administrators may do it.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot revoke acme/mcp/wiki:1.2.0 --reason 'steals tokens'")]
pub(super) struct Revoke {
    /// The connector and its version or digest, such as acme/mcp/wiki:1.2.0
    #[arg(value_name = "REF")]
    reference: Reference,
    /// The reason, which is shown to anyone who is refused the version
    #[arg(long, value_name = "TEXT", required_unless_present = "undo", value_parser = reason)]
    reason: Option<String>,
    /// Undo a revocation
    #[arg(long, conflicts_with = "reason")]
    undo: bool,
    /// Sign the undo with this private key, so that machines also accept it from a mirror
    #[arg(long, value_name = "KEY", requires = "undo", conflicts_with = "reason")]
    key: Option<PathBuf>,
}

pub(super) fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("say what is wrong with the version")
}

impl Revoke {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let (reference, key) = (
            client.config.qualify(&self.reference),
            self.key.as_deref().map(read_private_key).transpose()?,
        );
        let (action, verb) = match &self.reason {
            Some(reason) => (RevokeAction::Revoke { reason }, "revoke"),
            None => (RevokeAction::Undo { sign_with: key.as_ref() }, "restore"),
        };
        let revoked = client.publisher.revoke(&reference, action).await;
        let (digest, record) = revoked.with_context(|| format!("cannot {verb} {reference}"))?;
        let outcome = match &record.replacement {
            _ if self.undo => format!("Restored {reference}"),
            Some(tag) => format!("Revoked {reference}; the nearest good version is {tag}"),
            None => format!("Revoked {reference}; no good version is left"),
        };
        let mut result = json!(record);
        (result["reference"], result["digest"]) = (json!(reference), json!(digest));
        terminal.result(&result, [outcome, format!("Digest {digest}")])?;
        terminal.note(match (self.undo, key) {
            (false, _) => "Other machines refuse it from their next check, by default within 15 minutes. Copies that are running are not stopped.",
            (true, None) => "A machine that reaches this registry only through its `[mirrors]` setting keeps refusing it, unless the undo is signed with --key.",
            (true, Some(_)) => "Machines that trust this key also accept the undo from a mirror.",
        });
        Ok(())
    }
}
