//! Robots: accounts that belong to a namespace and not to a person. The namespace's owners manage
//! their tokens, which keep working when any of those owners leaves.

use mcpdepot_manifests::api::{IssuedToken, NewRobot, Robot, Role, Token, User};
use mcpdepot_manifests::{Namespace, Username};

use super::accounts::existing_user;
use super::tokens::{child_token, ends_after};
use crate::access::Caller;
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::token::PlainToken;

/// The name of the robot that a namespace's trusted publishers act as.
const JOB_ROBOT: &str = "trusted";

/// The account of the robot `name`, which may also be given in full. No account that a sign-in
/// creates has two underscores in a row, so nobody can take a robot's name in advance.
fn account_name(namespace: &Namespace, name: &str) -> Result<Username> {
    let prefix = format!("{namespace}__");
    let name = name.strip_prefix(&prefix).unwrap_or(name);
    format!("{prefix}{name}").parse().map_err(Error::BadName)
}

pub(super) fn job_robot(namespace: &Namespace) -> Result<Username> {
    account_name(namespace, JOB_ROBOT)
}

/// Refuses the robot of a namespace's trusted publishers, which has only the tokens of its jobs.
pub(super) fn refuse_job_robot(namespace: &Namespace, robot: &Username) -> Result<()> {
    match job_robot(namespace).is_ok_and(|reserved| reserved == *robot) {
        true => Err(Error::Conflict(format!("{robot} is reserved for trusted publishers"))),
        false => Ok(()),
    }
}

/// Refuses a role that a robot cannot have. It can publish only in its own namespace.
pub(super) fn check_role(user: &User, namespace: &Namespace, role: Option<Role>) -> Result<()> {
    let Some(own) = &user.robot_of else { return Ok(()) };
    let highest = if own == namespace { Role::Publisher } else { Role::Reader };
    if role > Some(highest) {
        let why = format!("the robot {} can be at most a {highest} in {namespace}", user.name);
        return Err(Error::BadRequest(why));
    }
    Ok(())
}

/// Creates or restores a robot, and gives it `role`.
pub(super) async fn enlist(
    sql: &mut Sql<'_>,
    namespace: &Namespace,
    robot: &Username,
    role: Role,
) -> Result<()> {
    // An administrator may have disabled it because a token leaked, so none of those come back.
    let old = sql.user(robot).await?;
    if old.is_some_and(|old| old.disabled && old.robot_of.as_ref() == Some(namespace)) {
        retire(sql, robot).await?;
    }
    if !sql.ensure_robot(robot, namespace).await? {
        return Err(Error::Conflict(format!("there already is a user {robot}")));
    }
    check_role(&existing_user(sql, robot).await?, namespace, Some(role))?;
    sql.set_member(namespace, robot, Some(role)).await
}

/// Takes everything from a robot. Its account stays, disabled, because the logs name it.
pub(super) async fn retire(sql: &mut Sql<'_>, robot: &Username) -> Result<()> {
    for token in sql.tokens(robot).await? {
        sql.revoke_token(&token.id).await?;
    }
    for membership in sql.own_memberships(robot).await? {
        sql.set_member(&membership.namespace, robot, None).await?;
    }
    sql.set_disabled(robot, true).await
}

impl Depot {
    /// Refuses a caller who may not give a robot or a CI job the means to publish in `namespace`.
    pub(super) async fn require_right_to_automate(
        &self,
        sql: &mut Sql<'_>,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<()> {
        let rules = self.require_manager(sql, caller, namespace).await?;
        // Otherwise an owner could publish as a robot, and then approve their own version.
        if rules.require_approval && !caller.signed_in()?.admin {
            return Err(Error::Denied(format!(
                "{namespace} requires approval, so only an administrator can let a robot or a CI \
                 job publish there"
            )));
        }
        Ok(())
    }

    /// Adds a robot, and returns its first token.
    pub(crate) async fn add_robot(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        new: NewRobot,
    ) -> Result<IssuedToken> {
        let (account, robot) = (caller.person()?, account_name(namespace, new.name.as_str())?);
        let add = async |sql: &mut Sql<'_>| {
            self.require_right_to_automate(sql, caller, namespace).await?;
            refuse_job_robot(namespace, &robot)?;
            if sql.robots(namespace).await?.contains(&robot) {
                return Err(Error::Conflict(format!(
                    "there already is a robot {robot}; for another token, run `mcpdepot token \
                     create --user {robot}`"
                )));
            }
            enlist(sql, namespace, &robot, new.role).await?;
            let expires_at = new.expires_in.and_then(ends_after);
            let token = Token { expires_at, ..child_token(account, &robot, "first") };
            self.issue(sql, token, PlainToken::generate()).await
        };
        self.db.write(account.actor(), add).await
    }

    pub(crate) async fn robots(
        &self,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<Vec<Robot>> {
        caller.account_token()?;
        let list = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            let mut robots = Vec::new();
            for name in sql.robots(namespace).await? {
                robots.push(self.describe_robot(sql, namespace, name).await?);
            }
            Ok(robots)
        };
        self.db.read(list).await
    }

    pub(crate) async fn remove_robot(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        name: &Username,
    ) -> Result<Robot> {
        let (account, robot) = (caller.account_token()?, account_name(namespace, name.as_str())?);
        let remove = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            if !sql.robots(namespace).await?.contains(&robot) {
                return Err(Error::NotFound(format!("robot {robot}")));
            } else if job_robot(namespace).is_ok_and(|reserved| reserved == robot) {
                let why = format!("{robot} goes away with the namespace's last trusted publisher");
                return Err(Error::Conflict(why));
            }
            let described = self.describe_robot(sql, namespace, robot.clone()).await?;
            retire(sql, &robot).await.map(|()| described)
        };
        self.db.write(account.actor(), remove).await
    }

    async fn describe_robot(
        &self,
        sql: &mut Sql<'_>,
        namespace: &Namespace,
        name: Username,
    ) -> Result<Robot> {
        let role = sql.namespace_access(namespace, Some(&name)).await?.and_then(|found| found.role);
        let user = existing_user(sql, &name).await?;
        let tokens = self.tokens_of(sql, &user).await?;
        let last_used_at = tokens.iter().filter_map(|token| token.last_used_at).max();
        Ok(Robot { user: name, role, last_used_at })
    }
}
