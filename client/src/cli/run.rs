//! `mcpdepot run`.

use super::Context;
use super::start::{ConnectorArg, LaunchFlags};
use crate::project::unescape;

/// Start a connector on standard input and output. This is what a host's settings call
///
/// Once it is cached, no request is made: `pull` is what brings a tag up to date.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot run acme/mcp/files:1.2.0 -- /home/me/notes")]
pub(super) struct Run {
    /// The connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: ConnectorArg,
    /// Written by `sync`: the project that this entry came from
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// Written by `sync`: in what follows, %{project}, %{home} and %{data} are filled in, and %24 is $
    #[arg(long)]
    escaped: bool,
    #[command(flatten)]
    launch_flags: LaunchFlags,
}

impl Run {
    pub(super) async fn run(self, Context { client, .. }: &Context) -> anyhow::Result<()> {
        let pulled = match (&self.subject, &self.project) {
            // Only `sync` writes `--project`, and it does so after the user has accepted the version.
            (ConnectorArg::Published(reference), Some(_)) => {
                client.projects.pull_accepted(reference).await?
            }
            (subject, _) => subject.pull_to_start(client).await?,
        };
        let options = if self.escaped {
            let named = self.project.map(|folder| unescape(&folder).into());
            let project = if named.is_some() {
                named
            } else {
                client.projects.project_locking(&pulled.digest)?
            };
            self.launch_flags.unescaped(&client.projects.folders(&pulled, project)?)?
        } else {
            self.launch_flags.launch_options(client)?
        };
        let plan = client.launcher.plan_for(&pulled, options).await?;
        Ok(client.launcher.run_on_stdio(&pulled, &plan).await?)
    }
}
