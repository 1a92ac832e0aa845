//! `mcpdepot run`.

use std::os::unix::process::CommandExt;

use rustix::io::{FdFlags, fcntl_setfd};

use super::Context;
use super::start::{Additions, Subject};
use crate::project::unescape;
use crate::run::{Bridge, LaunchPlan};
use crate::sys::cannot_start;

/// Start a connector on standard input and output. This is what a host's settings call
///
/// Once it is cached, no request is made: `pull` is what brings a tag up to date.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot run acme/mcp/files:1.2.0 -- /home/me/notes")]
pub(super) struct Run {
    /// The connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: Subject,
    /// Written by `sync`: the project that this entry came from
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// Written by `sync`: in what follows, %{project}, %{home} and %{data} are filled in, and %24 is $
    #[arg(long)]
    escaped: bool,
    #[command(flatten)]
    additions: Additions,
}

impl Run {
    /// Becomes the connector, so signals and the exit code are its own, or bridges to a remote one.
    pub(super) async fn run(self, Context { client, .. }: &Context) -> anyhow::Result<()> {
        // `sync` wrote an entry with `--project` itself, after the user had accepted it.
        if let (Subject::Published(reference), None) = (&self.subject, &self.project) {
            client.projects.require_accepted(reference).await?;
        }
        let pulled = self.subject.ready(client).await?;
        let given = if self.escaped {
            let named = self.project.map(|folder| unescape(&folder).into());
            let project = if named.is_some() {
                named
            } else {
                client.projects.project_locking(&pulled.digest)?
            };
            self.additions.unescaped(&client.projects.folders(&pulled, project)?)?
        } else {
            self.additions.given(client)?
        };
        let launch_context = client.launcher.launch_context(&pulled, given).await?;
        let program =
            match client.launcher.plan(&pulled.connector, &pulled.path, &launch_context).await? {
                LaunchPlan::Program(program) => program,
                LaunchPlan::Remote(endpoint) => {
                    let bridge = Bridge::new(&client.config, &endpoint, true)?;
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
