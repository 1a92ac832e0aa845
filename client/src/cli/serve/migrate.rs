//! `mcpdepot admin migrate`.

use bytesize::ByteSize;
use mcpdepot_registry::{MigrationReport, migrate};

use super::storage::{StorageFlags, data_folder, explain};
use crate::cli::Context;
use crate::cli::terminal::count;

/// Copy a registry's data folder to PostgreSQL and S3
///
/// Stop the server first. If the command is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot admin migrate --data /srv/mcpdepot --database \
                  postgres://db/depot --storage s3://depot/blobs")]
pub(in crate::cli) struct Migrate {
    #[command(flatten)]
    storage_flags: StorageFlags,
}

impl Migrate {
    pub(in crate::cli) async fn run(
        self,
        Context { client, terminal }: &Context,
    ) -> anyhow::Result<()> {
        let settings = self.storage_flags.settings()?;
        let blobs = |report: &MigrationReport| {
            let (copied, size) =
                (count(report.copied_blobs, "blob"), ByteSize(report.copied_bytes));
            format!("Copied {copied} ({size}); {} had been copied before", report.skipped_blobs)
        };
        let report = migrate(&data_folder(client, &settings)?, &settings, |so_far| {
            terminal.note(blobs(so_far))
        })
        .await
        .map_err(explain)?;
        if report.damaged_blobs > 0 {
            terminal.warn(&format!(
                "skipped {} that a scrub had found to be damaged",
                count(report.damaged_blobs, "blob")
            ));
        }
        let message = format!(
            "Copied and verified the registry, including {}. \
             Run `mcpdepot serve` with the same --database and --storage",
            count(report.rows, "row")
        );
        terminal.result(&report, [message])
    }
}
