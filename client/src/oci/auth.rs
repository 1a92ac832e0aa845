//! The registry authentication flow, for every request under `/v2/`.
//!
//! An mcpdepot registry accepts the user's token directly. Other registries respond with a
//! challenge, which asks either for the user's name and password, or for a token from a service
//! that it names.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http_auth::{ChallengeRef, parse_challenges};
use reqwest::{RequestBuilder, Response, StatusCode, Url, header};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::connection::Connection;
use super::credentials::Credential;
use super::failure::Failure;
use super::retry::with_timeout;

/// How long a token is reused. The specification makes a token valid for at least a minute.
const TOKEN_REUSE: Duration = Duration::from_secs(45);

/// A `WWW-Authenticate: Bearer` challenge, which says where to get a token and what to ask for.
#[derive(Clone)]
pub(super) struct BearerChallenge {
    realm: Url,
    service: Option<String>,
    scopes: BTreeSet<String>,
}

impl BearerChallenge {
    pub(super) fn of(response: &Response) -> Option<Self> {
        let headers = response.headers().get_all(header::WWW_AUTHENTICATE).into_iter();
        let parsed = headers.filter_map(|value| parse_challenges(value.to_str().ok()?).ok());
        let is_bearer =
            |challenge: &ChallengeRef<'_>| challenge.scheme.eq_ignore_ascii_case("bearer");
        let challenge = parsed.flatten().find(is_bearer)?;
        let parameter = |wanted: &str| {
            let found = challenge.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let scopes = parameter("scope").unwrap_or_default();
        Some(Self {
            realm: parameter("realm")?.parse().ok()?,
            service: parameter("service"),
            scopes: scopes.split_whitespace().map(str::to_owned).collect(),
        })
    }
}

/// Keeps a token between related requests, such as all those to one repository.
#[derive(Clone, Default)]
pub(super) struct TokenCache {
    /// The scope that the requests need, if it is known before the registry sends a challenge.
    scope: Option<String>,
    token: Arc<Mutex<Option<Token>>>,
}

struct Token {
    value: String,
    fetched: Instant,
    /// The challenge that this token was fetched for. It is used again to renew the token.
    challenge: BearerChallenge,
}

impl TokenCache {
    pub(super) fn for_scope(scope: String) -> Self {
        Self { scope: Some(scope), ..Self::default() }
    }
}

impl Connection {
    /// Sends a request with our credential. If the registry answers with a Bearer challenge, this
    /// gets a token and sends the request once more. The response may have any status.
    pub(super) async fn send_authorized(
        &self,
        request: impl Fn() -> RequestBuilder,
        tokens: &TokenCache,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        let first = match self.bearer_token(tokens).await? {
            Some(token) => request().bearer_auth(token),
            None => self.with_basic_auth(request()),
        };
        let response = with_timeout(timeout, first.send()).await?;
        let Some(mut challenge) = self.challenge_to_answer(&response) else { return Ok(response) };

        let token = {
            let mut cached = tokens.token.lock().await;
            challenge.scopes.extend(tokens.scope.clone());
            cached.insert(self.fetch_token(challenge).await?).value.clone()
        };
        with_timeout(timeout, request().bearer_auth(token).send()).await
    }

    /// Returns the token to send with the next request, if this registry is known to require one.
    pub(super) async fn bearer_token(
        &self,
        tokens: &TokenCache,
    ) -> Result<Option<String>, Failure> {
        if self.is_ours() {
            return self.own_token();
        }
        let mut cached = tokens.token.lock().await;
        let challenge = match (&*cached, &self.challenge, &tokens.scope) {
            (Some(token), ..) if token.fetched.elapsed() < TOKEN_REUSE => {
                return Ok(Some(token.value.clone()));
            }
            (Some(token), ..) => token.challenge.clone(),
            (None, Some(challenge), Some(scope)) => {
                BearerChallenge { scopes: [scope.clone()].into(), ..challenge.clone() }
            }
            _ => return Ok(None),
        };
        Ok(Some(cached.insert(self.fetch_token(challenge).await?).value.clone()))
    }

