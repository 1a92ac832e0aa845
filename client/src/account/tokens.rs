//! Creating, listing and revoking access tokens.

use mcpdepot_manifests::Username;
use mcpdepot_manifests::api::{IssuedToken, NewToken, RevokedToken, Token, TokenRevocation};
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    pub(crate) async fn create_token(&self, new: &NewToken) -> Result<IssuedToken> {
        Ok(self.connection.call(Method::POST, "tokens", new).await?)
    }

    /// Lists the user's own tokens. An administrator can list those of another `user`.
    pub(crate) async fn tokens(&self, user: Option<Username>) -> Result<Vec<Token>> {
        Ok(self.connection.get("tokens", &[("user", user)]).await?)
    }

    pub(crate) async fn revoke_token(&self, id: &str, with_children: bool) -> Result<RevokedToken> {
        let (path, body) = (format!("tokens/{id}"), TokenRevocation { with_children });
        Ok(self.connection.call(Method::DELETE, &path, &body).await?)
    }
}
