//! Namespaces: who is in them, who can see them, and how much they may store.

use bytesize::ByteSize;
use mcpdepot_manifests::api::{Action, NamespaceChange, NamespaceDetails, Quota, Role, Storage};
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Digest, Group, Namespace, Username};

use super::accounts::existing_user;
use super::robots;
use crate::access::Caller;
use crate::db::{NamespaceRules, Sql, Usage};
use crate::error::{Error, Result};
use crate::rules::Depot;

/// Someone who can have a role in a namespace.
#[derive(Clone, Copy)]
pub(crate) enum Member<'a> {
    User(&'a Username),
    Group(&'a Group),
}

/// What a namespace has left of its quota.
#[derive(Clone)]
pub(super) struct RemainingQuota {
    namespace: Namespace,
    storage: Storage,
}

impl RemainingQuota {
    /// Refuses `bytes` more if they do not fit.
    pub(super) fn check(&self, bytes: u64) -> Result<()> {
        match self.storage.quota_bytes {
            Some(quota) if self.storage.used_bytes.saturating_add(bytes) > quota => {
                Err(Error::Quota { namespace: self.namespace.clone(), quota: ByteSize(quota) })
            }
            _ => Ok(()),
        }
    }
}

/// Returns a namespace's rules, or fails if it has been deleted.
pub(super) async fn require_undeleted(
    sql: &mut Sql<'_>,
    name: &Namespace,
) -> Result<NamespaceRules> {
    match sql.namespace_rules(name).await? {
        rules if rules.deleted => Err(Error::NamespaceDeleted(name.clone())),
        rules => Ok(rules),
    }
}

impl Depot {
    /// How much more the namespace may store. If it already has `blob`, there is no limit, because
    /// a blob counts only once.
    pub(super) async fn remaining_quota(
        &self,
        sql: &mut Sql<'_>,
        namespace: &Namespace,
        blob: Option<&Digest>,
    ) -> Result<RemainingQuota> {
        let mut remaining = self.quota_at(namespace, sql.usage(namespace).await?);
        if let Some(digest) = blob.filter(|_| remaining.storage.quota_bytes.is_some())
            && sql.namespace_has_blob(namespace, digest).await?
        {
            remaining.storage.quota_bytes = None;
        }
        Ok(remaining)
    }

    pub(super) fn quota_at(
        &self,
        namespace: &Namespace,
        (used_bytes, quota): Usage,
    ) -> RemainingQuota {
        let quota_bytes = match quota {
            Quota::Default => self.settings.default_quota.map(|size| size.as_u64()),
            Quota::Unlimited => None,
            Quota::Bytes(bytes) => Some(bytes),
        };
        RemainingQuota {
            namespace: namespace.clone(),
            storage: Storage { used_bytes, quota_bytes },
        }
    }

    /// Counts a new manifest against the namespace's quota, and fails if it does not fit.
    pub(crate) async fn charge_for_manifest(
        &self,
        sql: &mut Sql<'_>,
        namespace: &Namespace,
        manifest: &Manifest,
    ) -> Result<()> {
        let usage = sql.charge(namespace, manifest.as_str().len() as i64).await?;
        self.quota_at(namespace, usage).check(0)
    }

    /// A namespace as the caller may see it.
    pub(crate) async fn namespace(
        &self,
        caller: &Caller,
        name: Namespace,
    ) -> Result<NamespaceDetails> {
        let account = caller.account_token()?;
        let access = self.access.namespace_access(caller, &name).await?;
        let visible = access
            .filter(|_| self.access.denial_reason(caller, Action::Pull, &name, access).is_none());
        let role = visible.ok_or_else(no_such_namespace)?.role;
        let in_scope = account.token.as_ref().is_none_or(|t| t.scope.allows(Action::Pull, &name));
        let for_member = in_scope && (account.admin || role.is_some());
        self.db.read(async |sql| self.details(sql, &name, for_member).await).await
    }

    /// The caller's namespaces; for an administrator, all of them.
    pub(crate) async fn namespaces(&self, caller: &Caller) -> Result<Vec<NamespaceDetails>> {
        let account = caller.account_token()?;
        let names = self.db.read(async |sql| match account.admin {
            true => sql.namespaces().await,
            false => {
                Ok(sql.memberships(&account.user).await?.into_iter().map(|m| m.namespace).collect())
            }
        });
        let mut namespaces = Vec::new();
        for name in names.await? {
            if account.token.as_ref().is_none_or(|token| token.scope.allows(Action::Pull, &name)) {
                namespaces.push(self.namespace(caller, name).await?);
            }
        }
        Ok(namespaces)
    }

    /// Changes a namespace, and creates it first if it does not exist.
    pub(crate) async fn change_namespace(
        &self,
        caller: &Caller,
        name: Namespace,
        change: NamespaceChange,
    ) -> Result<NamespaceDetails> {
        let NamespaceChange {
            private,
            quota,
            require_approval,
            require_trusted_publishing,
            make_origin,
        } = change;
        // An owner who could turn approval off could get their own publish past it.
        let needs_admin = quota.is_some() || require_approval == Some(false);
        let account = if needs_admin { caller.admin()? } else { caller.account_token()? };
        let change = async |sql: &mut Sql<'_>| {
            // Anyone who could create a public namespace by pushing may also create it as a private
            // one here.
            let exists = sql.namespace_access(&name, None).await?.is_some();
            let can_push = self.access.denial_reason(caller, Action::Push, &name, None).is_none();
            let action = if !exists && can_push { Action::Push } else { Action::Manage };
            self.access.claim(sql, caller, action, &name).await?;
            if sql.namespace_rules(&name).await?.deleted {
                for robot in sql.robots(&name).await? {
                    robots::retire(sql, &robot).await?;
                }
                sql.recreate_namespace(&name, &account.user).await?;
            }
            if let Some(required) = require_approval {
                sql.set_require_approval(&name, required).await?;
            }
            if let Some(required) = require_trusted_publishing {
                sql.set_require_trusted_publishing(&name, required).await?;
            }
            if make_origin {
                sql.make_origin(&name).await?;
            }
            if let Some(private) = private {
                sql.set_private(&name, private).await?;
            }
            if let Some(quota) = quota {
                sql.set_quota(&name, quota).await?;
            }
            Ok(())
        };
        self.db.write(account.actor(), change).await?;
        self.namespace(caller, name).await
    }

    /// Fails unless the namespace exists and the caller may manage it. Returns its rules.
    pub(super) async fn require_manager(
        &self,
        sql: &mut Sql<'_>,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<NamespaceRules> {
        // A mistyped name must not quietly become a new, public namespace.
        if sql.namespace_access(namespace, None).await?.is_none() {
            return Err(Error::NotFound(format!("namespace {namespace}")));
        }
        self.access.claim(sql, caller, Action::Manage, namespace).await?;
        require_undeleted(sql, namespace).await
    }

    /// Gives a user or a group a role, or with `None` takes it away.
    pub(crate) async fn set_member(
        &self,
        caller: &Caller,
        namespace: &Namespace,
        member: Member<'_>,
        role: Option<Role>,
    ) -> Result<NamespaceDetails> {
        let change = async |sql: &mut Sql<'_>| {
            self.require_manager(sql, caller, namespace).await?;
            let had_owner = sql.has_owner(namespace).await?;
            let who = match member {
                Member::User(name) => {
                    let user = existing_user(sql, name).await?;
                    robots::check_role(&user, namespace, role)?;
                    if user.robot_of.is_some() && role > Some(Role::Reader) {
                        self.require_right_to_automate(sql, caller, namespace).await?;
                    }
                    sql.set_member(namespace, name, role).await.map(|()| name.to_string())?
                }
                Member::Group(group) => {
                    sql.set_group_role(namespace, group, role).await?;
                    format!("the group {group}")
                }
            };
            if had_owner && !sql.has_owner(namespace).await? {
                let why = format!("{who} is the last owner of {namespace}; name another first");
                return Err(Error::Conflict(why));
            }
            self.details(sql, namespace, true).await
        };
        self.db.write(caller.account_token()?.actor(), change).await
    }

    /// Describes a namespace. Only the description `for_member` has its storage and its members.
    async fn details(
        &self,
        sql: &mut Sql<'_>,
        name: &Namespace,
        for_member: bool,
    ) -> Result<NamespaceDetails> {
        let (access, rules) =
            (sql.namespace_access(name, None).await?, sql.namespace_rules(name).await?);
        let access = access.filter(|_| !rules.deleted).ok_or_else(no_such_namespace)?;
        let (storage, members, groups) = match for_member {
            true => (
                Some(self.remaining_quota(sql, name, None).await?.storage),
                sql.members(name).await?,
                sql.group_roles(name).await?,
            ),
            false => Default::default(),
        };
        Ok(NamespaceDetails {
            name: name.clone(),
            private: access.private,
            require_approval: rules.require_approval,
            require_trusted_publishing: rules.require_trusted_publishing,
            storage,
            members,
            groups,
        })
    }
}

fn no_such_namespace() -> Error {
    Error::NotFound("such namespace".to_owned())
}
