//! `mcpdepot namespace`.

use bytesize::ByteSize;
use mcpdepot_manifests::api::{NamespaceChange, NamespaceDetails, Quota, Role, Storage};
use mcpdepot_manifests::{Namespace as Name, Username};

use super::Context;
use super::terminal::{or_blank, table};

/// Manage the visibility, members and quotas of namespaces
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
    /// Change a namespace's visibility or quota. The namespace is created if it does not exist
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
    },
    /// Give a user a role in a namespace
    #[command(after_help = "Example: mcpdepot namespace share acme alice --role publisher")]
    Share {
        /// The namespace
        name: Name,
        /// The user who gets the role
        user: Username,
        /// The role: reader (can pull), publisher (can also push and yank) or owner (can also
        /// delete and manage the namespace)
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
            Self::Set { name, private, public, quota } => {
                let change =
                    NamespaceChange { private: (private || public).then_some(private), quota };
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
            access.into(),
            or_blank(&details.storage.map(storage)),
            members.join(", "),
        ]
    };
    table(["NAMESPACE", "ACCESS", "STORAGE", "MEMBERS"], namespaces.iter().map(row))
}
