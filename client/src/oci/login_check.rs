//! Finding out whether a registry accepts a credential.

use mcpdepot_manifests::api::Whoami;
use reqwest::{Method, StatusCode, header};

use super::auth::BearerChallenge;
use super::connection::Connection;
use super::error::Result;
use super::failure::Failure;
use super::retry::{retry, with_timeout};

/// The requests that may draw a challenge. A registry that is open for reads challenges only a
/// write. This one continues an upload that does not exist, so it changes nothing.
const PROBES: [(Method, &str); 2] =
    [(Method::GET, "/v2/"), (Method::PATCH, "/v2/mcpdepot/login/blobs/uploads/0")];

impl Connection {
    /// Fails unless the registry accepts the credential. An mcpdepot registry also returns the user
    /// that the credential belongs to.
    pub(crate) async fn check_login(&self) -> Result<Option<Whoami>> {
        if self.is_ours() {
            return self.get("whoami", &()).await.map(Some);
        }
        for (method, path) in &PROBES {
            if retry(|| self.probe(method, path)).await.map_err(|failure| self.error(failure))? {
                return Ok(None);
            }
        }
        if self.credential.is_some() {
            let registry = self.registry();
            self.config
                .reporter
                .warn(&format!("{registry} asks for no login, so yours was not checked"));
        }
        Ok(None)
    }

    /// Returns whether this request needs a login. If it does, fails unless ours is accepted.
    async fn probe(&self, method: &Method, path: &str) -> Result<bool, Failure> {
        let request =
            || self.http.request(method.clone(), self.url(path)).header(header::CONTENT_LENGTH, 0);
        let is_write = method != Method::GET;
        let anonymous = with_timeout(self.timeout(), request().send()).await?;
        if anonymous.status() != StatusCode::UNAUTHORIZED || !self.is_source_of(&anonymous) {
            return if is_write { Ok(false) } else { self.accept(anonymous).await.map(|_| false) };
        }
        let authorized = match BearerChallenge::of(&anonymous) {
            Some(challenge) => {
                let token = self.check_at_token_service(&challenge).await?;
                if is_write {
                    return Ok(true);
                }
                request().bearer_auth(token)
            }
            None => self.with_basic_auth(request()),
        };
        match self.send(authorized, self.timeout()).await {
            // The upload is unknown, but the login is not.
            Err(failure) if is_write && !failure.is_unauthorized() && !failure.is_retryable() => {
                Ok(true)
            }
            answer => answer.map(|_| true),
        }
    }
}
