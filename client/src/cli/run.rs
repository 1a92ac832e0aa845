//! `mcpdepot run`.

use std::os::unix::process::CommandExt;

use rustix::io::{FdFlags, fcntl_setfd};

use super::Context;
use super::start::{Additions, Subject};
use crate::bridge::Bridge;
use crate::launch::Launch;
use crate::process::cannot_start;

/// Start a connector on standard input and output. This is what a host's settings call
///
/// Once it is cached, no request is made: `pull` is what brings a tag up to date.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot run acme/mcp/files:1.2.0 -- /home/me/notes")]
pub(super) struct Run {
    /// The connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: Subject,
    #[command(flatten)]
    additions: Additions,
}

impl Run {
    /// Becomes the connector, so signals and the exit code are its own, or bridges to a remote one.
    pub(super) async fn run(self, Context { client, .. }: &Context) -> anyhow::Result<()> {
        let pulled = self.subject.ready(client).await?;
        let around = client.surroundings(&pulled, self.additions.given(client)?).await?;
        let program = match client.launch(&pulled.connector, &pulled.path, &around).await? {
            Launch::Program(program) => program,
            Launch::Remote(endpoint) => {
                let bridge = Bridge::new(client, &endpoint, true)?;
                let served = bridge.serve(tokio::io::stdin(), tokio::io::stdout()).await;
                return Ok(bridge.close().await.map_or(served, Err)?);
            }
        };
        let mut command = program.command()?;
        // The connector inherits these, and so its files are not removed for as long as it runs.
        let mut locks = pulled.locks.iter().chain(program.confinement.iter().map(|(_, lock)| lock));
        locks.try_for_each(|lock| fcntl_setfd(lock, FdFlags::empty()))?;
        let failure = command.exec();
        Err(cannot_start(&command)(failure).into())
    }
}
