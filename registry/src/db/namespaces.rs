//! Namespaces, their members and their repositories.

use mcpdepot_manifests::api::{Membership, Quota, Role, Time};
use mcpdepot_manifests::{Namespace, Repository, Username};

use super::query::{parse, parse_optional, unsigned};
use super::{Change, Sql};
use crate::error::Result;

/// What decides one user's rights in a namespace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NamespaceAccess {
    pub private: bool,
    /// Whether the namespace holds a pull-through cache's copies. Such a namespace has no members.
    pub cached: bool,
    pub role: Option<Role>,
}

/// What decides whether a namespace takes a new manifest, and how.
pub(crate) struct NamespaceRules {
    pub require_approval: bool,
    pub require_trusted_publishing: bool,
    pub deleted: bool,
}

/// The bytes that a namespace uses, and its quota.
pub(crate) type Usage = (u64, Quota);

pub(super) fn usage((used, quota): (i64, Option<i64>)) -> Usage {
    let quota = quota.map(|bytes| bytes.try_into().map_or(Quota::Unlimited, Quota::Bytes));
    (unsigned(used), quota.unwrap_or(Quota::Default))
}

pub(super) fn namespace_access(
    private: i64,
    cached: i64,
    role: Option<String>,
) -> Result<NamespaceAccess> {
    Ok(NamespaceAccess { private: private != 0, cached: cached != 0, role: parse_optional(role)? })
}

fn membership((namespace, user, role): (String, String, String)) -> Result<Membership> {
    Ok(Membership { namespace: parse(&namespace)?, user: parse(&user)?, role: parse(&role)? })
}

