//! `mcpdepot mirror`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use bytesize::ByteSize;
use serde_json::json;

use super::Context;
use super::terminal::{Terminal, count};
use crate::mirror::{self, Filter, Location, MirrorOptions, Pattern, Summary};
use crate::oci::Credential;
use crate::sys::stop_signal;

/// Copy connectors and their signatures between registries, or to and from files
///
/// Digests do not change. To cross an air gap, copy to a tar file, and then from that file to the
/// other registry.
///
/// SOURCE and TARGET can each be a registry (HOST), a namespace (HOST/NAMESPACE/), a reference that
/// includes its registry, or an OCI image layout (oci:DIR or oci:FILE.tar).
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpdepot mirror depot.example.com/acme/ mirror.example.com --follow
  mcpdepot mirror depot.example.com/acme/mcp/wiki:1.2.0 oci:wiki.tar
  mcpdepot mirror --locked oci:team.tar")]
pub(super) struct Mirror {
    /// The registry, namespace, connector or OCI layout to copy from
    #[arg(required_unless_present = "locked")]
    source: Option<Location>,
    /// The registry, namespace, connector or OCI layout to copy to
    #[arg(required_unless_present = "locked")]
    target: Option<Location>,
    /// Copy only the versions in this project's mcpdepot.lock, and their runtimes, to TARGET
    #[arg(long, value_name = "TARGET")]
    #[arg(conflicts_with_all = ["source", "prune", "follow", "source_token_file"])]
    locked: Option<Location>,
    /// Copy only what matches this REPOSITORY[:TAG] pattern, such as 'acme/mcp/*' or '*:1.*'
    #[arg(long, value_name = "PATTERN")]
    include: Vec<Pattern>,
    /// Do not copy what matches this pattern
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<Pattern>,
    /// Show what would be done, without writing anything
    #[arg(long, conflicts_with = "follow")]
    dry_run: bool,
    /// Also delete from the target whatever the source does not have, in every namespace that
    /// appears in the source. Try --dry-run first
    #[arg(long)]
    prune: bool,
    /// Allow content that may be private to become public on the target. Content may be private if
    /// it was read with a login or from an OCI layout
    #[arg(long)]
    public: bool,
    /// Compare everything, instead of only what has changed since the last run
    #[arg(long)]
    full: bool,
    /// Keep running, and copy changes as they happen
    #[arg(long)]
    follow: bool,
    /// How often --follow checks for changes [default: 1s for an mcpdepot registry, otherwise 1m]
    #[arg(long, value_name = "TIME", requires = "follow", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// A file that holds a token or USER:PASSWORD for the source, to use instead of a saved login
    #[arg(long, value_name = "FILE")]
    source_token_file: Option<PathBuf>,
    /// A file that holds a token or USER:PASSWORD for the target, to use instead of a saved login
    #[arg(long, value_name = "FILE")]
    target_token_file: Option<PathBuf>,
}

impl Mirror {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let is_locked = self.locked.is_some();
        let locations =
            self.source.zip(self.target).or(self.locked.map(|target| (target.clone(), target)));
        let (source, target) = locations.context("name a source and a target")?;
        let failed = format!(
            "cannot mirror {} to {target}",
            if is_locked { "the versions in mcpdepot.lock".to_owned() } else { source.to_string() }
        );
        let login = |file: &Option<PathBuf>| file.as_deref().map(Credential::from_file).transpose();
        let logins = [login(&self.source_token_file)?, login(&self.target_token_file)?];
        let Self { include, exclude, dry_run, prune, public, full, .. } = self;
        let options = MirrorOptions {
            source,
            target,
            logins,
            filter: Filter { include, exclude },
            dry_run,
            prune,
            public,
            full,
        };
        let mut mirror = mirror::Mirror::new(&client.config, &client.registries, options);

        if is_locked {
            let project = client.projects.open(false, false).await?;
            let content = client.projects.locked_content(&project).await?;
            let summary = mirror.copy_each(content.into_iter()).await.context(failed)?;
            return report_and_check(terminal, &summary, dry_run);
        }
        let stop = self.follow.then(stop_signal).transpose()?;
        let last = mirror.run().await.context(failed)?;
        let Some(stop) = stop else { return report_and_check(terminal, &last, dry_run) };
        report(terminal, &last, dry_run)?;
        let follow = mirror.follow(last, self.interval, |summary| report(terminal, summary, false));
        tokio::select! {
            error = follow => Err(error),
            () = stop => Ok(()),
        }
    }
}

fn report_and_check(terminal: &Terminal, summary: &Summary, dry_run: bool) -> anyhow::Result<()> {
    report(terminal, summary, dry_run)?;
    ensure!(
        summary.failures.is_empty(),
        "{} could not be mirrored",
        count(summary.failures.len(), "name")
    );
    Ok(())
}

fn report(terminal: &Terminal, summary: &Summary, dry_run: bool) -> anyhow::Result<()> {
    let Summary { copied_blobs, copied_bytes, skipped_blobs, changes, failures } = summary;
    failures.iter().for_each(|(name, cause)| terminal.warn(&format!("{name} failed: {cause}")));
    let total = format!(
        "{} {} in {}; the target had {skipped_blobs} already; {} failed",
        if dry_run { "Would copy" } else { "Copied" },
        ByteSize(*copied_bytes),
        count(*copied_blobs, "blob"),
        failures.len()
    );
    let mut result = json!(summary);
    (result["failed"], result["dry_run"]) = (failures.len().into(), dry_run.into());
    terminal.result(
        &result,
        changes.iter().map(|(name, what)| format!("{what:8}  {name}")).chain([total]),
    )
}
