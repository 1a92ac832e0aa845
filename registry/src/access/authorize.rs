//! Authorization: who may do what in a namespace. Reading content requires a [`Readable`] and
//! changing it requires a [`Writable`]. Only this file creates those permits.

use mcpdepot_manifests::api::{Action, Role, Token};
use mcpdepot_manifests::{Namespace, Repository, Username, artifact};

use super::{AccessControl, Account, Caller, grant};
use crate::db::{Actor, NamespaceAccess, Sql};
use crate::error::{Error, Result};
use crate::settings::Creators;

/// Short names such as `git` resolve to this namespace, so ordinary users cannot claim it by being
/// the first to push.
const LIBRARY: &str = "library";

/// Permission to read a repository.
pub(crate) struct Readable {
    pub repository: Repository,
    /// Whether an anonymous caller could read it too.
    pub public: bool,
    /// Whether it holds a pull-through cache's copies.
    pub is_cached: bool,
    /// Whether the caller has a role that lets them push there.
    pub by_publisher: bool,
    /// Whether the caller may approve and revoke there, and so may read what is withheld.
    pub by_manager: bool,
    pub user: Option<Username>,
    _private: (),
}

/// Permission to change a repository.
pub(crate) struct Writable {
    pub repository: Repository,
    pub account: Account,
    /// Whether its namespace is known to exist.
    pub has_namespace: bool,
    right: Right,
}

enum Right {
    Caller(Box<Caller>, Action),
    /// The server itself is storing a copy of the upstream's content. `with_login` is true if it
    /// logged in to the upstream to get that content.
    Caching {
        with_login: bool,
    },
}

impl Writable {
    pub(crate) fn for_caching(repository: Repository, with_login: bool) -> Self {
        let user = "upstream".parse().expect("the name is a constant");
        let account = Account {
            user,
            admin: false,
            is_robot: false,
            token: None,
            proof: None,
            address: None,
        };
        Self { repository, account, has_namespace: false, right: Right::Caching { with_login } }
    }

    pub(crate) fn is_for_caching(&self) -> bool {
        matches!(self.right, Right::Caching { .. })
    }

    /// What the audit log records changes made with this permit under.
    pub(crate) fn actor(&self) -> Actor<'_> {
        if self.is_for_caching() { "(upstream)".into() } else { self.account.actor() }
    }
}

impl AccessControl {
    pub(crate) async fn readable(
        &self,
        caller: &Caller,
        repository: Repository,
    ) -> Result<Readable> {
        let access = self.authorize(caller, Action::Pull, &repository).await?;
        let publishes = |account: &Account| role(account, access) >= Some(Role::Publisher);
        Ok(Readable {
            by_manager: caller.account.as_ref().is_some_and(|a| a.manages(&repository, access)),
            user: caller.user().cloned(),
            repository,
            public: self.is_public(access),
            is_cached: access.is_some_and(|access| access.cached),
            by_publisher: caller.account.as_ref().is_some_and(publishes),
            _private: (),
        })
    }

    pub(crate) async fn writable(
        &self,
        caller: &Caller,
        action: Action,
        repository: Repository,
    ) -> Result<Writable> {
        let has_namespace = self.authorize(caller, action, &repository).await?.is_some();
        let (account, right) =
            (caller.signed_in()?.clone(), Right::Caller(caller.clone().into(), action));
        Ok(Writable { repository, account, has_namespace, right })
    }

