//! `mcpdepot namespace`.

use bytesize::ByteSize;
use mcpdepot_manifests::api::{NamespaceChange, NamespaceDetails, Quota, Role, Storage};
use mcpdepot_manifests::{Namespace as Name, Username};
use serde_json::json;

use super::Context;
use super::terminal::{count, or_blank, table};

/// Manage the visibility, members, approvals and quotas of namespaces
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
    /// Change a namespace's visibility, approval or quota. The namespace is created if it does not
    /// exist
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
    /// Give a user a role in a namespace
    #[command(after_help = "Example: mcpdepot namespace share acme alice --role publisher")]
    Share {
        /// The namespace
        name: Name,
        /// The user who gets the role
        user: Username,
        /// The role: reader (can pull), publisher (can also push and yank) or owner (can also
        /// approve, revoke, delete and manage the namespace)
        #[arg(long, default_value = "reader")]
        role: Role,
    },
    /// Remove a user from a namespace
    #[command(after_help = "Example: mcpdepot namespace unshare acme ada")]
    Unshare {
        /// The namespace
        name: Name,
        /// The user to remove
        user: Username,
    },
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
                make_origin,
            } => {
                let change = NamespaceChange {
                    private: (private || public).then_some(private),
                    quota,
                    require_approval: (require_approval || no_require_approval)
                        .then_some(require_approval),
                    make_origin,
                };
                account.set_namespace(&name, &change).await?
            }
            Self::Share { name, user, role } => account.set_role(&name, &user, Some(role)).await?,
            Self::Unshare { name, user } => account.set_role(&name, &user, None).await?,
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
        let members: Vec<String> =
            details.members.iter().map(|m| format!("{} ({})", m.user, m.role)).collect();
        let access = if details.private { "private" } else { "public" };
        [
            details.name.to_string(),
            format!("{access}{}", if details.require_approval { ", needs approval" } else { "" }),
            or_blank(&details.storage.map(storage)),
            members.join(", "),
        ]
    };
    table(["NAMESPACE", "ACCESS", "STORAGE", "MEMBERS"], namespaces.iter().map(row))
}
