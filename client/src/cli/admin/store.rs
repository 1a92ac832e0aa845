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
    /// Collect garbage: delete stale uploads, and content that nothing refers to
    #[command(after_help = "Example: mcpdepot admin gc")]
    Gc {
        /// Show what would be deleted, without deleting it
        #[arg(long)]
        dry_run: bool,
        /// Keep garbage that is newer than this, such as 1h [default: the registry's `gc_grace`
        /// setting]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        grace: Option<Duration>,
    },
    /// Check all stored content against its digests, and set damaged blobs aside
    #[command(after_help = "Example: mcpdepot admin scrub")]
    Scrub,
    /// Save a snapshot of the registry to a folder on this machine
    #[command(after_help = "Example: mcpdepot admin backup /backups/depot\n\
                      To restore it: mcpdepot serve --data /backups/depot")]
    Backup {
        /// The folder to write the backup to. It must be new or empty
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
                        "the registry's storage is damaged",
                        "publish the same content again to repair it",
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
                        "the backup is incomplete, because the registry has damaged blobs",
                        "run `mcpdepot admin scrub` to see which connectors are affected",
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
    lines.extend(report.held_by_backup.then(|| {
        "A backup is running, so blobs are kept until the next garbage collection".into()
    }));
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
