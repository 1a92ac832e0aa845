//! Trusted publishing: finding a CI job's ID token, and exchanging it for a token of the registry.

use mcpdepot_manifests::Namespace;
use mcpdepot_manifests::api::{IssuedToken, JobLogin};
use reqwest::{Method, Url};
use serde::Deserialize;

use super::connection::Connection;
use super::credentials::Credential;
use super::error::{OciError, Result};
use super::failure::{Failure, RegistryError};
use super::retry::retry;
use crate::config::Secret;
use crate::sys::variable;

/// Where a job's ID token comes from.
pub(super) enum JobIdentity {
    /// GitHub Actions issues one on request, to a job that has the permission `id-token: write`.
    GitHub {
        url: String,
        bearer: Secret,
    },
    Given(Secret),
}

impl JobIdentity {
    pub(super) fn find() -> Option<Self> {
        let secret = |name| variable(name).as_deref().map(Secret::trimmed);
        match variable("ACTIONS_ID_TOKEN_REQUEST_URL").zip(secret("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
        {
            Some((url, bearer)) => Some(Self::GitHub { url, bearer }),
            None => secret("MCPDEPOT_ID_TOKEN").map(Self::Given),
        }
    }

    /// Returns a credential that can push to `namespace`.
    pub(super) async fn exchange(
        self,
        anonymous: &Connection,
        namespace: Namespace,
    ) -> Result<Credential> {
        let id_token = match self {
            Self::Given(token) => token.expose().to_owned(),
            Self::GitHub { url, bearer } => ask_github(anonymous, &url, &bearer).await?,
        };
        let login = JobLogin { id_token, namespace };
        match anonymous.call::<IssuedToken>(Method::POST, "login/job", &login).await {
            Err(OciError::Registry(refusal)) if refusal.is_missing_or_forbidden() => {
                Err(OciError::JobRefused { refusal, namespace: login.namespace })
            }
            issued => Ok(Credential::token(&issued?.token)),
        }
    }
}

async fn ask_github(connection: &Connection, url: &str, bearer: &Secret) -> Result<String> {
    #[derive(Deserialize)]
    struct Issued {
        value: String,
    }

    let malformed = || OciError::NoIdToken("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL".to_owned());
    let url = Url::parse(url).map_err(|_| malformed())?;
    let service = url.origin().ascii_serialization().parse().map_err(|_| malformed())?;
    let audience = [("audience", connection.registry().canonical().authority())];
    let ask = || async {
        let request =
            connection.http.get(url.clone()).query(&audience).bearer_auth(bearer.expose());
        connection.json::<Issued>(connection.send(request, connection.timeout()).await?).await
    };
    let failed = |failure: Failure| {
        RegistryError { registry: service, failure, is_foreign: false }.to_string()
    };
    Ok(retry(ask).await.map_err(failed).map_err(OciError::NoIdToken)?.value)
}