    /// Returns the user's own token, which an mcpdepot registry accepts directly.
    pub(super) fn own_token(&self) -> Result<Option<String>, Failure> {
        self.credential.as_ref().map(|login| header_safe(login.secret.expose().into())).transpose()
    }

    pub(super) fn with_own_token(
        &self,
        request: RequestBuilder,
    ) -> Result<RequestBuilder, Failure> {
        Ok(match self.own_token()? {
            Some(token) => request.bearer_auth(token),
            None => request,
        })
    }

    /// Whether `response` comes from the registry itself, and not from the target of a redirect. A
    /// challenge decides where the user's password is sent, so only the registry's own counts.
    pub(super) fn is_source_of(&self, response: &Response) -> bool {
        Url::parse(&self.url("/")).is_ok_and(|own| own.origin() == response.url().origin())
    }

    /// Returns the Bearer challenge in a 401 or 403 response from the registry.
    fn challenge_to_answer(&self, response: &Response) -> Option<BearerChallenge> {
        let is_refused =
            matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);

        BearerChallenge::of(response)
            .filter(|_| is_refused && self.is_source_of(response) && !self.is_ours())
    }

    async fn fetch_token(&self, challenge: BearerChallenge) -> Result<Token, Failure> {
        #[derive(Deserialize)]
        struct Issued {
            token: Option<String>,
            access_token: Option<String>,
        }

        let BearerChallenge { realm, service, scopes } = &challenge;
        if !["https", self.registry().scheme()].contains(&realm.scheme()) {
            return Err(Failure::Protocol(format!(
                "its token service, {realm}, does not use HTTPS"
            )));
        }
        let request = match self.credential.as_ref().filter(|login| login.is_identity_token()) {
            // A redirect would take the form along, so this follows none.
            Some(login) => self.without_redirects()?.post(realm.clone()).form(&[
                ("grant_type", "refresh_token"),
                ("client_id", "mcpdepot"),
                ("refresh_token", login.secret.expose()),
                ("service", service.as_deref().unwrap_or_default()),
                ("scope", &Vec::from_iter(scopes.clone()).join(" ")),
            ]),
            None => {
                let service = service.iter().map(|service| ("service", service));
                let query = service.chain(scopes.iter().map(|scope| ("scope", scope)));
                self.with_basic_auth(self.http.get(realm.clone()).query(&Vec::from_iter(query)))
            }
        };
        let response =
            self.send(request, self.timeout()).await.map_err(Failure::into_unauthorized)?;
        let Issued { token, access_token } = self.json(response).await?;
        let missing = || Failure::Protocol("its token service sent no token".to_owned());
        let value = header_safe(
            token.filter(|token| !token.is_empty()).or(access_token).ok_or_else(missing)?,
        )?;
        Ok(Token { value, fetched: Instant::now(), challenge })
    }

    /// Asks the token service that `challenge` names for a token with no scope, as Docker does to
    /// check a login. Some services refuse a scope that names no real repository.
    pub(super) async fn check_at_token_service(
        &self,
        challenge: &BearerChallenge,
    ) -> Result<String, Failure> {
        let unscoped = BearerChallenge { scopes: BTreeSet::new(), ..challenge.clone() };
        Ok(self.fetch_token(unscoped).await?.value)
    }

    /// Returns the credential, if it is one for Basic authentication.
    pub(super) fn password_login(&self) -> Option<&Credential> {
        self.credential.as_ref().filter(|login| !login.is_identity_token())
    }

    pub(super) fn with_basic_auth(&self, request: RequestBuilder) -> RequestBuilder {
        match self.password_login() {
            Some(login) => request.basic_auth(login.username(), Some(login.secret.expose())),
            None => request,
        }
    }
}

/// Refuses a token that is not valid in an HTTP header, because oci-distribution would panic on it.
fn header_safe(token: String) -> Result<String, Failure> {
    match token.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        true => Ok(token),
        false => Err(Failure::Protocol("the token contains invalid characters".to_owned())),
    }
}
