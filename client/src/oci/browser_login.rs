//! Logging in through a registry's identity provider, and keeping that login fresh.

use std::time::Duration;

use mcpdepot_manifests::api::{
    AccessToken, DEVICE_PAGE, DeviceCode, DeviceLogin, IssuedToken, RefreshToken, Time,
};
use reqwest::Method;

use super::connection::Connection;
use super::credentials::{Credential, Refresh};
use super::error::{FromRegistry, OciError, Result, unless_absent};
use super::failure::RegistryError;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many polls in a row may fail, as they do while a server restarts.
const MAX_FAILED_POLLS: u32 = 30;

/// A request to log in, which the user has yet to confirm in a browser.
pub(crate) struct BrowserLogin {
    pub(super) anonymous: Connection,
    request: DeviceLogin,
}

impl BrowserLogin {
    /// Returns `None` if the registry has no identity provider.
    pub(super) async fn begin(anonymous: Connection) -> Result<Option<Self>> {
        if !anonymous.is_ours() {
            return Ok(None);
        }
        let request = unless_absent(anonymous.call(Method::POST, "login/device", &()).await)?;
        Ok(request.map(|request| Self { anonymous, request }))
    }

    /// The page on which the user enters the code.
    pub(crate) fn page(&self) -> String {
        self.anonymous.url(DEVICE_PAGE)
    }

    /// The code, without any character that would mean something in a URL or to a shell.
    pub(crate) fn code(&self) -> String {
        self.request.user_code.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "")
    }

    /// Waits until the user has confirmed the code, or it has expired.
    pub(super) async fn wait(&self) -> Result<Credential> {
        let poll = DeviceCode { device_code: self.request.device_code.clone() };
        let mut failures = 0;
        let IssuedToken { token, details } = loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match self.anonymous.call(Method::POST, "login/device/token", &poll).await {
                Ok(Some(issued)) => break issued,
                Ok(None) => failures = 0,
                Err(OciError::Registry(error))
                    if error.failure.is_retryable() && failures < MAX_FAILED_POLLS =>
                {
                    failures += 1;
                }
                Err(error) => return Err(error),
            }
        };
        let refresh = Refresh { id: details.id, token: token.into(), due_at: Time::now() };
        self.anonymous.access_token(refresh).await
    }
}

impl Connection {
    /// Gives a login a new access token once half of the old one's lifetime has passed. Returns
    /// `None` if none is due, or if the login has ended: the request that follows then says why.
    pub(super) async fn refresh_if_due(&self, refresh: &Refresh) -> Result<Option<Credential>> {
        if refresh.due_at > Time::now() {
            return Ok(None);
        }
        match self.access_token(refresh.clone()).await {
            Err(error)
                if error.registry_error().is_some_and(RegistryError::is_missing_or_forbidden) =>
            {
                Ok(None)
            }
            renewed => renewed.map(Some),
        }
    }

    async fn access_token(&self, refresh: Refresh) -> Result<Credential> {
        let (asked_at, refresh_token) = (Time::now(), refresh.token.expose().to_owned());
        let AccessToken { access_token, expires_in } =
            self.ask("login/renew", &RefreshToken { refresh_token }).await?;
        let due_at = asked_at.plus(Duration::from_secs(expires_in) / 2);
        Ok(Credential {
            refresh: Some(Refresh { due_at, ..refresh }),
            ..Credential::token(&access_token)
        })
    }
}
