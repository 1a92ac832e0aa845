//! `mcpdepot admin migrate`.

use bytesize::ByteSize;
use mcpdepot_registry::{Moved, move_to};

use super::storage::{Places, data_folder, explain};
use crate::cli::Context;
use crate::cli::terminal::count;

/// Copy a stopped server's data folder to PostgreSQL and S3. If it is cut short, run it again
#[derive(clap::Args)]
#[command(
    after_help = "Example: mcpdepot admin migrate --data /srv/mcpdepot --database postgres://db/depot --storage s3://depot/blobs"
)]
pub(in crate::cli) struct Migrate {
    #[command(flatten)]
    places: Places,
}

impl Migrate {
    pub(in crate::cli) async fn run(
        self,
        Context { client, terminal }: &Context,
    ) -> anyhow::Result<()> {
        let settings = self.places.settings()?;
        let blobs = |moved: &Moved| {
            let (copied, size) = (count(moved.copied_blobs, "blob"), ByteSize(moved.copied_bytes));
            format!("Copied {copied} ({size}); {} had been copied before", moved.skipped_blobs)
        };
        let moved = move_to(&data_folder(client, &settings)?, &settings, |so_far| {
            terminal.note(blobs(so_far))
        })
        .await
        .map_err(explain)?;
        if moved.damaged_blobs > 0 {
            terminal.warn(&format!(
                "{} that a scrub had found damaged stayed behind",
                count(moved.damaged_blobs, "blob")
            ));
        }
        terminal.result(&moved, [format!("Moved and verified it all, with {}. Serve it with the same --database and --storage", count(moved.rows, "row"))])
    }
}
