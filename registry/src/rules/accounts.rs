//! Users.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{ChangedUser, IssuedToken, NewUser, User, Whoami};

use super::tokens::{child_token, new_token};
use crate::access::{Account, Caller, FIRST_TOKEN, Grant, first_admin};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::token::PlainToken;

pub(super) async fn existing_user(sql: &mut Sql<'_>, name: &Username) -> Result<User> {
    sql.user(name).await?.ok_or_else(|| Error::NotFound(format!("user {name}")))
}

impl Depot {
    pub(crate) async fn has_admin_token(&self) -> Result<bool> {
        Ok(!self.db.read(async |sql| sql.tokens(&first_admin()).await).await?.is_empty())
    }

    /// Whether `token` is, or ever was, a token of this registry.
    pub(crate) async fn knows_token(&self, token: &PlainToken) -> Result<bool> {
        let hashed = token.hashed();
        Ok(self.db.read(async |sql| sql.token_by_hash(&hashed).await).await?.is_some())
    }

    /// Creates the user `admin` if it does not exist. That user owns whatever is pushed under
    /// `--no-auth`.
    pub(crate) async fn ensure_admin(&self) -> Result<()> {
        self.db
            .write("(server)", async |sql| sql.add_user(&first_admin(), true).await.map(drop))
            .await
    }

    /// Makes `secret` the only credential of the user `admin`, by revoking its other tokens and
    /// removing all its keys.
    pub(crate) async fn replace_admin_token(&self, secret: PlainToken) -> Result<()> {
        let admin = first_admin();
        let replace = async |sql: &mut Sql<'_>| {
            sql.set_disabled(&admin, false).await?;
            for old in sql.tokens(&admin).await? {
                sql.revoke_token(&old.id).await?;
            }
            for key in sql.keys().await?.iter().filter(|key| key.user.as_ref() == Some(&admin)) {
                sql.remove_key(&key.fingerprint).await?;
            }
            self.issue(sql, new_token(&admin, FIRST_TOKEN), secret).await.map(drop)
        };
        self.db.write("(server)", replace).await
    }

    pub(crate) async fn whoami(&self, caller: &Caller) -> Result<Whoami> {
        let Account { user, admin, token, .. } = caller.signed_in()?.clone();
        let read = async |sql: &mut Sql<'_>| {
            Ok((sql.memberships(&user).await?, existing_user(sql, &user).await?.groups))
        };
        let (mut namespaces, mut groups) = self.db.read(read).await?;
        // A limited token or a grant must not reveal the user's other namespaces, or their groups.
        let limit =
            token.as_ref().map(|token| &token.scope.namespaces).filter(|set| !set.is_empty());
        namespaces
            .retain(|m| caller.grant.is_none() && limit.is_none_or(|l| l.contains(&m.namespace)));
        groups.retain(|_| caller.unlimited().is_ok());
        let scopes = caller.grant.as_ref().map(Grant::scopes);
        Ok(Whoami { user, admin, token, scopes, namespaces, groups })
    }

    /// Lists all users, for an administrator.
    pub(crate) async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.admin()?;
        let stored = self.db.read(async |sql| sql.users().await).await?;
        Ok(stored.into_iter().map(|user| self.access.effective_user(user)).collect())
    }

    /// Adds a user, and returns their first token.
    pub(crate) async fn add_user(&self, caller: &Caller, new: NewUser) -> Result<IssuedToken> {
        let admin = caller.admin()?;
        let add = async |sql: &mut Sql<'_>| {
            if !sql.add_user(&new.name, new.admin).await? {
                return Err(Error::Conflict(format!("there already is a user {}", new.name)));
            }
            self.issue(sql, child_token(admin, &new.name, "first"), PlainToken::generate()).await
        };
        self.db.write(admin.actor(), add).await
    }

    /// Disables or enables a user. For disabling, the result says what that affects.
    pub(crate) async fn set_disabled(
        &self,
        caller: &Caller,
        name: &Username,
        disabled: bool,
    ) -> Result<ChangedUser> {
        let admin = caller.admin()?;
        if disabled && *name == admin.user {
            return Err(Error::Conflict("you cannot disable your own account".to_owned()));
        }
        let change = async |sql: &mut Sql<'_>| {
            sql.set_disabled(name, disabled).await?;
            let user = self.access.effective_user(existing_user(sql, name).await?);
            let (orphaned_namespaces, own, for_others) = match disabled {
                true => (
                    sql.orphaned_namespaces(name).await?,
                    sql.tokens(name).await?,
                    sql.tokens_made_by(name).await?,
                ),
                false => Default::default(),
            };
            Ok(ChangedUser {
                user,
                orphaned_namespaces,
                stopped_tokens: self.unended(sql, own).await?,
                tokens_for_others: self.unended(sql, for_others).await?,
            })
        };
        self.db.write(admin.actor(), change).await
    }
}
