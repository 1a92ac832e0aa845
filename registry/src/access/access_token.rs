//! Access tokens: what a client that logged in through the identity provider sends with each
//! request. One is signed instead of stored, and stands for its login until it expires. The login's
//! own secret, the refresh token, is good only for getting the next access token.

use std::net::IpAddr;
use std::time::Duration;

use mcpdepot_manifests::api::{self, Time, TokenKind};
use serde::{Deserialize, Serialize};

use super::AccessControl;
use crate::error::Result;
use crate::token::{PlainToken, Proof};

pub(super) const PREFIX: &str = "mcpda_";

#[derive(Serialize, Deserialize)]
pub(super) struct AccessToken {
    pub proof: Proof,
    pub expires_at: Time,
}

impl AccessControl {
    pub(crate) async fn issue_access_token(
        &self,
        refresh_token: &PlainToken,
        lifetime: Duration,
        from: IpAddr,
    ) -> Result<api::AccessToken> {
        let proof = refresh_token.proof();
        let account = self.account(proof.clone(), Some(from)).await?;
        if !account.is_some_and(|account| account.has_token_of_kind(TokenKind::Login)) {
            return Err(self.unknown_token(from));
        }
        let sealed = AccessToken { proof, expires_at: Time::now().plus(lifetime) };
        let access_token = self.signer.seal(PREFIX, &sealed);
        Ok(api::AccessToken { access_token, expires_in: lifetime.as_secs() })
    }
}
