//! An issuer of ID tokens: its published metadata and keys, and the verification of its tokens.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use mcpdepot_manifests::api::{IssuerUrl, Time};
use openidconnect::core::{
    CoreGenderClaim, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreJweContentEncryptionAlgorithm,
    CoreJwsSigningAlgorithm as Algorithm,
};
use openidconnect::{ClaimsVerificationError, ClientId, HttpRequest, HttpResponse, Nonce};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;
use tokio::time::Instant;
use url::Url;

use super::Claims;
use crate::error::{Error, Result};
use crate::outbound::{describe, http_client};

/// How far the issuer's clock may differ from ours.
pub(crate) const CLOCK_LEEWAY: Duration = Duration::from_mins(1);
/// A key that the issuer has withdrawn is still accepted for at most this long.
const MAX_KEY_AGE: Duration = Duration::from_mins(5);
/// Anyone can send a token with an unknown key, so this is the least time between two fetches.
const FETCH_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_SIZE: usize = 1 << 20;

/// Only algorithms with public keys. A token that is unsigned, or signed with a shared secret, is
/// refused.
const ALGORITHMS: [Algorithm; 9] = [
    Algorithm::RsaSsaPkcs1V15Sha256,
    Algorithm::RsaSsaPkcs1V15Sha384,
    Algorithm::RsaSsaPkcs1V15Sha512,
    Algorithm::RsaSsaPssSha256,
    Algorithm::RsaSsaPssSha384,
    Algorithm::RsaSsaPssSha512,
    Algorithm::EcdsaP256Sha256,
    Algorithm::EcdsaP384Sha384,
    Algorithm::EdDsa,
];

type IdToken =
    openidconnect::IdToken<Claims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, Algorithm>;

/// An issuer's discovery document. The crate's own type requires an authorization endpoint, which
/// GitHub Actions does not have.
#[derive(Deserialize)]
pub(super) struct Metadata {
    pub issuer: openidconnect::IssuerUrl,
    jwks_uri: Url,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub userinfo_endpoint: Option<Url>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

pub(super) struct Published {
    pub metadata: Metadata,
    pub keys: CoreJsonWebKeySet,
    fetched_at: Instant,
}

type Fetched = Result<Arc<Published>, String>;

pub(crate) struct Issuer {
    pub url: IssuerUrl,
    http: OnceCell<reqwest::Client>,
    published: Mutex<Option<Arc<Published>>>,
    /// When the last fetch began, and its result. The lock is held during a fetch.
    last_fetch: tokio::sync::Mutex<Option<(Instant, Fetched)>>,
}

impl Issuer {
    /// Nothing is fetched until it is needed, so that a server can start while its issuer is down.
    pub(crate) fn new(url: IssuerUrl) -> Self {
        let (http, published, last_fetch) = Default::default();
        Self { url, http, published, last_fetch }
    }

    /// The claims of a token that has **not** been verified. They only say which issuer to ask.
    pub(crate) fn peek(token: &str) -> Result<Claims> {
        let unchecked = CoreIdTokenVerifier::new_insecure_without_verification()
            .set_time_fn(|| UNIX_EPOCH.into());
        let claims = parse(token)?.into_claims(&unchecked, any_nonce).map_err(refusal)?;
        Ok(Claims::of(&claims))
    }

    /// Checks a token's signature, issuer, audience and times, and its nonce if one is given.
    pub(crate) async fn verify(
        &self,
        token: &str,
        audience: &str,
        nonce: Option<&Nonce>,
    ) -> Result<Claims> {
        let (token, asked_at) = (parse(token)?, Instant::now());
        let check = |Published { metadata, keys, .. }: &Published| {
            let (audience, issuer) = (ClientId::new(audience.to_owned()), metadata.issuer.clone());
            let verifier = CoreIdTokenVerifier::new_public_client(audience, issuer, keys.clone())
                .set_allowed_algs(ALGORITHMS)
                .set_time_fn(|| (SystemTime::now() - CLOCK_LEEWAY).into());
            let verified = match nonce {
                Some(nonce) => token.claims(&verifier, nonce),
                None => token.claims(&verifier, any_nonce),
            };
            verified.map(Claims::of)
        };
        let claims = match check(&*self.published().await?) {
            // The issuer may have a new key.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                check(&*self.published_since(asked_at).await?)
            }
            verified => verified,
        }
        .map_err(refusal)?;

