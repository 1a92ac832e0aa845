//! Issuing, listing and revoking tokens.

use std::time::Duration;

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{
    Action, IssuedToken, NewToken, RevokedToken, Time, Token, TokenKind, TokenRevocation, User,
};

use super::accounts::existing_user;
use super::check_label;
use super::robots::refuse_job_robot;
use crate::access::{Account, Caller};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::sys::random_hex;
use crate::token::PlainToken;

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
        kind: TokenKind::Token,
        parent: None,
        last_used_at: None,
        suspended: false,
        build: None,
    }
}

/// Like [`new_token`], for a token that `maker` asks for.
pub(super) fn child_token(maker: &Account, user: &Username, name: &str) -> Token {
    Token { parent: maker.token_id().map(str::to_owned), ..new_token(user, name) }
}

pub(super) fn ends_after(lifetime: Duration) -> Option<Time> {
    Some(Time::now().plus(lifetime))
}

impl Depot {
    /// Stores a token, with its lifetime cut to the server's maximum.
    pub(super) async fn issue(
        &self,
        sql: &mut Sql<'_>,
        details: Token,
        secret: PlainToken,
    ) -> Result<IssuedToken> {
        let user = existing_user(sql, &details.user).await?;
        let details = self.access.effective_token(details, &user);
        sql.forget_expired_logins(&user.name).await?;
        if !sql.add_token(&details, &secret.hashed()).await? {
            let why = "that token has been used before; choose another";
            return Err(Error::Conflict(why.to_owned()));
        }
        Ok(IssuedToken { token: secret.expose(), details })
    }

    /// Returns the user `name`, if the caller may manage that user's tokens: their own, those of
    /// their namespaces' robots, and for an administrator anyone's.
    async fn token_holder(
        &self,
        sql: &mut Sql<'_>,
        caller: &Caller,
        name: &Username,
    ) -> Result<User> {
        let account = caller.unlimited()?;
        let user = sql.user(name).await?;
        let owns_robot = match user.as_ref().and_then(|user| user.robot_of.as_ref()) {
            Some(namespace) => {
                let access = sql.namespace_access(namespace, Some(&account.user)).await?;
                self.access.denial_reason(caller, Action::Manage, namespace, access).is_none()
            }
            None => false,
        };
        if *name != account.user && !owns_robot {
            caller.admin()?;
        }
        user.ok_or_else(|| Error::NotFound(format!("user {name}")))
    }

    pub(crate) async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<IssuedToken> {
        let account = caller.person()?;
        check_label("a token's name", &new.name)?;
        let create = async |sql: &mut Sql<'_>| {
            let name = new.user.as_ref().unwrap_or(&account.user);
            let user = self.token_holder(sql, caller, name).await?;
            if let Some(namespace) = &user.robot_of {
                self.require_right_to_automate(sql, caller, namespace).await?;
                refuse_job_robot(namespace, name)?;
                if user.disabled {
                    return Err(Error::Conflict(format!("the robot {name} has been removed")));
                }
            }
            // A new token expires no later than the token that created it, unless that is from a
            // login which could simply be repeated, or the new token is a robot's.
            let is_binding = |own: &&Token| {
                own.key.is_none() && own.kind == TokenKind::Token && user.robot_of.is_none()
            };
            let own_end = account.token.as_ref().filter(is_binding).and_then(|own| own.expires_at);
            let expires_at = own_end.into_iter().chain(new.expires_in.and_then(ends_after)).min();
            let details =
                Token { scope: new.scope, expires_at, ..child_token(account, name, &new.name) };
            self.issue(sql, details, PlainToken::generate()).await
        };
        self.db.write(account.actor(), create).await
    }

    pub(crate) async fn tokens(&self, caller: &Caller, of: Option<Username>) -> Result<Vec<Token>> {
        let name = of.unwrap_or(caller.unlimited()?.user.clone());
        let list = async |sql: &mut Sql<'_>| {
            let user = self.token_holder(sql, caller, &name).await?;
            self.tokens_of(sql, &user).await
        };
        self.db.read(list).await
    }

    pub(super) async fn tokens_of(&self, sql: &mut Sql<'_>, user: &User) -> Result<Vec<Token>> {
        let stored = sql.tokens(&user.name).await?;
        Ok(stored.into_iter().map(|token| self.access.effective_token(token, user)).collect())
    }

    /// Keeps those of the `stored` tokens that are neither revoked nor expired.
    pub(super) async fn unended(
        &self,
        sql: &mut Sql<'_>,
        stored: Vec<Token>,
    ) -> Result<Vec<Token>> {
        let mut kept = Vec::new();
        for token in stored.into_iter().filter(|token| !token.revoked) {
            let user = existing_user(sql, &token.user).await?;
            kept.extend(
                Some(self.access.effective_token(token, &user)).filter(|t| !t.has_expired()),
            );
        }
        Ok(kept)
    }

    /// Revokes a token. Any token may revoke itself, but revoking another requires an unlimited
    /// token.
    pub(crate) async fn revoke_token(
        &self,
        caller: &Caller,
        id: &str,
        TokenRevocation { with_children }: TokenRevocation,
    ) -> Result<RevokedToken> {
        let account = caller.account_token()?;
        let is_own = account.token_id() == Some(id);
        if !is_own {
            caller.unlimited()?;
        }
        let revoke = async |sql: &mut Sql<'_>| {
            let unknown = || Error::NotFound("such token".to_owned());
            let token = sql.token(id).await?.ok_or_else(unknown)?;
            let holder = match is_own {
                true => existing_user(sql, &token.user).await,
                false => self.token_holder(sql, caller, &token.user).await,
            };
            let holder =
                holder.map_err(|error| if error.is_failure() { error } else { unknown() })?;
            let descendants = sql.descendants(id).await?;
            let mut children = self.unended(sql, descendants).await?;
            for child in children.iter_mut().filter(|_| with_children) {
                // Someone who no longer owns a namespace must not be able to stop its robots.
                match self.token_holder(sql, caller, &child.user).await {
                    Ok(_) => sql.revoke_token(&child.id).await.map(|()| child.revoked = true)?,
                    Err(error) if error.is_failure() => return Err(error),
                    Err(_) => {}
                }
            }
            sql.revoke_token(id).await?;
            let token = Token { revoked: true, ..self.access.effective_token(token, &holder) };
            Ok(RevokedToken { token, children: Some(children) })
        };
        self.db.write(account.actor(), revoke).await
    }

    /// Saves when each token was last used.
    pub(crate) async fn save_token_use(&self) -> Result<()> {
        let unsaved = self.access.token_use.unsaved();
        let save = async |sql: &mut Sql<'_>| {
            for (id, time) in &unsaved {
                sql.set_last_used(id, *time).await?;
            }
            Ok(())
        };
        if !unsaved.is_empty() {
            self.db.write("(server)", save).await?;
            self.access.token_use.mark_saved(&unsaved);
        }
        Ok(())
    }
}
