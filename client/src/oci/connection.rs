//! A connection to one registry: the kind of registry, the user's credential for it, and basic HTTP
//! requests.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcpdepot_manifests::{Registry, api};
use oci_distribution::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use reqwest::header::{self, HeaderMap};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;

use super::auth::BearerChallenge;
use super::credentials::Credential;
use super::error::{OciError, Result};
use super::failure::{Failure, RegistryError};
use super::retry::{Retries, retry_after, with_timeout};
use crate::config::{Config, ListBudget};
use crate::sys::certificates::Roots;

pub(crate) const USER_AGENT: &str = concat!("mcpdepot/", env!("CARGO_PKG_VERSION"));
const MAX_ERROR_SIZE: u64 = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Connection {
    pub(super) config: Arc<Config>,
    pub(super) http: reqwest::Client,
    pub(super) credential: Option<Credential>,
    pub(super) kind: RegistryKind,
    /// The Bearer challenge in the registry's response to `GET /v2/`, if there was one.
    pub(super) challenge: Option<BearerChallenge>,
    registry: Registry,
    /// The oci-distribution client, which all repositories share for uploads. Creating a client reads all the
    /// system's certificates, and a mirror opens thousands of repositories.
    oci: Arc<OnceLock<oci_distribution::Client>>,
}

/// Holds an HTTP client once it has been built, which means reading all the system's certificates.
pub(super) type HttpSlot = OnceLock<reqwest::Client>;

type OciClient = oci_distribution::errors::Result<oci_distribution::Client>;

/// The kind of registry, according to its response to `GET /v2/`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RegistryKind {
    /// An mcpdepot registry, which accepts the user's token directly.
    Mcpdepot,
    /// Another kind of registry, or one that has not been asked yet.
    Other,
}

impl Connection {
    /// Connects to a registry anonymously, and detects which kind of registry it is.
    pub(super) async fn open(
        config: &Arc<Config>,
        registry: &Registry,
        http: &HttpSlot,
    ) -> Result<Self> {
        if config.offline {
            return Err(OciError::Offline);
        }
        let mut connection = Self::undetected(config, registry, http)?;
        let detected = connection.ping().await.map_err(|failure| connection.error(failure))?;
        (connection.kind, connection.challenge) = detected;
        Ok(connection)
    }

    /// Creates an anonymous connection without making a request. It works for any registry under
    /// `/v2/`, because it answers challenges as they come.
    pub(super) fn undetected(
        config: &Arc<Config>,
        registry: &Registry,
        http: &HttpSlot,
    ) -> Result<Self> {
        let build = || -> Result<_> {
            let built = http_builder(config, registry)?.build();
            let failed = |error: reqwest::Error| RegistryError {
                registry: registry.clone(),
                failure: Failure::Network(error.into()),
                is_foreign: true,
            };
            Ok(built.map(|new| http.get_or_init(|| new)).map_err(failed)?)
        };
        Ok(Self {
            config: Arc::clone(config),
            http: http.get().map_or_else(build, Ok)?.clone(),
            credential: None,
            kind: RegistryKind::Other,
            challenge: None,
            registry: registry.clone(),
            oci: Arc::default(),
        })
    }

    pub(super) fn without_redirects(&self) -> Result<reqwest::Client, Failure> {
        let builder = http_builder(&self.config, &self.registry).map_err(unusable_roots)?;
        Ok(builder.redirect(reqwest::redirect::Policy::none()).build()?)
    }

    /// Returns the same connection, for a registry that is known to be an mcpdepot registry.
    pub(super) fn known_as_ours(&self) -> Self {
        Self { kind: RegistryKind::Mcpdepot, ..self.clone() }
    }

    async fn ping(&self) -> Result<(RegistryKind, Option<BearerChallenge>), Failure> {
        let mut retries = Retries::default();
        loop {
            let failure =
                match with_timeout(self.timeout(), self.http.get(self.url("/v2/")).send()).await {
                    Ok(response) => {
                        let is_direct = self.is_source_of(&response);
                        let kind = match response.headers().contains_key(api::HEADER) {
                            true => RegistryKind::Mcpdepot,
                            false => RegistryKind::Other,
                        };
                        let challenge = BearerChallenge::of(&response).filter(|_| is_direct);
                        match self.successful(response).await {
                            Err(failure) if failure.is_retryable() => failure,
                            _ => return Ok((kind, challenge)),
                        }
                    }
                    // Do not retry. If the first connection fails, a mistyped address is more
                    // likely than a restart.
                    Err(failure) if failure.is_unreachable() => return Err(failure),
                    Err(failure) => failure,
                };
            retries.pause(failure).await?;
        }
    }

    pub(crate) fn with_credential(self, credential: Option<Credential>) -> Self {
        Self { credential, oci: Arc::default(), ..self }
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.registry
    }

    pub(crate) fn credential(&self) -> Option<&Credential> {
        self.credential.as_ref()
    }

    pub(crate) fn username(&self) -> Option<&str> {
        self.credential.as_ref().map(Credential::username)
    }

    pub(crate) fn is_ours(&self) -> bool {
        self.kind == RegistryKind::Mcpdepot
    }

    pub(super) fn timeout(&self) -> Duration {
        self.config.settings.timeout
    }

    pub(super) fn error(&self, failure: Failure) -> OciError {
        RegistryError { registry: self.registry.clone(), failure, is_foreign: !self.is_ours() }
            .into()
    }

