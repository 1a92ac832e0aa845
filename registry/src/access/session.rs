//! Browser sessions. A session refers to the token that was used to sign in, but cannot be used as
//! a token. It ends early if that token stops working, or if the person signs out.

use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::Digest;
use mcpdepot_manifests::api::{Time, TokenKind};
use serde::{Deserialize, Serialize};

use super::{AccessControl, Caller};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::token::Proof;

const PREFIX: &str = "mcpw_";
pub(crate) const SESSION_LIFETIME: Duration = Duration::from_hours(12);

#[derive(Serialize, Deserialize)]
struct Session {
    proof: Option<Proof>,
    expires_at: Time,
}

/// What is stored, until the session would have expired, to mark it as ended.
fn end_mark(sealed: &str) -> String {
    format!("session {}", Digest::of(sealed.as_bytes()))
}

impl AccessControl {
    pub(crate) async fn open_session(&self, token: &str, from: IpAddr) -> Result<String> {
        let caller = self.authenticate(Some(token), from).await?;
        let account = caller.account_token()?;
        if account.has_token_of_kind(TokenKind::Login) {
            // The session would outlast it.
            return Err(Error::unauthorized("a client's access token cannot open a session"));
        }
        let proof = account.proof.clone();
        Ok(self
            .signer
            .seal(PREFIX, &Session { proof, expires_at: Time::now().plus(SESSION_LIFETIME) }))
    }

    /// Identifies the holder of a session cookie. If the session is invalid or has ended, the
    /// caller is anonymous.
    pub(crate) async fn resume_session(&self, sealed: &str, from: IpAddr) -> Result<Caller> {
        let Some(proof) = self.unexpired(sealed).and_then(|session| session.proof) else {
            return Ok(Caller::default());
        };
        if self.db.read(async |sql| sql.is_nonce_used(&end_mark(sealed)).await).await? {
            return Ok(Caller::default());
        }
        match self.account(proof, Some(from)).await {
            Err(Error::Unauthorized { .. }) => Ok(Caller::default()),
            account => Ok(Caller { account: account?, grant: None }),
        }
    }

    /// Ends a session on every server, so that a copy of its cookie is of no use either.
    pub(crate) async fn end_session(&self, sealed: &str, from: IpAddr) -> Result<()> {
        let Some(session) = self.unexpired(sealed) else { return Ok(()) };
        // A suspended account has no caller now, but its session must not come back with it.
        let account = self.resume_session(sealed, from).await?.account;
        let own = account.as_ref().filter(|account| account.has_token_of_kind(TokenKind::Browser));
        let end = async |sql: &mut Sql<'_>| {
            sql.use_nonce(&end_mark(sealed), session.expires_at).await?;
            match own.and_then(|account| account.token_id()) {
                Some(id) => sql.revoke_token(id).await,
                None => Ok(()),
            }
        };
        self.db.write(account.as_ref().map_or("(anonymous)".into(), |a| a.actor()), end).await
    }

    fn unexpired(&self, sealed: &str) -> Option<Session> {
        let session = self.signer.open::<Session>(PREFIX, sealed);
        session.filter(|session| session.expires_at > Time::now())
    }
}
