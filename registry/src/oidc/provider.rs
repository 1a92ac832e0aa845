//! The identity provider through which people sign in, with the authorization code flow and PKCE.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use mcpdepot_manifests::Group;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreTokenResponse};
use openidconnect::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl,
    RefreshToken, RequestTokenError, Scope, SubjectIdentifier, TokenResponse, TokenUrl,
    UserInfoUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::issuer::Published;
use super::{Claims, Issuer};
use crate::error::{Error, Result};
use crate::settings::Oidc;

const OFFLINE_ACCESS: &str = "offline_access";
/// The scopes that are requested by default, as far as the provider lists them as supported.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", OFFLINE_ACCESS];

type Client = CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

pub(crate) struct Provider {
    pub settings: Oidc,
    issuer: Issuer,
    has_missed_groups: AtomicBool,
}

/// What the browser keeps while the person is at the provider.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    state: CsrfToken,
    nonce: Nonce,
    verifier: PkceCodeVerifier,
    callback: RedirectUrl,
}

impl Attempt {
    pub(crate) fn has_state(&self, state: &str) -> bool {
        self.state.secret() == state
    }
}

/// What the provider says about a person.
pub(crate) struct Person {
    pub subject: String,
    /// What the person is called there. It is only a suggestion for the name of a new account.
    pub name: String,
    pub groups: BTreeSet<Group>,
    /// The token with which to ask again, if the provider sent a new one.
    pub refresh_token: Option<String>,
}

/// The result of asking the provider about a person again.
pub(crate) enum Recheck {
    Confirmed(Person),
    /// The person has been removed or blocked, or their consent has ended.
    Refused,
    /// There was no usable answer. The refresh token may have been replaced all the same.
    Failed {
        cause: Error,
        refresh_token: Option<String>,
    },
}

impl Provider {
    pub(crate) fn new(settings: Oidc) -> Self {
        let issuer = Issuer::new(settings.issuer.clone());
        Self { issuer, settings, has_missed_groups: false.into() }
    }

    /// Checks that the provider answers, and can sign people in.
    pub(crate) async fn check(&self) -> Result<()> {
        self.client(&*self.issuer.published().await?).map(drop)
    }

