//! `mcpdepot admin audit`.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{Change, ChangeFilter};

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::{or_blank, table};
use crate::config::short;

/// Show the audit log of who changed what, newest first
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot admin audit")]
pub(in crate::cli) struct Audit {
    /// Show only the changes that this user made
    #[arg(long)]
    user: Option<String>,
    /// Show only this action, such as version.revoke, or all that start with a word, such as version
    #[arg(long)]
    action: Option<String>,
    /// Show only the changes in this namespace
    #[arg(long)]
    namespace: Option<Namespace>,
    /// Show only the changes before the one with this number
    #[arg(long, value_name = "NUMBER")]
    before: Option<i64>,
    /// The maximum number of changes to show
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl Audit {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        let Self { user: actor, action, namespace, before, limit } = self;
        let filter = ChangeFilter { actor, action, namespace, before, limit: Some(limit) };
        let changes = account.audit_log(&filter).await?;
        if changes.is_empty() {
            context.terminal.note("No change matches.");
        }
        let heading =
            ["NUMBER", "TIME", "WHO", "ACTION", "SUBJECT", "DIGEST", "TOKEN", "ADDRESS", "DETAIL"];
        context.terminal.result(&changes, table(heading, changes.iter().map(row)))
    }
}

fn row(
    Change { sequence, at, actor, token, address, action, subject, tag, digest, detail }: &Change,
) -> [String; 9] {
    let subject = tag.as_ref().map_or_else(|| subject.clone(), |tag| format!("{subject}:{tag}"));
    let digest = or_blank(&digest.as_ref().map(short));
    [
        sequence.to_string(),
        at.to_string(),
        actor.clone(),
        action.clone(),
        subject,
        digest,
        or_blank(token),
        or_blank(address),
        or_blank(detail),
    ]
}
