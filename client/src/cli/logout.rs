//! `mcpdepot logout`.

use mcpdepot_manifests::Registry;
use serde_json::json;

use super::Context;
use crate::account::log_out;

/// Remove the saved login for a registry
///
/// A login through the browser is also ended at the registry. A token stays valid until you revoke
/// it with `token revoke`.
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot logout depot.example.com")]
pub(super) struct Logout {
    /// The registry to log out of [default: your default registry]
    #[arg(value_name = "HOST")]
    host: Option<Registry>,
}

impl Logout {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let registry = client.config.registry(self.host.as_ref());
        let removed = log_out(&client.config, &client.registries, &registry).await?;
        let outcome = if removed { "Logged out of" } else { "There was no saved login for" };
        terminal.result(
            &json!({ "registry": registry, "removed": removed }),
            [format!("{outcome} {registry}")],
        )
    }
}
