//! The groups that administrators keep themselves. A local group and a provider's group with the
//! same name are one group.

use mcpdepot_manifests::api::{GroupChange, GroupMember};

use super::accounts::existing_user;
use crate::access::Caller;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

impl Depot {
    pub(crate) async fn group_members(&self, caller: &Caller) -> Result<Vec<GroupMember>> {
        caller.admin()?;
        self.db.read(async |sql| sql.group_members().await).await
    }

    /// Puts users in a group or takes them out of it, and returns the group's members.
    pub(crate) async fn change_group(
        &self,
        caller: &Caller,
        GroupChange { group, users }: GroupChange,
        join: bool,
    ) -> Result<Vec<GroupMember>> {
        let admin = caller.admin()?;
        let change = async |sql: &mut Sql<'_>| {
            for name in &users {
                let (user, mut local) =
                    (existing_user(sql, name).await?, sql.groups_from(name, false).await?);
                if user.robot_of.is_some() {
                    return Err(Error::Conflict(format!("the robot {name} cannot be in a group")));
                } else if join {
                    local.insert(group.clone());
                } else if !local.remove(&group) {
                    return Err(Error::Conflict(match user.groups.contains(&group) {
                        true => {
                            format!("only the identity provider can take {name} out of {group}")
                        }
                        false => format!("{name} is not in the group {group}"),
                    }));
                }
                sql.set_groups(name, false, &local).await?;
            }
            let mut members = sql.group_members().await?;
            members.retain(|member| member.group == group);
            Ok(members)
        };
        self.db.write(admin.actor(), change).await
    }
}
