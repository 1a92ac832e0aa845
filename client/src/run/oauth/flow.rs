//! The OAuth authorization code flow: discovery, client registration, PKCE, and exchanging the code
//! for tokens.

use reqwest::Url;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataResolution,
    AuthorizationRequest, AuthorizationSession, CredentialStore, InMemoryCredentialStore,
    StoredCredentials,
};

use super::http::manager;
use super::quirks::Alias;
use super::{OAuthError, client_config, parameter, quirks};
use crate::config::Secret;
use crate::pull::Pulled;
use crate::run::Launcher;
use crate::run::bridge::{challenge, is_loopback};
use crate::run::error::{Result, RunError};
use crate::run::plan::{LaunchOptions, LaunchPlan};
use crate::vault::{Authorization, SecretOwner};

/// The user's options for authorizing. The connector's description supplies the client ID and the
/// scopes if the user gives none.
pub(crate) struct Request {
    pub redirect_uri: String,
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scopes: Vec<String>,
    /// Whether the authorization server may be on a private network.
    pub is_private: bool,
}

/// An authorization that is waiting for the user to approve it in the browser.
pub(crate) struct Pending {
    /// The URL at which the user approves the request.
    pub url: Url,
    session: AuthorizationSession,
    store: InMemoryCredentialStore,
    owner: SecretOwner,
    /// The authorization to store in the vault. It does not contain the tokens yet.
    authorization: Authorization,
}

impl Launcher {
    pub(crate) async fn begin_authorizing(
        &self,
        pulled: &Pulled,
        options: LaunchOptions,
        mut request: Request,
    ) -> Result<Pending> {
        let Pulled { connector, path, identity, .. } = pulled;
        let remote = connector.remote.as_ref().ok_or(RunError::NotRemote)?;
        let context = self.launch_context(pulled, options).await?;
        let LaunchPlan::Remote(endpoint) = self.plan(connector, path, &context).await? else {
            return Err(RunError::NotRemote);
        };
        request.client_id = request.client_id.or(remote.client_id.clone());
        if request.scopes.is_empty() {
            request.scopes.clone_from(&remote.scopes);
        }
        let challenge = challenge(&self.config, &endpoint).await?;
        // Remove the query, because it may contain a secret that the browser would show.
        let mut url = endpoint.url;
        url.set_query(None);
        Ok(self.begin_at(&url, challenge, SecretOwner::of(identity, connector), request).await?)
    }

    /// Finds the authorization server of the MCP server at `url`.
    async fn discover(
        &self,
        url: &Url,
        challenge: Option<&str>,
        is_private: bool,
    ) -> Result<(AuthorizationManager, AuthorizationMetadataResolution), AuthError> {
        let resolve = async |manager: AuthorizationManager| {
            manager.resolve_metadata_from_challenge(challenge).await.map(|found| (manager, found))
        };
        let with = |alias| manager(&self.config.settings, url.as_str(), is_private, alias);
        match resolve(with(None).await?).await {
            Err(error) if let Some(alias) = Alias::in_error(&error) => {
                resolve(with(Some(alias)).await?).await
            }
            // rmcp takes a server that is named by a private IP address only with its own client.
            outcome
                if is_private
                    && !outcome.as_ref().is_ok_and(|(_, found)| found.source.is_discovered()) =>
            {
                resolve(AuthorizationManager::new_allowing_private_addresses(url.as_str()).await?)
                    .await
            }
            outcome => outcome,
        }
    }

