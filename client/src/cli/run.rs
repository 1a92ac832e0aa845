//! `mcpdepot run`.

use super::Context;
use super::start::{ConnectorArg, LaunchFlags, RuntimePins};
use crate::project::unescape;

/// Start a connector on standard input and output. This is the command that editors run
///
/// If the connector is already cached, the registry is only asked now and then whether it has been
/// revoked. To update a tag such as `latest`, use `pull`.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot run acme/mcp/files:1.2.0 -- /home/me/notes")]
pub(super) struct Run {
    /// The connector, or a folder such as ./my-server
    #[arg(value_name = "REF|DIR")]
    subject: ConnectorArg,
    /// The project that this entry in an editor's settings belongs to. `sync` adds this flag
    #[arg(long, value_name = "DIR")]
    project: Option<String>,
    /// Fill in %{project}, %{home} and %{data} in the arguments, variables and granted paths, and
    /// read %24 as $. `sync` adds this flag
    #[arg(long)]
    escaped: bool,
    #[command(flatten)]
    pins: RuntimePins,
    #[command(flatten)]
    launch_flags: LaunchFlags,
}

impl Run {
    pub(super) async fn run(self, Context { client, .. }: &Context) -> anyhow::Result<()> {
        let projects = self.pins.apply(client);
        let pulled = match (&self.subject, &self.project) {
            // Only `sync` writes `--project`, and only after the user has accepted the version.
            (ConnectorArg::Published(reference), Some(folder)) => {
                projects.pull_accepted(reference, unescape(folder).into()).await?
            }
            (subject, _) => subject.pull_with(client, &projects).await?,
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