    /// Returns the address at which a person signs in, and is then sent back to `callback`.
    pub(crate) async fn begin(&self, callback: String) -> Result<(Url, Attempt)> {
        let published = self.issuer.published().await?;
        let callback = RedirectUrl::new(callback).map_err(|error| self.issuer.failure(error))?;
        let client = self.client(&published)?.set_redirect_uri(callback.clone());
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| {
            let (mut usual, supported) =
                (USUAL_SCOPES.map(str::to_owned).to_vec(), &published.metadata.scopes_supported);
            usual.retain(|scope| supported.as_ref().is_none_or(|all| all.contains(scope)));
            usual
        });
        let parameters = self.settings.parameters.clone().unwrap_or_else(|| {
            let usual = usual_parameters(&published.metadata.issuer, &scopes).iter();
            usual.map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
        });

        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = CoreAuthenticationFlow::AuthorizationCode;
        let mut request = client
            .authorize_url(flow, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.into_iter().filter(|scope| scope != "openid").map(Scope::new))
            .set_pkce_challenge(challenge);
        for (name, value) in parameters {
            request = request.add_extra_param(name, value);
        }
        let (url, state, nonce) = request.url();
        Ok((url, Attempt { state, nonce, verifier, callback }))
    }

    /// Exchanges the code that the browser came back with.
    pub(crate) async fn finish(&self, attempt: Attempt, code: String) -> Result<Person> {
        let client =
            self.client(&*self.issuer.published().await?)?.set_redirect_uri(attempt.callback);
        let request =
            client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(attempt.verifier);
        let tokens = request.request_async(&|request| self.issuer.send(request)).await;
        let tokens = tokens.map_err(|error| self.failure(&error))?;
        let id_token =
            tokens.id_token().ok_or_else(|| self.issuer.failure("it sent no ID token"))?;
        let (id_token, nonce) = (id_token.to_string(), Some(&attempt.nonce));
        let claims = self.issuer.verify(&id_token, &self.settings.client_id, nonce).await?;
        self.person(claims.subject(), claims, &tokens).await
    }

    pub(crate) async fn recheck(&self, subject: &str, refresh_token: &str) -> Recheck {
        let tokens = match self.refresh(RefreshToken::new(refresh_token.to_owned())).await {
            Ok(Some(tokens)) => tokens,
            Ok(None) => return Recheck::Refused,
            Err(cause) => return Recheck::Failed { cause, refresh_token: None },
        };
        let person = async {
            let claims = match tokens.id_token().map(ToString::to_string) {
                Some(token) => self.issuer.verify(&token, &self.settings.client_id, None).await?,
                None => Claims::default(),
            };
            if claims.text("sub").is_some_and(|named| named != subject) {
                return Err(self.issuer.failure("it answered about another person"));
            }
            self.person(subject.to_owned(), claims, &tokens).await
        };
        match person.await {
            Ok(person) => Recheck::Confirmed(person),
            Err(cause) => Recheck::Failed { cause, refresh_token: new_refresh_token(&tokens) },
        }
    }

    /// Returns `None` if the provider refuses this person, as opposed to failing or refusing us.
    async fn refresh(&self, token: RefreshToken) -> Result<Option<CoreTokenResponse>> {
        let client = self.client(&*self.issuer.published().await?)?;
        let send = |request| self.issuer.send(request);
        match client.exchange_refresh_token(&token).request_async(&send).await {
            Err(RequestTokenError::ServerResponse(refusal))
                if ends_access(refusal.error().as_ref(), refusal.error_description()) =>
            {
                Ok(None)
            }
            answer => answer.map(Some).map_err(|error| self.failure(&error)),
        }
    }

    /// Reads a person from the claims of their ID token. Many providers keep that token small, so
    /// the UserInfo endpoint is asked if a claim is missing.
    async fn person(
        &self,
        subject: String,
        mut claims: Claims,
        tokens: &CoreTokenResponse,
    ) -> Result<Person> {
        let Oidc { groups_claim, username_claim, .. } = &self.settings;
        let published = self.issuer.published().await?;
        if let Some(endpoint) = published.metadata.userinfo_endpoint.clone()
            && claims.get(groups_claim).and(claims.get(username_claim)).is_none()
        {
            let client =
                self.client(&published)?.set_user_info_url(UserInfoUrl::from_url(endpoint));
            let expected = Some(SubjectIdentifier::new(subject.clone()));
            let send = |request| self.issuer.send(request);
            let answer = client
                .user_info(tokens.access_token().clone(), expected)
                .request_async::<Claims, _, CoreGenderClaim>(&send)
                .await;
            claims.fill_from(Claims::of(&answer.map_err(|error| self.failure(&error))?));
        }
        if claims.get(groups_claim).is_none() && !self.has_missed_groups.swap(true, Relaxed) {
            tracing::warn!(
                "the identity provider sent no claim `{groups_claim}` for a person; unless they \
                 are in no group, check the setting `groups_claim`"
            );
        }
        let names = [username_claim.as_str(), "email", "name"];
        Ok(Person {
            subject,
            name: names.into_iter().find_map(|claim| claims.text(claim)).unwrap_or_default(),
            // A group whose name we cannot hold can have no role here either.
            groups: claims.list(groups_claim).into_iter().flat_map(str::parse).collect(),
            refresh_token: new_refresh_token(tokens),
        })
    }

    fn client(&self, Published { metadata, keys, .. }: &Published) -> Result<Client> {
        let endpoints =
            metadata.authorization_endpoint.clone().zip(metadata.token_endpoint.clone());
        let (authorization, token) = endpoints
            .ok_or_else(|| self.issuer.failure("it has no endpoints for signing people in"))?;
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        let has_basic = methods.is_none_or(|all| all.iter().any(|m| m == "client_secret_basic"));
        let secret = self.settings.client_secret.as_ref().map(ExposeSecret::expose_secret);
        let id = ClientId::new(self.settings.client_id.clone());
        Ok(CoreClient::new(id, metadata.issuer.clone(), keys.clone())
            .set_client_secret(ClientSecret::new(secret.unwrap_or_default().to_owned()))
            .set_auth_type(if has_basic { AuthType::BasicAuth } else { AuthType::RequestBody })
            .set_auth_uri(AuthUrl::from_url(authorization))
            .set_token_uri(TokenUrl::from_url(token)))
    }

    fn failure(&self, error: &dyn std::error::Error) -> Error {
        let causes = std::iter::successors(Some(error), |error| error.source());
        self.issuer.failure(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

fn new_refresh_token(tokens: &CoreTokenResponse) -> Option<String> {
    tokens.refresh_token().map(|token| token.secret().clone())
}

/// The parameters with which a provider issues a refresh token.
fn usual_parameters(issuer: &str, scopes: &[String]) -> &'static [(&'static str, &'static str)] {
    if issuer == "https://accounts.google.com" {
        &[("access_type", "offline"), ("prompt", "consent")]
    } else if issuer.starts_with("https://login.microsoftonline.") {
        // Entra ID needs none, and would ask for a consent that only its administrators may give.
        &[]
    } else if scopes.iter().any(|scope| scope == OFFLINE_ACCESS) {
        // A provider may ignore `offline_access` without this (OpenID Connect Core, section 11).
        &[("prompt", "consent")]
    } else {
        &[]
    }
}

/// Whether the error that answers a refresh is about the person, and not about this registry.
fn ends_access(code: &str, description: Option<&String>) -> bool {
    // Dex calls a dead refresh token an invalid request.
    let blames_token = description.is_some_and(|text| text.starts_with("Refresh token"));
    matches!(code, "invalid_grant" | "access_denied") || (code == "invalid_request" && blames_token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_is_asked_for_a_refresh_token_in_its_own_way() {
        for (issuer, scope, expected) in [
            ("https://id.example.com", OFFLINE_ACCESS, &["prompt"][..]),
            ("https://id.example.com", "email", &[]),
            ("https://login.microsoftonline.com/1/v2.0", OFFLINE_ACCESS, &[]),
            ("https://accounts.google.com", "email", &["access_type", "prompt"]),
        ] {
            let parameters = usual_parameters(issuer, &[scope.to_owned()]);
            assert!(parameters.iter().map(|(name, _)| name).eq(expected), "{issuer}");
        }
    }

    #[test]
    fn only_an_error_about_the_person_ends_their_access() {
        for (code, description, expected) in [
            ("invalid_grant", "", true),
            ("invalid_request", "Refresh token is invalid or has already been claimed", true),
            ("invalid_request", "Missing parameter", false),
            ("invalid_client", "Refresh token", false),
        ] {
            assert_eq!(ends_access(code, Some(&description.to_owned())), expected, "{description}");
        }
    }
}