        // The crate checks only the end of a token's validity.
        let start = claims.time("nbf").max(claims.time("iat"));
        match start.filter(|start| *start > Time::now().plus(CLOCK_LEEWAY)) {
            Some(start) => Err(Error::BadIdToken(format!("it is not valid before {start}"))),
            None => Ok(claims),
        }
    }

    pub(super) async fn published(&self) -> Result<Arc<Published>> {
        let known = self.published.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match known.filter(|known| known.fetched_at.elapsed() < MAX_KEY_AGE) {
            Some(known) => Ok(known),
            None => self.published_since(Instant::now()).await,
        }
    }

    /// The result of a fetch that began at `time` or later. Concurrent callers share one.
    async fn published_since(&self, time: Instant) -> Result<Arc<Published>> {
        let mut last = self.last_fetch.lock().await;
        match &*last {
            Some((began, fetched)) if *began >= time => {
                return fetched.clone().map_err(|cause| self.failure(cause));
            }
            Some((began, _)) => tokio::time::sleep_until(*began + FETCH_INTERVAL).await,
            None => {}
        }
        let began = Instant::now();
        let (_, fetched) = last.insert((began, self.fetch().await));
        let fetched = fetched.clone().map_err(|cause| self.failure(cause))?;
        *self.published.lock().unwrap_or_else(PoisonError::into_inner) = Some(fetched.clone());
        Ok(fetched)
    }

    async fn fetch(&self) -> Fetched {
        let metadata: Metadata =
            self.get(&format!("{}/.well-known/openid-configuration", self.url)).await?;
        if metadata.issuer.parse().ok().as_ref() != Some(&self.url) {
            return Err(format!("it calls itself {}", *metadata.issuer));
        }
        let keys = self.get(metadata.jwks_uri.as_str()).await?;
        Ok(Arc::new(Published { metadata, keys, fetched_at: Instant::now() }))
    }

    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, String> {
        let request =
            http::Request::get(url).body(Vec::new()).map_err(|error| error.to_string())?;
        let response = self.send(request).await.map_err(|error| error.to_string())?;
        if !response.status().is_success() {
            return Err(format!("{url} answered {}", response.status()));
        }
        serde_json::from_slice(response.body()).map_err(|error| format!("{url}: {error}"))
    }

    /// Sends a request to one of the issuer's endpoints. Redirects are not followed.
    pub(super) async fn send(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let failed = |error| io::Error::other(describe(error));
        let request = reqwest::Request::try_from(request).map_err(failed)?;
        if !IssuerUrl::is_secure(request.url()) {
            return Err(io::Error::other(format!("{} does not use HTTPS", request.url())));
        }
        let build = async || {
            let client = http_client().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
            if IssuerUrl::is_loopback(request.url()) { client.no_proxy() } else { client }.build()
        };
        let http = self.http.get_or_try_init(build).await.map_err(failed)?;
        let mut response = http.execute(request).await.map_err(failed)?;
        let mut answer = HttpResponse::default();
        (*answer.status_mut(), *answer.headers_mut()) =
            (response.status(), response.headers().clone());
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            answer.body_mut().extend(chunk);
            if answer.body().len() > MAX_ANSWER_SIZE {
                return Err(io::Error::other("its answer is larger than 1 MiB"));
            }
        }
        Ok(answer)
    }

    pub(super) fn failure(&self, cause: impl ToString) -> Error {
        Error::Issuer { issuer: self.url.clone(), cause: cause.to_string() }
    }
}

fn parse(token: &str) -> Result<IdToken> {
    token.parse().map_err(|error| Error::BadIdToken(format!("it is malformed: {error}")))
}

fn any_nonce(_: Option<&Nonce>) -> Result<(), String> {
    Ok(())
}

fn refusal(error: ClaimsVerificationError) -> Error {
    Error::BadIdToken(match error {
        ClaimsVerificationError::Expired(_) => "it has expired".to_owned(),
        ClaimsVerificationError::InvalidAudience(why) => format!("its audience is wrong: {why}"),
        ClaimsVerificationError::SignatureVerification(why) => {
            format!("its signature is not the issuer's ({why})")
        }
        other => other.to_string(),
    })
}
