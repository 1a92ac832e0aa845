//! Browser sessions. A session refers to the token that was used to sign in, but cannot be used as
//! a token. It ends early if that token is revoked or expires.

use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::api::Time;
use serde::{Deserialize, Serialize};

use super::{AccessControl, Caller};
use crate::error::{Error, Result};
use crate::token::Proof;

const PREFIX: &str = "mcpw_";
pub(crate) const SESSION_LIFETIME: Duration = Duration::from_hours(12);

#[derive(Serialize, Deserialize)]
struct Session {
    proof: Option<Proof>,
    expires_at: Time,
}

impl AccessControl {
    pub(crate) async fn open_session(&self, token: &str, from: IpAddr) -> Result<String> {
        let proof = self.authenticate(Some(token), from).await?.account_token()?.proof.clone();
        Ok(self
            .signer
            .seal(PREFIX, &Session { proof, expires_at: Time::now().plus(SESSION_LIFETIME) }))
    }

    /// Identifies the holder of a session cookie. If the session is invalid or has ended, the
    /// caller is anonymous.
    pub(crate) async fn resume_session(&self, sealed: &str) -> Result<Caller> {
        let session = self
            .signer
            .open::<Session>(PREFIX, sealed)
            .filter(|session| session.expires_at > Time::now());
        let Some(proof) = session.and_then(|session| session.proof) else {
            return Ok(Caller::default());
        };
        match self.account(proof, None).await {
            Err(Error::Unauthorized { .. }) => Ok(Caller::default()),
            account => Ok(Caller { account: account?, grant: None }),
        }
    }
}
