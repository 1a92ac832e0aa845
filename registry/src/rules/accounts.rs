//! Users and tokens.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IssuedToken, NewToken, NewUser, Time, Token, User, Whoami};

use super::check_label;
use crate::access::{Account, Caller, Grant, first_admin};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::sys::random_hex;
use crate::token::PlainToken;

pub(super) async fn existing_user(sql: &mut Sql<'_>, name: &Username) -> Result<User> {
    sql.user(name).await?.ok_or_else(|| Error::NotFound(format!("user {name}")))
}

/// An unlimited token that never expires.
pub(super) fn new_token(user: &Username, name: &str) -> Token {
    Token {
        id: random_hex::<6>(),
        user: user.clone(),
        name: name.to_owned(),
        scope: Default::default(),
        created_at: Time::now(),
        expires_at: None,
        revoked: false,
        key: None,
    }
}

pub(super) async fn issue(
    sql: &mut Sql<'_>,
    details: Token,
    secret: PlainToken,
) -> Result<IssuedToken> {
    if !sql.add_token(&details, &secret.hashed()).await? {
        return Err(Error::Conflict("that token has been used before; choose another".to_owned()));
    }
    Ok(IssuedToken { token: secret.expose(), details })
}

/// The user that a request is about: the caller, unless an administrator names another.
fn subject(caller: &Caller, named: Option<Username>) -> Result<(&Account, Username)> {
    let account = caller.unlimited()?;
    match named.filter(|named| *named != account.user) {
        Some(other) => Ok((caller.admin()?, other)),
        None => Ok((account, account.user.clone())),
    }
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
            issue(sql, new_token(&admin, "administrator"), secret).await.map(drop)
        };
        self.db.write("(server)", replace).await
    }

    pub(crate) async fn whoami(&self, caller: &Caller) -> Result<Whoami> {
        let Account { user, admin, token, .. } = caller.signed_in()?.clone();
        let mut namespaces = self.db.read(async |sql| sql.memberships(&user).await).await?;
        // A limited token or a grant must not reveal the user's other namespaces.
        let limit =
            token.as_ref().map(|token| &token.scope.namespaces).filter(|set| !set.is_empty());
        namespaces
            .retain(|m| caller.grant.is_none() && limit.is_none_or(|l| l.contains(&m.namespace)));
        let scopes = caller.grant.as_ref().map(Grant::scopes);
        Ok(Whoami { user, admin, token, scopes, namespaces })
    }

    /// Lists all users, for an administrator.
    pub(crate) async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.admin()?;
        self.db.read(async |sql| sql.users().await).await
    }

    /// Adds a user, and returns their first token.
    pub(crate) async fn add_user(&self, caller: &Caller, new: NewUser) -> Result<IssuedToken> {
        let admin = caller.admin()?;
        let add = async |sql: &mut Sql<'_>| {
            if !sql.add_user(&new.name, new.admin).await? {
                return Err(Error::Conflict(format!("there already is a user {}", new.name)));
            }
            issue(sql, new_token(&new.name, "first"), PlainToken::generate()).await
        };
        self.db.write(admin.actor(), add).await
    }

    pub(crate) async fn set_disabled(
        &self,
        caller: &Caller,
        name: &Username,
        disabled: bool,
    ) -> Result<User> {
        let admin = caller.admin()?;
        if disabled && *name == admin.user {
            return Err(Error::Conflict("you cannot disable your own account".to_owned()));
        }
        let change = async |sql: &mut Sql<'_>| {
            sql.set_disabled(name, disabled).await?;
            existing_user(sql, name).await
        };
        self.db.write(admin.actor(), change).await
    }

    pub(crate) async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<IssuedToken> {
        let (account, user) = subject(caller, new.user)?;
        check_label("a token's name", &new.name)?;
        // A new token expires no later than the token that created it. The exception is a token
        // from a key login, since the key could always log in again.
        let own_end = account.token.as_ref().filter(|t| t.key.is_none()).and_then(|t| t.expires_at);
        let asked_end = new.expires_in.map(|lifetime| Time::now().plus(lifetime));
        let expires_at = own_end.into_iter().chain(asked_end).min();
        let details = Token { scope: new.scope, expires_at, ..new_token(&user, &new.name) };
        let create = async |sql: &mut Sql<'_>| {
            existing_user(sql, &user).await?;
            issue(sql, details, PlainToken::generate()).await
        };
        self.db.write(account.actor(), create).await
    }

    pub(crate) async fn tokens(&self, caller: &Caller, of: Option<Username>) -> Result<Vec<Token>> {
        let (_, user) = subject(caller, of)?;
        let list = async |sql: &mut Sql<'_>| {
            existing_user(sql, &user).await?;
            sql.tokens(&user).await
        };
        self.db.read(list).await
    }

    /// Revokes a token. Any token may revoke itself, but revoking another requires an unlimited
    /// token.
    pub(crate) async fn revoke_token(&self, caller: &Caller, id: &str) -> Result<Token> {
        let account = caller.account_token()?;
        if account.token.as_ref().is_none_or(|own| own.id != id) {
            caller.unlimited()?;
        }
        let revoke = async |sql: &mut Sql<'_>| {
            let token = sql.token(id).await?.filter(|t| account.admin || t.user == account.user);
            let token = token.ok_or_else(|| Error::NotFound("such token".to_owned()))?;
            sql.revoke_token(id).await?;
            Ok(Token { revoked: true, ..token })
        };
        self.db.write(account.actor(), revoke).await
    }
}
