//! `mcpdepot admin gc`, `scrub` and `backup`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use mcpdepot_manifests::api::{Collect, Collected, Scrubbed};
use serde_json::json;

use crate::account::{Account, Backup};
use crate::cli::terminal::count;
use crate::cli::{Context, hinted};

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Store {
    /// Remove stale uploads and content that nothing refers to
    #[command(after_help = "Example: mcpdepot admin gc")]
    Gc {
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
        /// Spare what is younger than this, such as 1h [default: the server's setting]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        grace: Option<Duration>,
    },
    /// Hash everything again, and set damaged blobs aside
    #[command(after_help = "Example: mcpdepot admin scrub")]
    Scrub,
    /// Copy the registry, as it is at one moment, into a folder on this machine

    #[command(
        after_help = "Example: mcpdepot admin backup /backups/depot\nTo restore it: mcpdepot serve --data /backups/depot"
    )]
    Backup {
        /// A new or empty folder
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Store {
    pub(super) async fn run(
        self,
        Context { terminal, .. }: &Context,
        account: &Account,
    ) -> anyhow::Result<()> {
        match self {
            Self::Gc { dry_run, grace } => {
                let report = account.collect_garbage(&Collect { dry_run, grace }).await?;
                terminal.result(&report, gc_lines(&report))
            }
            Self::Scrub => {
                let report = account.scrub().await?;
                terminal.result(&report, scrub_lines(&report))?;
                match report.damaged.is_empty() {
                    true => Ok(()),
                    false => Err(hinted(
                        "the store is damaged",
                        "publishing the same content again heals it",
                    )),
                }
            }
            Self::Backup { folder } => {
                let Backup { files, bytes, missing } = account.back_up(&folder).await?;
                let line = format!(
                    "Wrote {}, {}, to {}",
                    count(files, "file"),
                    ByteSize(bytes),
                    folder.display()
                );
                let path = folder.to_string_lossy();
                let left_out = missing.iter().map(|digest| format!("Left out {digest}"));
                terminal.result(
                    &json!({ "path": path, "files": files, "bytes": bytes, "missing": missing }),
                    left_out.chain([line]),
                )?;
                match missing.is_empty() {
                    true => Ok(()),
                    false => Err(hinted(
                        "the store is damaged, so the backup has all but the damaged blobs",
                        "`mcpdepot admin scrub` names the connectors affected",
                    )),
                }
            }
        }
    }
}

fn gc_lines(report: &Collected) -> Vec<String> {
    let mut lines = vec![format!(
        "{} {}, {} and {} ({})",
        if report.dry_run { "Would remove" } else { "Removed" },
        count(report.uploads, "stale upload"),
        count(report.manifests, "manifest"),
        count(report.blobs, "blob"),
        ByteSize(report.bytes)
    )];
    lines.extend(
        report.held_by_backup.then(|| "A backup is running, so blobs stay until next time".into()),
    );
    lines
}

fn scrub_lines(report: &Scrubbed) -> Vec<String> {
    let mut lines = Vec::new();
    for damage in &report.damaged {
        lines.push(format!("{} is damaged", damage.digest));
        lines.extend(damage.affected.iter().map(|reference| format!("  affects {reference}")));
    }
    let (blobs, manifests) = (count(report.blobs, "blob"), count(report.manifests, "manifest"));
    lines.push(format!("Checked {blobs} ({}) and {manifests}", ByteSize(report.bytes)));
    lines
}
