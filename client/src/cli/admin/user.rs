//! `mcpdepot admin user`.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{self, ChangedUser, IdentityChoice};

use crate::account::Account;
use crate::cli::terminal::{or_blank, table};
use crate::cli::{Context, token};

/// Add, list, disable and enable users, and link them to the identity provider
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
    /// Disable a user, so that none of their tokens or keys work, and show what that affects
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
    /// Make a person at the identity provider sign in to an existing account
    ///
    /// If the person has already signed in and got another account, that account's roles move to
    /// this one, and it is disabled.
    #[command(after_help = "Example: mcpdepot admin user link ada --from ada-2")]
    #[command(group = clap::ArgGroup::new("person").required(true))]
    Link {
        /// The existing account
        name: Username,
        /// The account that the person got when they signed in
        #[arg(long, value_name = "USER", group = "person")]
        from: Option<Username>,
        /// The person's id at the provider, which is the claim `sub`
        #[arg(long, group = "person")]
        subject: Option<String>,
    },
    /// Make an account a local one, which the identity provider no longer affects
    #[command(after_help = "Example: mcpdepot admin user unlink ada")]
    Unlink {
        /// The user's name
        name: Username,
    },
}

impl User {
    pub(super) async fn run(self, context: &Context, account: &Account) -> anyhow::Result<()> {
        let terminal = &context.terminal;
        let show = |user: api::User| terminal.result(&user, lines([&user]));
        let report = |changed: ChangedUser| {
            terminal.result(&changed, [lines([&changed.user]), consequences(&changed)].concat())
        };
        match self {
            Self::Add { name, admin } => {
                token::show_issued(context, &account.add_user(name, admin).await?)
            }
            Self::List => {
                let users = account.users().await?;
                terminal.result(&users, lines(&users))
            }
            Self::Disable { name } => report(account.set_user_disabled(&name, true).await?),
            Self::Enable { name } => report(account.set_user_disabled(&name, false).await?),
            Self::Link { name, from, subject } => {
                let choice =
                    from.map(IdentityChoice::From).or(subject.map(IdentityChoice::Subject));
                show(account.set_identity(&name, choice).await?)
            }
            Self::Unlink { name } => show(account.set_identity(&name, None).await?),
        }
    }
}

fn lines<'a>(users: impl IntoIterator<Item = &'a api::User>) -> Vec<String> {
    table(["USER", "ROLE", "STATE", "ADDED", "SUBJECT"], users.into_iter().map(row))
}

fn row(user: &api::User) -> [String; 5] {
    let role = match user {
        api::User { admin: true, .. } => "administrator",
        api::User { robot_of: Some(_), .. } => "robot",
        _ => "user",
    };
    let state = match user {
        api::User { disabled: true, .. } => "disabled",
        user if user.is_refused() => "suspended",
        user if user.is_suspended() => "suspended (no answer)",
        api::User { identity: Some(api::Identity { confirmed_until: None, .. }), .. } => {
            "active (never signed in)"
        }
        _ => "active",
    };
    let subject = or_blank(&user.identity.as_ref().map(|identity| &identity.subject));
    [user.name.to_string(), role.into(), state.into(), user.created_at.to_string(), subject]
}

/// Says what disabling a user has affected.
fn consequences(changed: &ChangedUser) -> Vec<String> {
    let tokens = |tokens: &[api::Token]| tokens.iter().map(token::describe).collect::<Vec<_>>();
    let sections = [
        ("These tokens have stopped working:", tokens(&changed.stopped_tokens)),
        (
            "These namespaces have lost their only owner; name another with `mcpdepot namespace \
             share NAME USER --role owner`:",
            changed.orphaned_namespaces.iter().map(ToString::to_string).collect(),
        ),
        (
            "These tokens, which the user made for other accounts and may have kept, still work:",
            tokens(&changed.tokens_for_others),
        ),
    ];
    let mut lines = Vec::new();
    for (heading, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.extend([String::new(), heading.to_owned()]);
        lines.extend(items.iter().map(|item| format!("  {item}")));
    }
    lines
}