    /// Builds oci-distribution's reference to a repository on this registry. This avoids that
    /// crate's parser, which would guess docker.io.
    pub(super) fn image(&self, repository: &str) -> oci_distribution::Reference {
        let (host, tag) = (self.registry.authority(), "latest".to_owned());
        oci_distribution::Reference::with_tag(host, repository.to_owned(), tag)
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", self.registry.scheme(), self.image("").resolve_registry())
    }

    pub(super) fn oci_client(&self) -> Result<oci_distribution::Client, Failure> {
        if let Some(client) = self.oci.get() {
            return Ok(client.clone());
        }
        let roots = self.config.settings.roots().map_err(unusable_roots)?;
        let new = new_oci_client(&self.registry, roots)?;
        Ok(self.oci.get_or_init(|| new).clone())
    }

    /// Sends a request once, and waits up to `timeout` for the response's headers. Fails unless the
    /// status is a success.
    pub(super) async fn send(
        &self,
        request: RequestBuilder,
        timeout: Duration,
    ) -> Result<Response, Failure> {
        self.accept(with_timeout(timeout, request.send()).await?).await
    }

    /// Reports the warnings in `response`, and fails unless its status is a success.
    pub(super) async fn accept(&self, response: Response) -> Result<Response, Failure> {
        warnings(response.headers()).for_each(|warning| self.config.reporter.warn(&warning));
        self.successful(response).await
    }

    pub(super) async fn successful(&self, response: Response) -> Result<Response, Failure> {
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let wait = header_text(&response, header::RETRY_AFTER).and_then(retry_after);
        let withheld = withheld(&response);
        let body = self.body(response, MAX_ERROR_SIZE).await.ok().flatten().unwrap_or_default();
        // The answer to a HEAD request has no body.
        if let Some(why) = withheld.filter(|_| body.is_empty()) {
            return Err(Failure::withheld(why));
        }
        Err(Failure::from_response(status, &body, wait))
    }

    /// Reads the response's body. Returns `None` as soon as the body exceeds `max_size` bytes.
    pub(super) async fn body(
        &self,
        mut response: Response,
        max_size: u64,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = with_timeout(self.timeout(), response.chunk()).await? {
            if (body.len() + chunk.len()) as u64 > max_size {
                return Ok(None);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body))
    }

    pub(super) fn list_budget(&self) -> ListBudget {
        self.config.settings.registry_list_budget()
    }

    pub(super) async fn json<T: DeserializeOwned>(&self, response: Response) -> Result<T, Failure> {
        self.page(response, &mut self.list_budget()).await
    }

    /// Reads and parses a JSON response. Each chunk counts against `budget` as it arrives.
    pub(super) async fn page<T: DeserializeOwned>(
        &self,
        mut response: Response,
        budget: &mut ListBudget,
    ) -> Result<T, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = with_timeout(self.timeout(), response.chunk()).await? {
            budget.spend(&chunk).map_err(|too_large| Failure::Protocol(too_large.to_string()))?;
            body.extend_from_slice(&chunk);
        }
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
            .map_err(|error| Failure::Protocol(format!("its response is malformed: {error}")))
    }
}

fn http_builder(config: &Config, registry: &Registry) -> std::io::Result<reqwest::ClientBuilder> {
    let builder = config.settings.roots()?.http_client().user_agent(USER_AGENT);
    Ok(if registry.is_loopback() { builder.no_proxy() } else { builder })
}

fn unusable_roots(error: std::io::Error) -> Failure {
    Failure::Protocol(error.to_string())
}

fn new_oci_client(registry: &Registry, roots: Roots) -> OciClient {
    let plain = registry.scheme() == "http";
    // The only way to turn off the system's proxy is to configure another one, and then exclude
    // every address from it.
    let direct = |value: &str| registry.is_loopback().then(|| value.to_owned());
    let root = |data| Certificate { encoding: CertificateEncoding::Der, data };
    let (tls_certs_only, extra_root_certificates) =
        roots.certificates.into_iter().map(root).partition(|_| roots.are_all);
    oci_distribution::Client::try_from(ClientConfig {
        tls_certs_only,
        extra_root_certificates,
        protocol: if plain { ClientProtocol::Http } else { ClientProtocol::Https },
        use_monolithic_push: true,
        user_agent: USER_AGENT,
        http_proxy: direct("http://127.0.0.1"),
        no_proxy: direct("*,0.0.0.0/0,::/0"),
        ..ClientConfig::default()
    })
}

pub(super) fn header_text(response: &Response, name: header::HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Says why the content that `response` is about is not served to everyone, if it is not.
pub(super) fn withheld(response: &Response) -> Option<api::Withheld> {
    let code = header_text(response, header::HeaderName::from_static(api::WITHHELD_HEADER))?;
    api::Withheld::from_code(code, &warnings(response.headers()).next().unwrap_or_default())
}

/// Returns the text of each `Warning: 299 - "…"` header. The specification asks clients to show
/// these.
pub(super) fn warnings(headers: &HeaderMap) -> impl Iterator<Item = String> {
    headers.get_all(header::WARNING).into_iter().filter_map(|value| {
        let value = String::from_utf8_lossy(value.as_bytes());
        let quoted = value.strip_prefix("299 - \"")?.strip_suffix('"')?;
        let pieces: Vec<String> =
            quoted.split(r"\\").map(|piece| piece.replace('\\', "")).collect();
        Some(pieces.join("\\"))
    })
}
