//! `mcpdepot admin group`.

use mcpdepot_manifests::api::{GroupChange, GroupMember};
use mcpdepot_manifests::{Group as Name, Username};

use crate::account::Account;
use crate::cli::Context;
use crate::cli::terminal::table;

/// List groups, and keep local ones
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin group add platform ada bob")]
pub(in crate::cli) enum Group {
    /// Put users in a group. A group exists as soon as it has a member
    #[command(after_help = "Example: mcpdepot admin group add platform ada bob")]
    Add(Members),
    /// Take users out of a group that an administrator put them in
    #[command(after_help = "Example: mcpdepot admin group remove platform bob")]
    Remove(Members),
    /// List the members of every group, including those of the identity provider's groups
    #[command(after_help = "Example: mcpdepot admin group list")]
    List,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Members {
    /// The group
    group: Name,
    /// The users
    #[arg(required = true, value_name = "USER")]
    users: Vec<Username>,
}

impl From<Members> for GroupChange {
    fn from(Members { group, users }: Members) -> Self {
        Self { group, users: users.into_iter().collect() }
    }
}

impl Group {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        let members = match self {
            Self::Add(members) => account.change_group(&members.into(), true).await?,
            Self::Remove(members) => account.change_group(&members.into(), false).await?,
            Self::List => account.group_members().await?,
        };
        let row = |GroupMember { group, user, from_provider }: &GroupMember| {
            let source = if *from_provider { "identity provider" } else { "local" };
            [group.to_string(), user.to_string(), source.to_owned()]
        };
        context
            .terminal
            .result(&members, table(["GROUP", "USER", "SOURCE"], members.iter().map(row)))
    }
}
