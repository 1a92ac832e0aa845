//! `mcpdepot namespace`.

mod key;
mod publisher;
mod robot;

use bytesize::ByteSize;
use mcpdepot_manifests::api::{NamespaceChange, NamespaceDetails, Quota, Role, Storage};
use mcpdepot_manifests::{Group, Namespace as Name, Username};
use serde_json::json;

use super::Context;
use super::terminal::{count, or_blank, table};
use crate::account::Account;

/// Manage the visibility, members, robots, publishers, keys and quotas of namespaces
#[derive(clap::Subcommand)]
#[command(after_help = "Example: mcpdepot namespace set acme --private")]
pub(super) enum Namespace {
    /// List your namespaces
    #[command(after_help = "Example: mcpdepot namespace list")]
    List,
    /// Show a namespace's visibility, storage use and members
    #[command(after_help = "Example: mcpdepot namespace show acme")]
    Show {
        /// The namespace
        name: Name,
    },
    /// Change a namespace's visibility, requirements or quota. The namespace is created if it does
    /// not exist
    #[command(after_help = "Example: mcpdepot namespace set acme --private")]
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
    Set {
        /// The namespace
        name: Name,
        /// Let only the namespace's members pull from it
        #[arg(long, group = "change", conflicts_with = "public")]
        private: bool,
        /// Let anyone pull from the namespace
        #[arg(long, group = "change")]
        public: bool,
        /// Set the storage quota to a size such as 10GiB, to `none` or to `default` (administrators
        /// only)
        #[arg(long, group = "change", value_name = "SIZE", value_parser = quota)]
        quota: Option<Quota>,
        /// Make each new version wait until an owner or an administrator approves it
        #[arg(long, group = "change", conflicts_with = "no_require_approval")]
        require_approval: bool,
        /// Stop requiring approval for new versions (administrators only)
        #[arg(long, group = "change")]
        no_require_approval: bool,
        /// Let only the jobs of the namespace's trusted publishers publish versions
        #[arg(long, group = "change", conflicts_with = "no_require_trusted_publishing")]
        require_trusted_publishing: bool,
        /// Let members and robots publish again
        #[arg(long, group = "change")]
        no_require_trusted_publishing: bool,
        /// Make this registry the origin of what was mirrored into the namespace, as after moving
        /// to it
        #[arg(long, group = "change")]
        make_origin: bool,
    },
    /// Delete a namespace. Only an administrator can create it again
    #[command(after_help = "Example: mcpdepot namespace delete acme")]
    Delete {
        /// The namespace
        name: Name,
        /// Also delete all the connectors in it
        #[arg(long)]
        force: bool,
    },
    /// Give a user or a group a role in a namespace
    #[command(after_help = "Examples:
  mcpdepot namespace share acme alice --role publisher
  mcpdepot namespace share acme --group engineering")]
    Share {
        #[command(flatten)]
        member: Member,
        /// The role: reader (can pull), publisher (can also push and yank) or owner (can also
        /// approve, revoke, delete and manage the namespace)
        #[arg(long, default_value = "reader")]
        role: Role,
    },
    /// Remove a user or a group from a namespace
    #[command(after_help = "Example: mcpdepot namespace unshare acme ada")]
    Unshare(Member),
    #[command(subcommand)]
    Robot(robot::Robot),
    #[command(subcommand)]
    Publisher(publisher::Publisher),
    #[command(subcommand)]
    Key(key::Key),
}

#[derive(clap::Args)]
pub(super) struct Member {
    /// The namespace
    name: Name,
    /// The user
    #[arg(required_unless_present = "group", conflicts_with = "group")]
    user: Option<Username>,
    /// A group, in place of a user. It can be a local one, or one of the identity provider's
    #[arg(long)]
    group: Option<Group>,
}

impl Member {
    async fn set_role(
        self,
        Context { terminal, .. }: &Context,
        account: &Account,
        role: Option<Role>,
    ) -> anyhow::Result<NamespaceDetails> {
        let group = match (self.user, self.group) {
            (Some(user), _) => return Ok(account.set_role(&self.name, &user, role).await?),
            (None, group) => group.expect("clap requires a user or a group"),
        };
        let details = account.set_group_role(&self.name, group.clone(), role).await?;
        if details.groups.iter().any(|shared| shared.group == group && shared.members == 0) {
            terminal.warn(&format!(
                "nobody is known to be in the group {group} yet; check its spelling, since case \
                 matters"
            ));
        }
        Ok(details)
    }
}

fn quota(text: &str) -> Result<Quota, String> {
    match text {
        "none" => Ok(Quota::Unlimited),
        "default" => Ok(Quota::Default),
        size => size.parse().map(|ByteSize(bytes)| Quota::Bytes(bytes)),
    }
}

impl Namespace {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let account = context.account().await?;
        let details = match self {
            Self::List => {
                let all = account.namespaces().await?;
                return context.terminal.result(&all, lines(&all));
            }
            Self::Show { name } => account.namespace(&name).await?,
            Self::Delete { name, force } => {
                let emptied = account.delete_namespace(&name, force).await?;
                let line =
                    format!("Deleted the namespace {name}, with {}", count(emptied, "connector"));
                return context
                    .terminal
                    .result(&json!({ "name": name, "repositories": emptied }), [line]);
            }
            Self::Set {
                name,
                private,
                public,
                quota,
                require_approval,
                no_require_approval,
                require_trusted_publishing,
                no_require_trusted_publishing,
                make_origin,
            } => {
                let either = |yes: bool, no: bool| (yes || no).then_some(yes);
                let change = NamespaceChange {
                    private: either(private, public),
                    quota,
                    require_approval: either(require_approval, no_require_approval),
                    require_trusted_publishing: either(
                        require_trusted_publishing,
                        no_require_trusted_publishing,
                    ),
                    make_origin,
                };
                account.set_namespace(&name, &change).await?
            }
            Self::Share { member, role } => member.set_role(context, &account, Some(role)).await?,
            Self::Unshare(member) => member.set_role(context, &account, None).await?,
            Self::Robot(command) => return command.run(context, &account).await,
            Self::Key(command) => return command.run(context, &account).await,
            Self::Publisher(command) => return command.run(context, &account).await,
        };
        context.terminal.result(&details, lines(std::slice::from_ref(&details)))
    }
}

fn lines(namespaces: &[NamespaceDetails]) -> Vec<String> {
    let storage = |Storage { used_bytes, quota_bytes }| match quota_bytes {
        Some(quota) => format!("{} of {}", ByteSize(used_bytes), ByteSize(quota)),
        None => ByteSize(used_bytes).to_string(),
    };
    let row = |details: &NamespaceDetails| {
        let users = details.members.iter().map(|m| format!("{} ({})", m.user, m.role));
        let groups = details.groups.iter().map(|g| format!("group {} ({})", g.group, g.role));
        let mut access = vec![if details.private { "private" } else { "public" }];
        access.extend(details.require_approval.then_some("needs approval"));
        access.extend(details.require_trusted_publishing.then_some("needs trusted publishing"));
        [
            details.name.to_string(),
            access.join(", "),
            or_blank(&details.storage.map(storage)),
            users.chain(groups).collect::<Vec<_>>().join(", "),
        ]
    };
    table(["NAMESPACE", "ACCESS", "STORAGE", "MEMBERS"], namespaces.iter().map(row))
}
