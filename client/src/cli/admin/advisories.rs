//! `mcpdepot admin advisories`.

use std::path::PathBuf;

use serde_json::json;

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::count;

/// Give the registry security advisories, for `audit`, `review` and webhooks
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin advisories import all.zip")]
pub(in crate::cli) enum Advisories {
    /// Import OSV records. The registry then checks every connector against them
    #[command(after_help = "Example: mcpdepot admin advisories import all.zip")]
    Import {
        /// A zip, a folder or a JSON file
        #[arg(value_name = "PATH")]
        path: PathBuf,
    },
}

impl Advisories {
    pub(super) async fn run(
        self,
        Context { client, terminal }: &Context,
        account: &Account,
    ) -> anyhow::Result<()> {
        let Self::Import { path } = self;
        let (report, changed) =
            account.import_advisories(&path, client.config.settings.limits).await?;
        let line = format!("Read {}; new or changed: {changed}", count(report.records, "record"));
        terminal.result(
            &json!({ "records": report.records, "changed": changed, "invalid": report.invalid }),
            [line],
        )?;
        anyhow::ensure!(
            report.require_valid()? > 0,
            "there are no OSV records in {}",
            path.display()
        );
        Ok(())
    }
}