    /// Runs `work` in a transaction, after checking the permit's right again and creating the
    /// repository if it does not exist.
    pub(crate) async fn write<T>(
        &self,
        permit: &Writable,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let transaction = async |sql: &mut Sql<'_>| {
            self.enter(sql, permit).await?;
            work(sql).await
        };
        self.db.write(permit.actor(), transaction).await
    }

    /// Like [`Self::write`], for a push that conflicts only with those that have the same `lock`.
    pub(crate) async fn write_under<T>(
        &self,
        lock: &str,
        permit: &Writable,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        // Creating the namespace conflicts with every other push to it.
        if !permit.has_namespace {
            return Box::pin(self.write(permit, work)).await;
        }
        let transaction = async |sql: &mut Sql<'_>| {
            self.enter(sql, permit).await?;
            work(sql).await
        };
        self.db.write_under(lock, permit.actor(), transaction).await
    }

    async fn enter(&self, sql: &mut Sql<'_>, permit: &Writable) -> Result<()> {
        let namespace = permit.repository.namespace();
        match &permit.right {
            Right::Caller(caller, action) => self.claim(sql, caller, *action, &namespace).await?,
            Right::Caching { .. } if !sql.ensure_cached_namespace(&namespace).await? => {
                return Err(Error::RepositoryUnknown);
            }
            Right::Caching { with_login: true } => sql.set_private(&namespace, true).await?,
            Right::Caching { with_login: false } => {}
        }
        sql.ensure_repository(&permit.repository).await
    }

    /// Whether the holder of `permit` may also approve and revoke in its repository.
    pub(crate) async fn manages(&self, sql: &mut Sql<'_>, permit: &Writable) -> Result<bool> {
        let Writable { repository, account, .. } = permit;
        let access = sql.namespace_access(&repository.namespace(), Some(&account.user)).await?;
        Ok(permit.is_for_caching() || account.manages(repository, access))
    }

    /// Checks the caller's right inside a transaction, where it cannot change meanwhile. If the
    /// namespace does not exist, creates it with the caller as its owner.
    pub(crate) async fn claim(
        &self,
        sql: &mut Sql<'_>,
        caller: &Caller,
        action: Action,
        namespace: &Namespace,
    ) -> Result<()> {
        let account = caller.signed_in()?;
        let access = sql.namespace_access(namespace, Some(&account.user)).await?;
        if let Some(why) = self.denial_reason(caller, action, namespace, access) {
            return Err(Error::NotAllowed { action, namespace: namespace.clone(), why });
        }
        if access.is_none() {
            sql.add_namespace(namespace, &account.user).await?;
        }
        Ok(())
    }

    /// Keeps the `rows` that the caller may read. The query has checked the user's roles, but not
    /// the limits of their token.
    pub(crate) fn readable_among<T>(
        &self,
        caller: &Caller,
        rows: Vec<(T, NamespaceAccess)>,
        of: impl Fn(&T) -> &Repository,
    ) -> Vec<T> {
        let is_readable = |(row, access): &(T, NamespaceAccess)| {
            self.denial_reason(caller, Action::Pull, &of(row).namespace(), Some(*access)).is_none()
        };
        rows.into_iter().filter(is_readable).map(|(row, _)| row).collect()
    }

    /// Refuses anonymous callers if the whole registry is private.
    pub(crate) fn require_login_if_private(&self, caller: &Caller) -> Result<()> {
        if self.settings.is_private() { caller.signed_in().map(drop) } else { Ok(()) }
    }

    /// Refuses a caller who may not list repositories.
    pub(crate) fn require_catalog(&self, caller: &Caller) -> Result<()> {
        let lacks_scope = caller.grant.as_ref().is_some_and(|grant| !grant.catalog);
        if lacks_scope || self.require_login_if_private(caller).is_err() {
            let scope = Some(grant::CATALOG_SCOPE.to_owned());
            return Err(Error::Unauthorized { why: "you need to log in for the catalog", scope });
        }
        Ok(())
    }

    pub(crate) async fn namespace_access(
        &self,
        caller: &Caller,
        namespace: &Namespace,
    ) -> Result<Option<NamespaceAccess>> {
        self.db.read(async |sql| sql.namespace_access(namespace, caller.user()).await).await
    }

    /// Returns the reason why the caller may not do `action`, or `None` if their account and token
    /// allow it. `access` is `None` for a namespace that does not exist.
    pub(crate) fn denial_reason(
        &self,
        caller: &Caller,
        action: Action,
        namespace: &Namespace,
        access: Option<NamespaceAccess>,
    ) -> Option<String> {
        if action == Action::Pull && self.is_public(access) {
            return None;
        }
        let Some(account) = &caller.account else {
            return Some("you are not logged in".to_owned());
        };
        if let Some(token) = account.token.as_ref().filter(|t| !t.scope.allows(action, namespace)) {
            return Some(format!("your token is limited to {}", token.scope));
        }
        let allowed = match access {
            Some(NamespaceAccess { cached: true, .. }) if action == Action::Push => {
                return Some(
                    "it is a read-only copy of the upstream registry's namespace".to_owned(),
                );
            }
            _ if role(account, access) >= Some(action.role()) => true,
            Some(NamespaceAccess { private, cached, .. }) => {
                action == Action::Pull && (!private || cached)
            }
            None if action != Action::Pull && account.is_robot => {
                return Some("it does not exist, and a robot may not create one".to_owned());
            }
            None if action != Action::Pull
                && self.settings.namespace_creators == Creators::Admins =>
            {
                return Some(
                    "it does not exist, and only an administrator may create one".to_owned(),
                );
            }
            None => action != Action::Delete && namespace.as_str() != LIBRARY,
        };
        (!allowed).then(|| format!("you need the role of {} in that namespace", action.role()))
    }

    /// Checks that the caller may do `action` in `repository`. A private repository and a missing
    /// one give the same error, so that the error does not reveal which private repositories exist.
    async fn authorize(
        &self,
        caller: &Caller,
        action: Action,
        repository: &Repository,
    ) -> Result<Option<NamespaceAccess>> {
        let namespace = repository.namespace();
        let access = self.cached_namespace_access(caller, action, &namespace).await?;
        let reading = action == Action::Pull;
        let challenge = |why| {
            let actions = if reading { &[action][..] } else { &[Action::Pull, action] };
            Error::Unauthorized { why, scope: Some(grant::scope(repository, actions)) }
        };

        // Every connector of this registry may be started with one of its runtimes.
        let is_admin = caller.account.as_ref().is_some_and(|account| account.admin);
        let for_admins = (!reading && !is_admin && artifact::is_runtime(repository))
            .then(|| "only administrators can change a runtime".to_owned());
        match for_admins.or_else(|| self.denial_reason(caller, action, &namespace, access)) {
            // If the registry has no private content, a mistyped name can get "not found" instead
            // of a request to log in.
            Some(_)
                if caller.account.is_none() && reading && !self.has_private_content().await? =>
            {
                Err(Error::RepositoryUnknown)
            }
            Some(_) if caller.account.is_none() && reading => {
                Err(challenge("there is no such repository, or you need to log in to see it"))
            }
            Some(_) if caller.account.is_none() => Err(challenge("you need to log in")),
            Some(_) if reading => Err(Error::RepositoryUnknown),
            Some(why) => Err(Error::NotAllowed { action, namespace, why }),
            None if reading && access.is_none() => Err(Error::RepositoryUnknown),
            None if reading && self.is_public(access) => Ok(access),
            None if caller.grant.as_ref().is_some_and(|g| !g.allows(action, repository)) => {
                Err(challenge("the token from /token does not cover this repository or action"))
            }
            None => Ok(access),
        }
    }

    /// Cached permissions may allow a request. Before denying one, this queries the database again.
    async fn cached_namespace_access(
        &self,
        caller: &Caller,
        action: Action,
        namespace: &Namespace,
    ) -> Result<Option<NamespaceAccess>> {
        let (key, generation) =
            ((namespace.clone(), caller.user().cloned()), self.db.generations.of(None));
        let find = async || {
            self.namespace_access(caller, namespace).await?.ok_or(Error::RepositoryUnknown)
        };
        match self.namespaces.get(&key, generation, find).await {
            Err(Error::RepositoryUnknown) => Ok(None),
            Ok(known) if self.denial_reason(caller, action, namespace, Some(known)).is_some() => {
                Box::pin(self.namespace_access(caller, namespace)).await
            }
            known => known.map(Some),
        }
    }

    fn is_public(&self, access: Option<NamespaceAccess>) -> bool {
        !self.settings.is_private() && access.is_some_and(|access| !access.private)
    }

    async fn has_private_content(&self) -> Result<bool> {
        Ok(self.settings.is_private()
            || self.upstream_has_login
            || self.db.read(async |sql| sql.has_private_namespace().await).await?)
    }
}

impl Account {
    /// Whether this account owns the repository's namespace, and its token allows managing that.
    pub(crate) fn manages(&self, repository: &Repository, access: Option<NamespaceAccess>) -> bool {
        let allows = |token: &Token| token.scope.allows(Action::Manage, &repository.namespace());
        role(self, access) >= Some(Action::Manage.role()) && self.token.as_ref().is_none_or(allows)
    }
}

/// An administrator owns every namespace.
fn role(account: &Account, access: Option<NamespaceAccess>) -> Option<Role> {
    if account.admin { Some(Role::Owner) } else { access?.role }
}
