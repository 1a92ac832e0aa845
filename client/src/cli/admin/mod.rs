//! `mcpdepot admin`. Every subcommand except `migrate` uses the registry's HTTP API, so it can be
//! run from any machine.

mod advisories;
mod audit;
mod group;
mod key;
mod pulls;
mod store;
mod user;
mod webhook;

use super::Context;

/// Manage a registry's users, groups, keys, advisories, webhooks and storage, and read its logs
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin user add ada")]
pub(super) enum Admin {
    #[command(subcommand)]
    User(user::User),
    #[command(subcommand)]
    Group(group::Group),
    #[command(subcommand)]
    Key(key::Key),
    Audit(audit::Audit),
    Pulls(pulls::Pulls),
    #[command(subcommand)]
    Advisories(advisories::Advisories),
    #[command(subcommand)]
    Webhook(webhook::Webhook),
    #[cfg(feature = "server")]
    Migrate(super::serve::migrate::Migrate),
    #[command(flatten)]
    Store(store::Store),
}

impl Admin {
    pub(super) fn is_backup(&self) -> bool {
        matches!(self, Self::Store(store::Store::Backup { .. }))
    }

    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        match self {
            Self::User(command) => command.run(context, &context.account().await?).await,
            Self::Group(command) => command.run(context, &context.account().await?).await,
            Self::Key(command) => command.run(context, &context.account().await?).await,
            #[cfg(feature = "server")]
            Self::Migrate(command) => command.run(context).await,
            Self::Audit(command) => command.run(context, &context.account().await?).await,
            Self::Pulls(command) => command.run(context).await,
            Self::Advisories(command) => command.run(context, &context.account().await?).await,
            Self::Webhook(command) => command.run(context, &context.account().await?).await,
            Self::Store(command) => command.run(context, &context.account().await?).await,
        }
    }
}