impl Sql<'_> {
    /// `None` if there is no such namespace.
    pub(crate) async fn namespace_access(
        &mut self,
        namespace: &Namespace,
        user: Option<&Username>,
    ) -> Result<Option<NamespaceAccess>> {
        let query = "SELECT private, cached, role FROM namespaces
                     LEFT JOIN roles ON namespace = name AND username = $2 WHERE name = $1";
        let row = self.first(query, &[namespace, &user.map(Username::as_str)]).await?;
        row.map(|(private, cached, role)| namespace_access(private, cached, role)).transpose()
    }

    pub(crate) async fn has_private_namespace(&mut self) -> Result<bool> {
        self.exists("SELECT 1 FROM namespaces WHERE private = 1 LIMIT 1", &[]).await
    }

    pub(crate) async fn namespaces(&mut self) -> Result<Vec<Namespace>> {
        self.column("SELECT name FROM namespaces WHERE deleted = 0 ORDER BY name", &[]).await
    }

    /// Makes a public namespace.
    pub(crate) async fn add_namespace(&mut self, name: &Namespace, owner: &Username) -> Result<()> {
        self.record(Change::to_namespace("namespace.create", name));
        self.send("INSERT INTO namespaces (name, private) VALUES ($1, 0)", &[name]).await?;
        self.set_member(name, owner, Some(Role::Owner)).await
    }

    /// Creates a namespace for copies of the upstream's content, if none has that name. Returns
    /// false if a local namespace has the name.
    pub(crate) async fn ensure_cached_namespace(&mut self, name: &Namespace) -> Result<bool> {
        let insert = "INSERT INTO namespaces (name, private, cached) VALUES ($1, 0, 1) ON CONFLICT DO NOTHING";
        if self.execute(insert, &[name]).await? {
            self.record(Change::to_namespace("namespace.create", name).detail("from upstream"));
        }
        Ok(self.namespace_access(name, None).await?.is_some_and(|access| access.cached))
    }

    pub(crate) async fn set_private(&mut self, name: &Namespace, private: bool) -> Result<()> {
        let update = "UPDATE namespaces SET private = $2 WHERE name = $1 AND private <> $2";
        if self.execute(update, &[name, &private]).await? {
            let action = if private { "namespace.private" } else { "namespace.public" };
            self.record(Change::to_namespace(action, name).narrowing(private));
        }
        Ok(())
    }

    pub(crate) async fn namespace_rules(&mut self, name: &Namespace) -> Result<NamespaceRules> {
        let query = "SELECT require_approval, require_trusted_publishing, deleted FROM namespaces
                     WHERE name = $1";
        let flags: (i64, i64, i64) = self.first(query, &[name]).await?.unwrap_or_default();
        let [require_approval, require_trusted_publishing, deleted] =
            <[i64; 3]>::from(flags).map(|flag| flag != 0);
        Ok(NamespaceRules { require_approval, require_trusted_publishing, deleted })
    }

    pub(crate) async fn set_require_trusted_publishing(
        &mut self,
        name: &Namespace,
        required: bool,
    ) -> Result<()> {
        let update = "UPDATE namespaces SET require_trusted_publishing = $2
                      WHERE name = $1 AND require_trusted_publishing <> $2";
        if self.execute(update, &[name, &required]).await? {
            self.record_requirement("namespace.trusted_publishing", name, required);
        }
        Ok(())
    }

    fn record_requirement(&mut self, action: &'static str, name: &Namespace, required: bool) {
        let detail = if required { "required" } else { "not required" };
        self.record(Change::to_namespace(action, name).detail(detail));
    }

    pub(crate) async fn set_require_approval(
        &mut self,
        name: &Namespace,
        required: bool,
    ) -> Result<()> {
        let update = "UPDATE namespaces SET require_approval = $2 WHERE name = $1 AND require_approval <> $2";
        if self.execute(update, &[name, &required]).await? {
            self.record_requirement("namespace.approval", name, required);
        }
        Ok(())
    }

    /// Makes this registry the origin of all the namespace's repositories.
    pub(crate) async fn make_origin(&mut self, name: &Namespace) -> Result<()> {
        self.record(Change::to_namespace("namespace.origin", name));
        let delete = "DELETE FROM mirrored WHERE repository IN (SELECT name FROM repositories WHERE namespace = $1)";
        self.send(delete, &[name]).await
    }

    /// Marks a namespace as deleted. Its members become readers, so that their machines can still
    /// learn of its revocations. A pull-through cache's namespace is not marked, since it is filled
    /// again on demand.
    pub(crate) async fn mark_deleted(&mut self, name: &Namespace) -> Result<()> {
        self.record(Change::to_namespace("namespace.delete", name).narrowing(true));
        self.send("UPDATE members SET role = 'reader' WHERE namespace = $1", &[name]).await?;
        self.send("UPDATE group_roles SET role = 'reader' WHERE namespace = $1", &[name]).await?;
        self.derive_roles_in(name).await?;
        for publisher in self.publishers(name).await? {
            self.remove_publisher(&publisher).await?;
        }
        self.send("DELETE FROM signing_keys WHERE namespace = $1", &[name]).await?;
        self.send("UPDATE namespaces SET deleted = 1 WHERE name = $1 AND cached = 0", &[name]).await
    }

    /// Creates a deleted namespace again, with `owner` as its only member.
    pub(crate) async fn recreate_namespace(
        &mut self,
        name: &Namespace,
        owner: &Username,
    ) -> Result<()> {
        self.record(Change::to_namespace("namespace.create", name).narrowing(true));
        self.send("UPDATE namespaces SET deleted = 0 WHERE name = $1", &[name]).await?;
        self.send("DELETE FROM members WHERE namespace = $1", &[name]).await?;
        self.send("DELETE FROM group_roles WHERE namespace = $1", &[name]).await?;
        self.derive_roles_in(name).await?;
        self.set_member(name, owner, Some(Role::Owner)).await
    }

    pub(crate) async fn repositories_in(&mut self, name: &Namespace) -> Result<Vec<Repository>> {
        self.column("SELECT name FROM repositories WHERE namespace = $1 ORDER BY name", &[name])
            .await
    }

    pub(crate) async fn set_quota(&mut self, name: &Namespace, quota: Quota) -> Result<()> {
        let (bytes, detail) = match quota {
            Quota::Default => (None, "default".to_owned()),
            Quota::Unlimited => (Some(-1), "unlimited".to_owned()),
            Quota::Bytes(bytes) => (Some(bytes.try_into().unwrap_or(i64::MAX)), bytes.to_string()),
        };
        self.record(Change::to_namespace("namespace.quota", name).detail(detail));
        let update = "UPDATE namespaces SET quota_bytes = $2 WHERE name = $1";
        self.send(update, &[name, &bytes]).await
    }

    pub(crate) async fn usage(&mut self, name: &Namespace) -> Result<Usage> {
        let query = "SELECT used_bytes, quota_bytes FROM namespaces WHERE name = $1";
        Ok(usage(self.first(query, &[name]).await?.unwrap_or_default()))
    }

    /// Adds `bytes`, which may be negative, to what a namespace uses, and returns its new usage.
    /// Every other push to the namespace then waits for this commit, so do it as late as possible.
    pub(crate) async fn charge(&mut self, name: &Namespace, bytes: i64) -> Result<Usage> {
        let update = "UPDATE namespaces SET used_bytes = used_bytes + $2 WHERE name = $1
                      RETURNING used_bytes, quota_bytes";
        Ok(usage(self.first(update, &[name, &bytes]).await?.unwrap_or_default()))
    }

    pub(crate) async fn members(&mut self, namespace: &Namespace) -> Result<Vec<Membership>> {
        let query =
            "SELECT namespace, username, role FROM members WHERE namespace = $1 ORDER BY username";
        self.all(query, &[namespace]).await?.into_iter().map(membership).collect()
    }

    /// The namespaces in which a user is a member in their own name.
    pub(crate) async fn own_memberships(&mut self, user: &Username) -> Result<Vec<Membership>> {
        let query = "SELECT namespace, username, role FROM members WHERE username = $1";
        self.all(query, &[user]).await?.into_iter().map(membership).collect()
    }

    pub(crate) async fn has_owner(&mut self, namespace: &Namespace) -> Result<bool> {
        let query = "SELECT 1 FROM roles WHERE namespace = $1 AND role = 'owner' LIMIT 1";
        self.exists(query, &[namespace]).await
    }

    /// The namespaces that `user` owns, and in which no owner is both enabled and not suspended.
    pub(crate) async fn orphaned_namespaces(&mut self, user: &Username) -> Result<Vec<Namespace>> {
        let query = "SELECT namespace FROM roles r WHERE username = $1 AND role = 'owner'
                     AND NOT EXISTS (SELECT 1 FROM roles o JOIN users u ON u.name = o.username
                         LEFT JOIN identities i ON i.username = o.username
                         WHERE o.namespace = r.namespace AND o.role = 'owner' AND u.disabled = 0
                         AND (i.confirmed_until IS NULL OR i.confirmed_until > $2))
                     ORDER BY namespace";
        self.column(query, &[user, &Time::now()]).await
    }

    /// A user's role in each namespace, whether it is their own or a group's.
    pub(crate) async fn memberships(&mut self, user: &Username) -> Result<Vec<Membership>> {
        let query =
            "SELECT namespace, username, role FROM roles JOIN namespaces ON name = namespace
                     WHERE username = $1 AND deleted = 0 ORDER BY namespace";
        self.all(query, &[user]).await?.into_iter().map(membership).collect()
    }

    /// Gives a user a role, or with `None` takes it away.
    pub(crate) async fn set_member(
        &mut self,
        namespace: &Namespace,
        user: &Username,
        role: Option<Role>,
    ) -> Result<()> {
        let delete = "DELETE FROM members WHERE namespace = $1 AND username = $2";
        let was_member = self.execute(delete, &[namespace, user]).await?;
        if let Some(role) = role {
            let insert = "INSERT INTO members (namespace, username, role) VALUES ($1, $2, $3)";
            self.send(insert, &[namespace, user, &role.to_string()]).await?;
        }
        self.record_role(namespace, user.to_string(), was_member, role);
        self.derive_roles_of(user).await
    }

    /// Logs that `who`, a user or a group, now has `role`.
    pub(super) fn record_role(
        &mut self,
        namespace: &Namespace,
        who: String,
        had_role: bool,
        role: Option<Role>,
    ) {
        let (action, detail) = match role {
            Some(role) => ("member.set", format!("{who} as {role}")),
            None if had_role => ("member.remove", who),
            None => return,
        };
        self.record(Change::to_namespace(action, namespace).narrowing(had_role).detail(detail));
    }

    pub(crate) async fn ensure_repository(&mut self, repository: &Repository) -> Result<()> {
        let insert =
            "INSERT INTO repositories (name, namespace) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.send(insert, &[repository, &repository.namespace()]).await
    }

    pub(crate) async fn has_repository(&mut self, repository: &Repository) -> Result<bool> {
        self.exists("SELECT 1 FROM repositories WHERE name = $1", &[repository]).await
    }

    /// The next page of repositories that hold a manifest or a revocation, each with the user's
    /// access to its namespace.
    pub(crate) async fn catalog(
        &mut self,
        user: Option<&Username>,
        after: &str,
        limit: u64,
    ) -> Result<Vec<(Repository, NamespaceAccess)>> {
        let query = "SELECT r.name, n.private, n.cached, m.role FROM repositories r
                     JOIN namespaces n ON n.name = r.namespace
                     LEFT JOIN roles m ON m.namespace = n.name AND m.username = $1
                     WHERE r.name > $2 AND (EXISTS (SELECT 1 FROM manifests WHERE repository = r.name)
                     OR EXISTS (SELECT 1 FROM revocations WHERE repository = r.name))
                     ORDER BY r.name LIMIT $3";
        let rows: Vec<(String, _, _, _)> =
            self.all(query, &[&user.map(Username::as_str), &after, &limit]).await?;
        let entry = |(name, private, cached, role): (String, _, _, _)| {
            Ok((parse(&name)?, namespace_access(private, cached, role)?))
        };
        rows.into_iter().map(entry).collect()
    }
}
