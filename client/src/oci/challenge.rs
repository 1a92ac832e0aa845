//! Requests whose scope oci-distribution cannot ask a token for: the catalog, deleting, and mounts.

use std::sync::LazyLock;

use mcpdepot_manifests::{Digest, Repository, Selector};
use regex::Regex;
use reqwest::{Method, Response, StatusCode, Url, header};
use serde::Deserialize;

use super::connection::{Connection, header_safe, header_text};
use super::error::Result;
use super::failure::Failure;
use super::repository::RemoteRepository;
use super::retry::within;

impl Connection {
    /// Sends a request with our credential, and again with a token if the registry asks for one.
    pub(super) async fn send_as_challenged(
        &self,
        method: Method,
        url: &str,
    ) -> Result<Response, Failure> {
        let send = |token| {
            let request = self.http.request(method.clone(), url).header(header::CONTENT_LENGTH, 0);
            within(self.timeout(), self.authorized(request, token).send())
        };
        let mut response = send(None).await?;
        let challenge =
            header_text(&response, header::WWW_AUTHENTICATE).filter(|_| !self.is_ours());
        if let Some(realm) = challenge.and_then(|challenge| self.realm(challenge)) {
            #[derive(Deserialize)]
            struct Issued {
                token: Option<String>,
                access_token: Option<String>,
            }
            let issued =
                self.send(self.authorized(self.http.get(realm), None), self.timeout()).await?;
            let Issued { token, access_token } = self.json(issued).await?;
            response = send(token.or(access_token).map(header_safe).transpose()?).await?;
        }
        self.successful(response).await
    }

    /// Where a Bearer challenge says to get a token. Our credential never goes from HTTPS to HTTP.
    fn realm(&self, challenge: &str) -> Option<Url> {
        static PAIR: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)="([^"]*)""#).expect("the pattern is a constant"));
        let pairs = || PAIR.captures_iter(challenge).map(|pair| pair.extract().1);
        let mut realm = Url::parse(pairs().find(|[name, _]| *name == "realm")?[1]).ok()?;
        for [name, values] in pairs().filter(|[name, _]| ["service", "scope"].contains(name)) {
            realm.query_pairs_mut().extend_pairs(values.split(' ').map(|value| (name, value)));
        }
        ["https", self.registry().scheme()].contains(&realm.scheme()).then_some(realm)
    }
}

impl RemoteRepository {
    /// Deletes a tag, or a manifest with all its tags.
    pub(crate) async fn delete(&self, selector: &Selector) -> Result<()> {
        let url = self.url(&format!("manifests/{selector}"));
        self.retrying(|| self.connection.send_as_challenged(Method::DELETE, &url)).await.map(drop)
    }

    /// Asks for a blob that the registry has in another repository. A registry is free to refuse.
    pub(crate) async fn mount(&self, digest: &Digest, from: &Repository) -> bool {
        let url = self.url(&format!("blobs/uploads/?mount={digest}&from={from}"));
        let Ok(answer) = self.connection.send_as_challenged(Method::POST, &url).await else {
            return false;
        };
        // It has begun an upload instead, which would count against us until it is collected.
        let upload =
            header_text(&answer, header::LOCATION).and_then(|to| answer.url().join(to).ok());
        let upload = upload.filter(|to| {
            answer.status() == StatusCode::ACCEPTED && to.origin() == answer.url().origin()
        });
        if let Some(upload) = upload {
            drop(self.connection.send_as_challenged(Method::DELETE, upload.as_str()).await);
        }
        answer.status() == StatusCode::CREATED
    }
}
