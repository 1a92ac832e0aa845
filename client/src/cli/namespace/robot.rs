//! `mcpdepot namespace robot`.

use std::time::Duration;

use mcpdepot_manifests::api::{self, NewRobot, Role};
use mcpdepot_manifests::{Namespace, Username};

use crate::account::Account;
use crate::cli::terminal::{or_blank, table};
use crate::cli::{Context, token};

/// Manage robots: accounts that belong to a namespace, and keep working when a person leaves
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot namespace robot add acme deploy --role publisher")]
pub(in crate::cli) enum Robot {
    /// Add a robot, and print its first token. For more tokens, use `token create --user`
    #[command(after_help = "Example: mcpdepot namespace robot add acme deploy --role publisher")]
    Add {
        /// The namespace
        name: Namespace,
        /// The robot's name. Its account is named NAME__ROBOT
        robot: Username,
        /// The role: reader (can pull) or publisher (can also push and yank)
        #[arg(long, default_value = "reader")]
        role: Role,
        /// How long the token is valid, such as 90d [default: as long as possible]
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        expires: Option<Duration>,
    },
    /// List a namespace's robots
    #[command(after_help = "Example: mcpdepot namespace robot list acme")]
    List {
        /// The namespace
        name: Namespace,
    },
    /// Remove a robot, and revoke all its tokens
    #[command(after_help = "Example: mcpdepot namespace robot remove acme deploy")]
    Remove {
        /// The namespace
        name: Namespace,
        /// The robot's name
        robot: Username,
    },
}

impl Robot {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        match self {
            Self::Add { name, robot, role, expires } => {
                let new = NewRobot { name: robot, role, expires_in: expires };
                token::show_issued(context, &account.add_robot(&name, &new).await?)
            }
            Self::List { name } => {
                let robots = account.robots(&name).await?;
                let row = |api::Robot { user, role, last_used_at }: &api::Robot| {
                    [user.to_string(), or_blank(role), or_blank(last_used_at)]
                };
                let lines = table(["ROBOT", "ROLE", "LAST USED"], robots.iter().map(row));
                context.terminal.result(&robots, lines)
            }
            Self::Remove { name, robot } => {
                let removed = account.remove_robot(&name, &robot).await?;
                context.terminal.result(&removed, [format!("Removed the robot {}", removed.user)])
            }
        }
    }
}
