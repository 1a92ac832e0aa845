//! Provides a connector's access token. Whichever process first needs a new token refreshes it.
//!
//! A refresh token can often be used only once. So a process takes a lock before it refreshes, and
//! then reads the vault again in case another process has already refreshed the token.

use std::time::{Duration, SystemTime};

use mcpdepot_manifests::Digest;
use reqwest::Url;
use rmcp::transport::auth::{AuthError, CredentialStore, InMemoryCredentialStore};
use serde_json::json;
use tokio::sync::Mutex;

use super::http::manager;
use super::{OAuthError, client_config, with_causes};
use crate::config::Config;
use crate::run::error::Result;
use crate::sys::{atomic, lock_exclusive};
use crate::vault::{Authorization, SecretOwner, Vault, VaultEntries};

/// How long before its expiry a token is refreshed. The margin is capped at half of the token's
/// lifetime.
const REFRESH_MARGIN: Duration = Duration::from_secs(30);

pub(crate) struct Tokens {
    store: TokenStore,
    /// The token that was in the vault when the vault was last read.
    cached: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct TokenStore {
    vault: Vault,
    config: Config,
    owner: SecretOwner,
    origin: String,
}

#[derive(Clone)]
struct Token {
    text: String,
    refresh_at: Option<SystemTime>,
}

impl Token {
    fn of(authorization: &Authorization) -> Option<Self> {
        let response = json!(authorization.credentials.token_response);
        let times =
            authorization.credentials.token_received_at.zip(response["expires_in"].as_u64());
        let refresh_at = times.and_then(|(received, lifetime)| {
            let lifetime = Duration::from_secs(lifetime);
            SystemTime::UNIX_EPOCH.checked_add(
                Duration::from_secs(received)
                    .checked_add(lifetime - REFRESH_MARGIN.min(lifetime / 2))?,
            )
        });
        Some(Self { text: response["access_token"].as_str()?.to_owned(), refresh_at })
    }

    fn is_usable(&self, refused: Option<&str>) -> bool {
        refused != Some(&self.text) && self.refresh_at.is_none_or(|end| SystemTime::now() < end)
    }
}

impl Tokens {
    pub(crate) fn new(config: &Config, owner: &SecretOwner, url: &Url) -> Self {
        let origin = url.origin().ascii_serialization();
        Self {
            store: TokenStore {
                vault: Vault::new(&config.home, &config.reporter),
                config: config.clone(),
                owner: owner.clone(),
                origin,
            },
            cached: Mutex::default(),
        }
    }

    /// Makes the next [`Self::access`] read the vault, where there may be a newer login.
    pub(crate) async fn forget(&self) {
        self.cached.lock().await.take();
    }

    /// Returns the access token to send, if there is one. `refused` is a token that the server has
    /// rejected. The result is a different token if one can be obtained.
    pub(crate) async fn access(&self, refused: Option<&str>) -> Result<Option<String>> {
        let mut cached = self.cached.lock().await;
        // If no token is cached, check the vault again, because the user may have logged in since.
        // That check is fast when the vault has no token.
        if !cached.as_ref().is_some_and(|token| token.is_usable(refused)) {
            let (store, refused) = (self.store.clone(), refused.map(str::to_owned));
            // Use a separate task, because cancelling a refresh halfway would lose the login.
            let fresh = tokio::spawn(async move { store.fresh(refused.as_deref()).await });
            *cached = fresh.await.map_err(std::io::Error::from)??;
        }
        Ok(cached.clone().map(|token| token.text))
    }
}

impl TokenStore {
    async fn stored(&self) -> Result<Option<Authorization>> {
        let stored = self.vault.entry(&self.owner).await?.authorization;
        Ok(stored.filter(|stored| stored.origin == self.origin))
    }

    async fn fresh(&self, refused: Option<&str>) -> Result<Option<Token>> {
        let mut held_lock = None;
        loop {
            let Some(stored) = self.stored().await? else { return Ok(None) };
            let token = Token::of(&stored);
            if token.as_ref().is_none_or(|token| token.is_usable(refused)) {
                return Ok(token);
            } else if held_lock.is_some() {
                return self.refresh(stored).await;
            }
            let name = Digest::of(self.owner.connector.as_bytes());
            let lock = atomic::lock_file(&self.config.home.locks().join(name.hex()))?;
            // Do not wait in turn behind others whose requests to the provider all stall.
            match tokio::time::timeout(2 * self.config.settings.timeout, lock_exclusive(lock)).await
            {
                Ok(lock) => held_lock = Some(lock?),
                Err(_) => Err(OAuthError::Refresh(
                    "another mcpdepot has stalled while renewing it".to_owned(),
                ))?,
            }
        }
    }

    async fn refresh(&self, mut stored: Authorization) -> Result<Option<Token>> {
        let store = InMemoryCredentialStore::new();
        let refreshed = async {
            store.save(stored.credentials.clone()).await?;
            let mut manager =
                manager(&self.config.settings, &stored.resource, stored.is_private, None).await?;
            manager.set_credential_store(store.clone());
            manager.set_metadata(stored.server.clone());
            manager.configure_client(client_config(
                &stored.credentials.client_id,
                stored.client_secret.as_ref(),
                &stored.redirect_uri,
            ))?;
            manager.refresh_token().await?;
            store.load().await?.ok_or(AuthError::AuthorizationRequired)
        };
        stored.credentials = match refreshed.await {
            // The token cannot be refreshed. Keep sending it, and let the server decide whether it
            // is still valid.
            Err(
                error @ (AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)),
            ) => {
                if let AuthError::TokenRefreshRejected(why) = error {
                    self.config
                        .reporter
                        .warn(&format!("the provider will not renew the login: {why}"));
                }
                return Ok(Token::of(&stored).map(|token| Token { refresh_at: None, ..token }));
            }
            outcome => outcome.map_err(|error| OAuthError::Refresh(with_causes(&error)))?,
        };
        let token = Token::of(&stored);
        let owner = self.owner.clone();
        // Store the new tokens, unless the user has removed the login in the meantime.
        let replace = move |entries: &mut VaultEntries| {
            entries.get_mut(&owner)?.authorization.as_mut().map(|old| *old = stored)
        };
        Ok(self.vault.change(replace).await?.and(token))
    }
}
