//! Authentication: turning a token or a grant into a [`Caller`].

use std::net::IpAddr;
use std::sync::Arc;

use mcpdepot_manifests::api::{ACCOUNT_DISABLED, Time, Token, TokenKind, User};

use super::access_token::{self, AccessToken};
use super::{AccessControl, Account, Caller, FIRST_TOKEN, Grant, first_admin, grant};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::token::{PlainToken, Proof};

const IGNORED_TOKEN: &str = "this is the value of MCPDEPOT_ADMIN_TOKEN, which counts only at a \
    registry's first start; use the earlier token, or start the server once with --reset-admin-token";
const SUSPENDED: &str = "the identity provider no longer confirms this account; if that is a \
    mistake, signing in through it again restores the account";
const UNCONFIRMED: &str = "the identity provider has not confirmed this account for too long; if \
    the provider is down, wait for it to come back, and otherwise sign in through it again";

impl AccessControl {
    /// Identifies the caller. An invalid credential is an error, and is never treated as anonymous.
    pub(crate) async fn authenticate(&self, secret: Option<&str>, from: IpAddr) -> Result<Caller> {
        if self.settings.no_auth {
            let account = Account {
                user: first_admin(),
                admin: true,
                is_robot: false,
                token: None,
                proof: None,
                address: Some(from),
            };
            return Ok(Caller { account: Some(account), grant: None });
        }
        let Some(secret) = secret else { return Ok(Caller::default()) };
        let known = async |proof| {
            self.account(proof, Some(from)).await?.ok_or_else(|| self.unknown_token(from))
        };

        if let Some(grant) = self.signer.open::<Grant>(grant::PREFIX, secret) {
            if grant.expires_at <= Time::now() {
                return Err(Error::unauthorized("the grant has expired"));
            }
            let account = match grant.proof.clone() {
                Some(proof) => Some(known(proof).await?),
                None => None,
            };
            return Ok(Caller { account, grant: Some(grant) });
        }
        if let Some(access) = self.signer.open::<AccessToken>(access_token::PREFIX, secret) {
            // The login is checked first, because a client needs to know why it could not renew.
            let account = Some(known(access.proof).await?);
            if access.expires_at <= Time::now() {
                return Err(Error::unauthorized("the access token has expired"));
            }
            return Ok(Caller { account, grant: None });
        }

        // One misconfigured client must not lock out everyone who shares its address. So the limit
        // on failed logins blocks a valid token only if a person chose that token, because a
        // generated one cannot have been guessed.
        let token = PlainToken::new(secret);
        if self.ignored_token.get().is_some_and(|ignored| *ignored == token.proof()) {
            return Err(self.throttle.fail(from, Error::unauthorized(IGNORED_TOKEN)));
        }
        let account = known(token.proof()).await?;
        if account.has_token_of_kind(TokenKind::Login) {
            return Err(Error::unauthorized("this is a refresh token; send an access token"));
        } else if !token.is_generated() {
            self.throttle.admit_guessable(from)?;
        }
        Ok(Caller { account: Some(account), grant: None })
    }

    pub(crate) fn explain_ignored_token(&self, token: &PlainToken) {
        self.ignored_token.get_or_init(|| token.proof());
    }

    pub(super) fn unknown_token(&self, from: IpAddr) -> Error {
        self.throttle.fail(from, Error::unauthorized("the token is not known here"))
    }

    pub(super) async fn account(
        &self,
        proof: Proof,
        address: Option<IpAddr>,
    ) -> Result<Option<Account>> {
        let absent = || Error::NotFound("such token".to_owned());
        let find = async |sql: &mut Sql<'_>| {
            let token = sql.token_by_hash(&proof.hashed()).await?.ok_or_else(absent)?;
            let user = self.effective_user(sql.user(&token.user).await?.ok_or_else(absent)?);
            let token = self.effective_token(token, &user);
            // Noting this only when the cache has no entry keeps it out of most requests.
            if require_usable(&user, &token).is_ok() {
                self.token_use.note(&token.id);
            }
            Ok(Arc::new((user, token)))
        };
        let found = self
            .tokens
            .get(&proof, self.db.generations.of(None), async || self.db.read(find).await);
        let found = match found.await {
            Err(Error::NotFound(_)) => return Ok(None),
            found => found?,
        };
        let (user, token) = &*found;
        require_usable(user, token)?;
        Ok(Some(Account {
            user: user.name.clone(),
            admin: user.admin,
            is_robot: user.robot_of.is_some(),
            token: Some(token.clone()),
            proof: Some(proof),
            address,
        }))
    }

    /// Applies the settings to a stored user: a member of `admin_group` is an administrator.
    pub(crate) fn effective_user(&self, user: User) -> User {
        let group = self.settings.admin_group.as_ref();
        User { admin: user.admin || group.is_some_and(|group| user.groups.contains(group)), ..user }
    }

    /// Applies the settings and the state of its `user` to a stored token.
    pub(crate) fn effective_token(&self, token: Token, user: &User) -> Token {
        // The first token is the way back in when all else fails, so it has no maximum lifetime.
        let is_first =
            token.user == first_admin() && token.name == FIRST_TOKEN && token.parent.is_none();
        let max = self.settings.max_token_lifetime.filter(|_| !is_first);
        let ends = token.expires_at.into_iter().chain(max.map(|max| token.created_at.plus(max)));
        Token {
            expires_at: ends.min(),
            last_used_at: token.last_used_at.max(self.token_use.of(&token.id)),
            suspended: !user.is_active(),
            ..token
        }
    }
}

/// Refuses a user who is disabled or suspended.
pub(crate) fn require_active(user: &User) -> Result<()> {
    match user {
        User { disabled: true, .. } => Err(Error::unauthorized(ACCOUNT_DISABLED)),
        user if user.is_refused() => Err(Error::unauthorized(SUSPENDED)),
        user if user.is_suspended() => Err(Error::unauthorized(UNCONFIRMED)),
        _ => Ok(()),
    }
}

fn require_usable(user: &User, token: &Token) -> Result<()> {
    match token {
        // A suspension revokes a person's logins, and explains more than that does.
        _ if user.is_suspended() => require_active(user),
        Token { revoked: true, .. } => Err(Error::unauthorized("the token has been revoked")),
        token if token.has_expired() => Err(Error::unauthorized("the token has expired")),
        _ => require_active(user),
    }
}

impl Account {
    pub(crate) fn has_token_of_kind(&self, kind: TokenKind) -> bool {
        self.token.as_ref().is_some_and(|token| token.kind == kind)
    }
}
