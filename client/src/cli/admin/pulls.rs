//! `mcpdepot admin pulls`.

use mcpdepot_manifests::Reference;
use mcpdepot_manifests::api::Pull;

use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};

/// List who has fetched a version from this registry, and when
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot admin pulls acme/mcp/wiki:1.2.0")]
pub(in crate::cli) struct Pulls {
    /// The connector and its version or digest. It may have been revoked or deleted
    #[arg(value_name = "REF")]
    reference: Reference,
}

impl Pulls {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        // After a revocation, `latest` is the good version, which is not the one that is meant.
        let is_exact = self.reference.tag.is_some() || self.reference.digest.is_some();
        anyhow::ensure!(is_exact, "name the version, as in {}:1.2.0", self.reference);
        let (account, terminal) =
            (context.account_at(self.reference.registry.as_ref()).await?, &context.terminal);
        let found = account.pulls(&self.reference).await?;
        let row = |Pull { user, token, address, first_at, last_at, count }: &Pull| {
            let user = user.clone().unwrap_or("(anonymous)".to_owned());
            [
                user,
                or_blank(token),
                address.clone(),
                first_at.to_string(),
                last_at.to_string(),
                count.to_string(),
            ]
        };
        terminal.result(
            &found,
            table(
                ["WHO", "TOKEN", "ADDRESS", "FIRST", "LAST", "TIMES"],
                found.pulls.iter().map(row),
            ),
        )?;
        let lead = if found.pulls.is_empty() { "Nobody has fetched" } else { "These have fetched" };
        terminal.note(format!("{lead} {} since {}. Earlier pulls are not kept, and each mirror has a list of its own.", found.digest, found.since));
        if found.more {
            terminal.warn("only the most recent are listed");
        }
        Ok(())
    }
}