    async fn begin_at(
        &self,
        url: &Url,
        challenge: Option<String>,
        owner: SecretOwner,
        request: Request,
    ) -> Result<Pending, OAuthError> {
        let Request { redirect_uri, client_id, client_secret, mut scopes, is_private } = request;
        let (mut manager, found) = self.discover(url, challenge.as_deref(), is_private).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        // A server of MCP revision 2025-03-26 may have no metadata, but only the usual endpoints.
        let (server, is_guessed) = (found.metadata, !found.source.is_discovered());
        if is_guessed && challenge.is_none() {
            return Err(OAuthError::NotOffered);
        }
        for endpoint in [&server.authorization_endpoint, &server.token_endpoint] {
            let url = Url::parse(endpoint).map_err(AuthError::from)?;
            let is_allowed = url.scheme() == "http" && (is_loopback(&url) || self.config.insecure);
            if url.scheme() != "https" && !is_allowed {
                return Err(OAuthError::PlainHttp);
            }
        }
        manager.set_metadata(server.clone());
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        // Register the client here. `AuthorizationSession` could do that itself, but it would not
        // return the client's secret.
        let client = match client_id {
            Some(id) => client_config(&id, client_secret.as_ref(), &redirect_uri),
            None => {
                let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
                let client = manager.register_client("mcpdepot", &redirect_uri, &scopes).await;
                client.map_err(
                    |error| if is_guessed { OAuthError::NotOffered } else { error.into() },
                )?
            }
        };
        if server.code_challenge_methods_supported.is_none() {
            self.config.reporter.warn(
                "the authorization server does not declare that it supports PKCE; if it ignores \
                 that, someone who intercepts this login can use it",
            );
        }
        let mut auth_request = AuthorizationRequest::new(&redirect_uri)
            .with_initial_scope_selection()
            .with_scopes(scopes)
            .with_preregistered_client(&client.client_id);
        auth_request.client_secret.clone_from(&client.client_secret);
        let session =
            AuthorizationSession::new(manager, auth_request).await.map_err(|(_, error)| error)?;
        let login_url = Url::parse(session.get_authorization_url()).map_err(AuthError::from)?;
        let authorization = Authorization {
            origin: url.origin().ascii_serialization(),
            resource: parameter(&login_url, "resource").unwrap_or_else(|| url.to_string()),
            server,
            is_private,
            client_secret: client.client_secret.map(Secret::from),
            redirect_uri,
            credentials: StoredCredentials::new(client.client_id, None, Vec::new(), None),
        };
        Ok(Pending { url: login_url, session, store, owner, authorization })
    }

    /// Exchanges the authorization code for tokens, stores them in the vault, and returns the
    /// granted scopes. `answer` is the URL that the browser was redirected to.
    pub(crate) async fn finish_authorizing(
        &self,
        pending: Pending,
        answer: &Url,
    ) -> Result<Vec<String>> {
        let Pending { url, session, store, owner, mut authorization } = pending;
        if parameter(answer, "state") != parameter(&url, "state") {
            return Err(OAuthError::WrongState.into());
        } else if !is_from(&authorization.server, answer) {
            // Even an error from another server is not shown, because it could say anything.
            return Err(OAuthError::WrongIssuer.into());
        } else if let Some(error) = parameter(answer, "error") {
            return Err(OAuthError::Denied(
                parameter(answer, "error_description").unwrap_or(error),
            )
            .into());
        }
        let exchanged = async {
            let [code, state] =
                ["code", "state"].map(|name| parameter(answer, name).unwrap_or_default());
            let issuer = authorization.server.issuer.as_deref();
            session.handle_callback_with_issuer(&code, &state, issuer).await?;
            store.load().await?.ok_or(AuthError::AuthorizationRequired)
        };
        authorization.credentials = exchanged.await.map_err(OAuthError::from)?;
        let scopes = authorization.credentials.granted_scopes.clone();
        self.vault
            .change(|entries| entries.entry(owner).or_default().authorization = Some(authorization))
            .await?;
        Ok(scopes)
    }
}

/// Checks the `iss` of an authorization response, as RFC 9207 describes.
fn is_from(server: &AuthorizationMetadata, answer: &Url) -> bool {
    let promised = server.additional_fields.get("authorization_response_iss_parameter_supported");
    match parameter(answer, "iss") {
        Some(iss) => quirks::is_issuer(server, &iss),
        None => promised.is_none_or(|promised| promised != true),
    }
}
