//! `mcpdepot cache`.

use bytesize::ByteSize;
use serde_json::json;

use super::terminal::count;
use super::{Context, hinted};

/// Locate, verify or prune the local cache
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot cache prune")]
pub(super) enum Cache {
    /// Print the path of the cache folder
    #[command(after_help = "Example: mcpdepot cache dir")]
    Dir,
    /// Hash every cached file, and report those that were changed, removed or added
    #[command(after_help = "Example: mcpdepot cache verify")]
    Verify,
    /// Remove old versions and unfinished downloads
    #[command(after_help = "Example: mcpdepot cache prune --all")]
    Prune {
        /// Also remove the connectors that `list` shows, unless they are in use or locked by a
        /// project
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
                lines
                    .extend((pruned.in_use > 0).then(|| {
                        format!("Kept {} that running programs are using", pruned.in_use)
                    }));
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
            "pull each affected connector again to repair it, and run `mcpdepot cache prune` to \
             remove content that no connector uses",
        )),
    }
}
