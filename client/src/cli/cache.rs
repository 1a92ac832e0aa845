//! `mcpdepot cache`.

use bytesize::ByteSize;
use serde_json::json;

use super::terminal::count;
use super::{Context, hinted};

/// Look after the local cache
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot cache prune")]
pub(super) enum Cache {
    /// Print the cache's folder
    #[command(after_help = "Example: mcpdepot cache dir")]
    Dir,
    /// Hash everything, and report what has changed or gone missing
    #[command(after_help = "Example: mcpdepot cache verify")]
    Verify,
    /// Remove old versions and unfinished downloads
    #[command(after_help = "Example: mcpdepot cache prune --all")]
    Prune {
        /// Also remove every listed connector that is neither in use nor in a project's lock
        #[arg(long)]
        all: bool,
    },
}

impl Cache {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let Context { client, terminal } = context;
        match self {
            Self::Dir => {
                let path = client.config.home.cache().to_string_lossy();
                terminal.result(&json!({ "path": path }), [path.to_string()])
            }
            Self::Verify => verify(context).await,
            Self::Prune { all } => {
                let pruned = crate::cache::Cache::prune(
                    &client.config,
                    all.then(|| client.projects.locked_digests()).transpose()?,
                )
                .await?;
                let (trees, blobs) =
                    (count(pruned.trees, "unpacked tree"), count(pruned.blobs, "blob"));
                let mut lines =
                    vec![format!("Removed {trees} and {blobs}: {}", ByteSize(pruned.bytes))];
                lines.extend(
                    (pruned.in_use > 0).then(|| format!("Spared {} in use", pruned.in_use)),
                );
                terminal.result(&pruned, lines)
            }
        }
    }
}

async fn verify(Context { client, terminal }: &Context) -> anyhow::Result<()> {
    const MAX_SHOWN: usize = 20;
    let verified =
        crate::cache::Cache::open(&client.config).await?.with(|cache| cache.verify()).await?;
    let mut lines = Vec::new();
    for damage in &verified.damaged {
        lines.push(damage.path.display().to_string());
        lines.extend(damage.references.iter().map(|reference| format!("  used by {reference}")));
        lines.extend(damage.problems.iter().take(MAX_SHOWN).map(|problem| format!("  {problem}")));
        lines.extend(
            damage
                .problems
                .len()
                .checked_sub(MAX_SHOWN + 1)
                .map(|n| format!("  and {} more", n + 1)),
        );
    }
    lines.push(format!(
        "Checked {} and {}",
        count(verified.trees, "unpacked tree"),
        count(verified.blobs, "blob")
    ));
    terminal.result(&verified, lines)?;
    match verified.damaged.len() {
        0 => Ok(()),
        damaged => Err(hinted(
            format!("the cache is damaged in {}", count(damaged, "place")),
            "pulling a connector again mends it; `mcpdepot cache prune` drops what none uses",
        )),
    }
}
