//! `mcpdepot admin`. Every subcommand except `migrate` uses the registry's HTTP API, so it can be
//! run from any machine.

mod audit;
mod key;
mod store;
mod user;

use super::Context;

/// Manage a registry's users, keys and storage, and read its audit log
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin user add ada")]
pub(super) enum Admin {
    #[command(subcommand)]
    User(user::User),
    #[command(subcommand)]
    Key(key::Key),
    Audit(audit::Audit),
    #[cfg(feature = "server")]
    Migrate(super::serve::migrate::Migrate),
    #[command(flatten)]
    Store(store::Store),
}

impl Admin {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::User(command) => command.run(context, &context.account().await?).await,
            Self::Key(command) => command.run(context, &context.account().await?).await,
            #[cfg(feature = "server")]
            Self::Migrate(command) => command.run(context).await,
            Self::Audit(command) => command.run(context, &context.account().await?).await,
            Self::Store(command) => command.run(context, &context.account().await?).await,
        }
    }
}
