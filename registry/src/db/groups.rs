//! Groups, their members, and the roles that users have through them.

use std::collections::BTreeSet;

use mcpdepot_manifests::api::{GroupMember, GroupRole, Role};
use mcpdepot_manifests::{Group, Namespace, Username};

use super::query::{parse, unsigned};
use super::{Change, Sql};
use crate::error::Result;

/// Builds the statement that fills the table `roles` for the rows whose `$column` is `$1`. The
/// names of the roles sort from highest to lowest, so `MIN` gives the highest.
macro_rules! derive_roles {
    ($column:literal) => {
        concat!(
            "INSERT INTO roles SELECT namespace, username, MIN(role) FROM (
                 SELECT namespace, username, role FROM members UNION ALL
                 SELECT namespace, username, role FROM group_roles JOIN group_members USING (group_name)
             ) granted WHERE ",
            $column,
            " = $1 GROUP BY namespace, username"
        )
    };
}

impl Sql<'_> {
    /// Brings `roles` up to date after a change to who has a role in `namespace`.
    pub(super) async fn derive_roles_in(&mut self, namespace: &Namespace) -> Result<()> {
        self.send("DELETE FROM roles WHERE namespace = $1", &[namespace]).await?;
        self.send(derive_roles!("namespace"), &[namespace]).await
    }

    /// Brings `roles` up to date after a change to one user's memberships.
    pub(super) async fn derive_roles_of(&mut self, user: &Username) -> Result<()> {
        self.send("DELETE FROM roles WHERE username = $1", &[user]).await?;
        self.send(derive_roles!("username"), &[user]).await
    }

    pub(super) async fn groups_of(&mut self, user: &Username) -> Result<BTreeSet<Group>> {
        let query = "SELECT group_name FROM group_members WHERE username = $1";
        Ok(self.column(query, &[user]).await?.into_iter().collect())
    }

    pub(crate) async fn group_members(&mut self) -> Result<Vec<GroupMember>> {
        let query = "SELECT group_name, username, from_provider FROM group_members
                     ORDER BY group_name, username, from_provider";
        let member = |(group, user, from_provider): (String, String, i64)| {
            let (group, user) = (parse(&group)?, parse(&user)?);
            Ok(GroupMember { group, user, from_provider: from_provider != 0 })
        };
        self.all(query, &[]).await?.into_iter().map(member).collect()
    }

    /// The groups that the identity provider has put a user in, or else those that administrators
    /// have.
    pub(crate) async fn groups_from(
        &mut self,
        user: &Username,
        from_provider: bool,
    ) -> Result<BTreeSet<Group>> {
        let query =
            "SELECT group_name FROM group_members WHERE username = $1 AND from_provider = $2";
        Ok(self.column(query, &[user, &from_provider]).await?.into_iter().collect())
    }

    /// Replaces what [`Self::groups_from`] returns.
    pub(crate) async fn set_groups(
        &mut self,
        user: &Username,
        from_provider: bool,
        groups: &BTreeSet<Group>,
    ) -> Result<()> {
        let old = self.groups_from(user, from_provider).await?;
        if old == *groups {
            return Ok(());
        }
        let mut changes = Vec::new();
        for group in old.difference(groups) {
            let delete = "DELETE FROM group_members
                          WHERE username = $1 AND group_name = $2 AND from_provider = $3";
            self.send(delete, &[user, group, &from_provider]).await?;
            changes.push(format!("left {group}"));
        }
        let has_left = !changes.is_empty();
        for group in groups.difference(&old) {
            let insert = "INSERT INTO group_members VALUES ($1, $2, $3)";
            self.send(insert, &[user, group, &from_provider]).await?;
            changes.push(format!("joined {group}"));
            // This tells a mirror that runs as the user to look at the namespace.
            let shared = "SELECT namespace FROM group_roles WHERE group_name = $1";
            for namespace in self.column::<Namespace>(shared, &[group]).await? {
                let change = Change::to_namespace("member.set", &namespace);
                self.record(change.detail(format!("{user} through the group {group}")));
            }
        }
        self.record(
            Change::new("user.groups", user).detail(changes.join(", ")).narrowing(has_left),
        );
        self.derive_roles_of(user).await
    }

    pub(crate) async fn group_roles(&mut self, namespace: &Namespace) -> Result<Vec<GroupRole>> {
        let query = "SELECT group_name, role, (SELECT COUNT(DISTINCT username) FROM group_members m
                                               WHERE m.group_name = r.group_name)
                     FROM group_roles r WHERE namespace = $1 ORDER BY group_name";
        let role = |(group, role, members): (String, String, i64)| {
            Ok(GroupRole { group: parse(&group)?, role: parse(&role)?, members: unsigned(members) })
        };
        self.all(query, &[namespace]).await?.into_iter().map(role).collect()
    }

    /// Gives a group a role, or with `None` takes it away.
    pub(crate) async fn set_group_role(
        &mut self,
        namespace: &Namespace,
        group: &Group,
        role: Option<Role>,
    ) -> Result<()> {
        let delete = "DELETE FROM group_roles WHERE namespace = $1 AND group_name = $2";
        let had_role = self.execute(delete, &[namespace, group]).await?;
        if let Some(role) = role {
            let insert = "INSERT INTO group_roles VALUES ($1, $2, $3)";
            self.send(insert, &[namespace, group, &role.to_string()]).await?;
        }
        self.record_role(namespace, format!("the group {group}"), had_role, role);
        self.derive_roles_in(namespace).await
    }
}
