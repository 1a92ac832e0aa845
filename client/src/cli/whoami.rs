//! `mcpdepot whoami`.

use mcpdepot_manifests::Registry;
use serde_json::json;

use super::Context;
use super::terminal::{labelled, or_blank};
use crate::account::{Account, CurrentUser};

/// Show who you are logged in as, and what your token is allowed to do
#[derive(clap::Args)]
#[command(after_help = "Example: mcpdepot whoami")]
pub(super) struct Whoami {
    /// The registry to ask [default: your default registry]
    #[arg(value_name = "HOST")]
    host: Option<Registry>,
}

impl Whoami {
    pub(super) async fn run(self, Context { client, terminal }: &Context) -> anyhow::Result<()> {
        let registry = client.config.registry(self.host.as_ref());
        let whoami = match Account::at(&client.registries, &registry).await?.current_user().await? {
            CurrentUser::Described(whoami) => whoami,
            CurrentUser::Named(user) => {
                let result = json!({ "registry": registry, "user": user });
                return terminal.result(&result, [format!("{user} at {registry}")]);
            }
        };
        let role = if whoami.admin { " (administrator)" } else { "" };
        let token = whoami.token.as_ref();
        let mut facts = vec![
            ("Registry", registry.to_string()),
            ("User", format!("{}{role}", whoami.user)),
            ("Token", or_blank(&token.map(|token| format!("{} {}", token.id, token.name)))),
            ("Scope", or_blank(&token.map(|token| &token.scope))),
            ("Expires", or_blank(&token.and_then(|token| token.expires_at))),
        ];
        facts.extend(whoami.groups.iter().map(|group| ("Group", group.to_string())));
        facts.extend(whoami.scopes.iter().flatten().map(|scope| ("Granted", scope.clone())));
        facts.extend(
            whoami
                .namespaces
                .iter()
                .map(|m| ("Namespace", format!("{} ({})", m.namespace, m.role))),
        );
        let mut result = serde_json::to_value(&whoami)?;
        result["registry"] = json!(registry);
        terminal.result(&result, labelled(facts))
    }
}
