//! Authentication: turning a token or a grant into a [`Caller`].

use std::net::IpAddr;
use std::sync::Arc;

use mcpdepot_manifests::api::Time;

use super::{AccessControl, Account, Caller, Grant, first_admin, grant};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::token::{PlainToken, Proof};

fn unauthorized(why: &'static str) -> Error {
    Error::Unauthorized { why, scope: None }
}

impl AccessControl {
    /// Identifies the caller. An invalid credential is an error, and is never treated as anonymous.
    pub(crate) async fn authenticate(&self, secret: Option<&str>, from: IpAddr) -> Result<Caller> {
        if self.settings.no_auth {
            let account = Account {
                user: first_admin(),
                admin: true,
                token: None,
                proof: None,
                address: Some(from),
            };
            return Ok(Caller { account: Some(account), grant: None });
        }
        let Some(secret) = secret else { return Ok(Caller::default()) };
        let unknown = || self.throttle.fail(from, unauthorized("the token is not known here"));

        if let Some(grant) = self.signer.open::<Grant>(grant::PREFIX, secret) {
            if grant.expires_at <= Time::now() {
                return Err(unauthorized("the grant has expired"));
            }
            let account = match grant.proof.clone() {
                Some(proof) => Some(self.account(proof, Some(from)).await?.ok_or_else(unknown)?),
                None => None,
            };
            return Ok(Caller { account, grant: Some(grant) });
        }

        // One misconfigured client must not lock out everyone who shares its address. So the limit
        // on failed logins blocks a valid token only if a person chose that token, because a
        // generated one cannot have been guessed.
        let token = PlainToken::new(secret);
        let account = self.account(token.proof(), Some(from)).await?.ok_or_else(unknown)?;
        if !token.is_generated() {
            self.throttle.admit_guessable(from)?;
        }
        Ok(Caller { account: Some(account), grant: None })
    }

    pub(super) async fn account(
        &self,
        proof: Proof,
        address: Option<IpAddr>,
    ) -> Result<Option<Account>> {
        let absent = || Error::NotFound("such token".to_owned());
        let find = async |sql: &mut Sql<'_>| {
            let token = sql.token_by_hash(&proof.hashed()).await?.ok_or_else(absent)?;
            Ok(Arc::new((sql.user(&token.user).await?.ok_or_else(absent)?, token)))
        };
        let found = self
            .tokens
            .get(&proof, self.db.generations.of(None), async || self.db.read(find).await);
        let found = match found.await {
            Err(Error::NotFound(_)) => return Ok(None),
            found => found?,
        };
        let (user, token) = &*found;
        if token.revoked {
            Err(unauthorized("the token has been revoked"))
        } else if token.expires_at.is_some_and(|end| end <= Time::now()) {
            Err(unauthorized("the token has expired"))
        } else if user.disabled {
            Err(unauthorized("the account has been disabled"))
        } else {
            let (token, proof) = (Some(token.clone()), Some(proof));
            Ok(Some(Account { user: user.name.clone(), admin: user.admin, token, proof, address }))
        }
    }
}
