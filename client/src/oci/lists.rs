//! A registry's lists: repositories, tags and referrers.

use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::packages::Scan;
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};
use reqwest::{Method, Response, Url, header};
use serde::Deserialize;

use super::auth::TokenCache;
use super::connection::{Connection, header_text};
use super::error::{FromRegistry, Result, unless_absent};
use super::failure::{Failure, RegistryError};
use super::repository::{RemoteRepository, claimed_digest};
use super::retry::retry;

const MAX_PAGES: usize = 10_000;
const PAGE_TYPES: &str = "application/json, application/vnd.oci.image.index.v1+json, */*";

/// One page of repositories, tags or referrers. Registries written in Go send an empty list as
/// `null`.
#[derive(Default, Deserialize)]
struct Page {
    #[serde(alias = "tags")]
    repositories: Option<Vec<String>>,
    manifests: Option<Vec<Descriptor>>,
}

impl Connection {
    /// Fetches the page at `url` and all the pages after it, and returns the names and manifests
    /// that they list.
    async fn pages(
        &self,
        mut url: String,
        tokens: &TokenCache,
    ) -> Result<(Vec<String>, Vec<Descriptor>)> {
        let (mut names, mut manifests) = (Vec::new(), Vec::new());
        let mut budget = self.list_budget();
        for _ in 0..MAX_PAGES {
            let fetch = || async {
                let request = || self.http.get(&url).header(header::ACCEPT, PAGE_TYPES);
                let response = self.send_authorized(request, tokens, self.timeout());
                let response = self.accept(response.await?).await?;
                let next = next_link(&response).map(|link| next_page(&url, link));
                let mut remaining = budget;
                Ok((
                    next.transpose()?,
                    self.page::<Page>(response, &mut remaining).await?,
                    remaining,
                ))
            };
            let (next, page, remaining) =
                retry(fetch).await.map_err(|failure| self.error(failure))?;
            budget = remaining;
            names.extend(page.repositories.into_iter().flatten());
            manifests.extend(page.manifests.into_iter().flatten());
            let Some(next) = next else { return Ok((names, manifests)) };
            url = next;
        }
        Err(self.error(Failure::Protocol("its list has too many pages".to_owned())))
    }

    /// Lists every repository that the user may read.
    pub(crate) async fn catalog(&self) -> Result<Vec<Repository>> {
        let (names, _) = self.pages(self.url("/v2/_catalog"), &TokenCache::default()).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }
}

