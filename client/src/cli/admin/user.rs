//! `mcpdepot admin user`.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api;

use crate::account::Account;
use crate::cli::terminal::table;
use crate::cli::{Context, token};

/// Add, list, disable and enable users
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot admin user add ada")]
pub(in crate::cli) enum User {
    /// Add a user, and print their first token
    #[command(after_help = "Example: mcpdepot admin user add ada")]
    Add {
        /// The new user's name
        name: Username,
        /// Make the user an administrator
        #[arg(long)]
        admin: bool,
    },
    /// List the users
    #[command(after_help = "Example: mcpdepot admin user list")]
    List,
    /// Disable a user, so that none of their tokens or keys work
    #[command(after_help = "Example: mcpdepot admin user disable ada")]
    Disable {
        /// The user's name
        name: Username,
    },
    /// Enable a user who was disabled
    #[command(after_help = "Example: mcpdepot admin user enable ada")]
    Enable {
        /// The user's name
        name: Username,
    },
}

impl User {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        let lines =
            |users: &[api::User]| table(["USER", "ROLE", "STATE", "ADDED"], users.iter().map(row));
        let (name, disabled) = match self {
            Self::Add { name, admin } => {
                let issued = account.add_user(name, admin).await?;
                return token::show_issued(context, &issued);
            }
            Self::List => {
                let users = account.users().await?;
                return context.terminal.result(&users, lines(&users));
            }
            Self::Disable { name } => (name, true),
            Self::Enable { name } => (name, false),
        };
        let user = account.set_user_disabled(&name, disabled).await?;
        context.terminal.result(&user, lines(std::slice::from_ref(&user)))
    }
}

fn row(user: &api::User) -> [String; 4] {
    let role = if user.admin { "administrator" } else { "user" };
    let state = if user.disabled { "disabled" } else { "active" };
    [user.name.to_string(), role.into(), state.into(), user.created_at.to_string()]
}