impl RemoteRepository {
    pub(crate) async fn tags(&self) -> Result<Vec<Tag>> {
        let (names, _) = self.connection.pages(self.url("tags/list"), &self.tokens).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// Asks an mcpdepot registry for everything in this repository. For any other kind of registry,
    /// the result is empty.
    pub(crate) async fn known_contents(&self) -> Result<Contents> {
        match self.connection.is_ours() {
            true => {
                self.connection
                    .get(&format!("repositories/{}/contents", self.repository), &())
                    .await
            }
            false => Ok(Contents::default()),
        }
    }

    pub(super) async fn head(&self, rest: &str) -> Result<Response> {
        self.retrying(|| self.read(Method::HEAD, rest)).await
    }

    /// Returns the digest that the registry reports for `selector`, or `None` if there is no such
    /// manifest or it is withheld from the user.
    pub(crate) async fn digest_of(&self, selector: &Selector) -> Result<Option<Digest>> {
        let head = match self.head(&format!("manifests/{selector}")).await {
            Err(error) if error.withheld().is_some() => None,
            head => unless_absent(head)?,
        };
        match head.map(|head| claimed_digest(&head)) {
            Some(None) => Ok(Some(self.fetch(selector).await?.0.digest().clone())),
            claimed => Ok(claimed.flatten()),
        }
    }

    /// Returns the digest that `selector` stands for. An mcpdepot registry knows it even for a
    /// version that is withheld or has been deleted.
    pub(crate) async fn known_digest(&self, selector: &Selector) -> Result<Digest> {
        match selector {
            Selector::Digest(digest) => Ok(digest.clone()),
            Selector::Tag(tag) if self.connection.is_ours() => {
                let path = format!("repositories/{}/tags/{tag}/digest", self.repository);
                self.connection.get(&path, &()).await
            }
            Selector::Tag(_) => Ok(self.fetch(selector).await?.0.digest().clone()),
        }
    }

    /// Returns those of `tags` that point to `digest`.
    pub(crate) async fn pointing_to(&self, tags: Vec<Tag>, digest: &Digest) -> Result<Vec<Tag>> {
        let mut found = Vec::new();
        for tag in tags {
            if self.digest_of(&Selector::Tag(tag.clone())).await?.as_ref() == Some(digest) {
                found.push(tag);
            }
        }
        Ok(found)
    }

    /// Asks an mcpdepot registry which packages a layer contains. Returns `None` if it does not
    /// know.
    pub(crate) async fn known_packages(&self, layer: &Digest) -> Result<Option<Scan>> {
        if !self.connection.is_ours() {
            return Ok(None);
        }
        let path = format!("repositories/{}/layers/{layer}/packages", self.repository);
        unless_absent(self.connection.get(&path, &()).await)
    }

    pub(crate) async fn blob_size(&self, digest: &Digest) -> Result<u64> {
        let head = self.head(&format!("blobs/{digest}")).await?;
        let size = header_text(&head, header::CONTENT_LENGTH).and_then(|size| size.parse().ok());
        size.ok_or_else(|| {
            self.connection.error(Failure::Protocol("it did not report a blob's size".into()))
        })
    }

    /// Lists the referrers of `subject` with the referrers API. Returns `None` if the registry does
    /// not have that API.
    pub(crate) async fn listed_referrers(
        &self,
        subject: &Digest,
    ) -> Result<Option<Vec<Descriptor>>> {
        let pages = self.connection.pages(self.url(&format!("referrers/{subject}")), &self.tokens);
        match pages.await {
            Err(error) if error.registry_error().is_some_and(RegistryError::is_unsupported) => {
                Ok(None)
            }
            pages => Ok(Some(pages?.1)),
        }
    }

    async fn tagged_referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>> {
        let index =
            unless_absent(self.fetch(&Selector::Tag(Tag::for_referrers_of(subject))).await)?;
        Ok(index.map(|(index, _)| index.children().to_vec()).unwrap_or_default())
    }

    /// Lists the manifests whose subject is `subject`. This uses the referrers API, or the fallback
    /// referrers tag if the registry does not have that API.
    pub(crate) async fn referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>> {
        match self.listed_referrers(subject).await? {
            Some(listed) => Ok(listed),
            None => self.tagged_referrers(subject).await,
        }
    }

    /// Adds `referrer` to the index under the fallback referrers tag of `subject`. This is needed
    /// on a registry that does not track referrers itself.
    pub(super) async fn list_as_referrer(
        &self,
        subject: &Digest,
        referrer: &Manifest,
    ) -> Result<()> {
        let mut listed = self.tagged_referrers(subject).await?;
        if listed.iter().any(|known| known.digest == *referrer.digest()) {
            return Ok(());
        }
        listed.push(referrer.descriptor());
        let tag = Tag::for_referrers_of(subject);
        self.upload_manifest(&Manifest::index(listed), Some(&tag)).await.map(drop)
    }
}

/// Finds the link to the next page among a response's links.
fn next_link(response: &Response) -> Option<&str> {
    let headers =
        response.headers().get_all(header::LINK).into_iter().flat_map(|value| value.to_str());
    let is_next = |link: &&str| link.split_once('>').is_some_and(|(_, rest)| rest.contains("next"));
    headers.flat_map(|links| links.split('<')).find(is_next)
}

/// Returns the URL in what [`next_link`] found. The URL must be on the same registry, because the user's
/// credential is sent to it.
fn next_page(current: &str, link: &str) -> Result<String, Failure> {
    let resolve = || {
        let current = Url::parse(current).ok()?;
        let next = current.join(link.split_once('>')?.0).ok()?;
        (next.origin() == current.origin()).then(|| next.into())
    };
    resolve().ok_or_else(|| {
        Failure::Protocol(
            "its link to the next page is invalid or points to another server".to_owned(),
        )
    })
}
