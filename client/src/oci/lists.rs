//! A registry's lists: repositories, tags and referrers.

use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};
use reqwest::{Method, Response, Url, header};
use serde::Deserialize;

use super::auth::TokenCache;
use super::connection::{Connection, header_text};
use super::error::{Result, unless_absent};
use super::failure::Failure;
use super::repository::{RemoteRepository, claimed_digest};
use super::retry::retry;

const MAX_PAGES: usize = 10_000;

/// One page of any of the lists. Go writes an empty one as `null`.
#[derive(Default, Deserialize)]
struct Page {
    #[serde(alias = "tags")]
    repositories: Option<Vec<String>>,
    manifests: Option<Vec<Descriptor>>,
}

impl Connection {
    /// The names and the manifests on all the pages from `url` on.
    async fn pages(
        &self,
        mut url: String,
        tokens: &TokenCache,
    ) -> Result<(Vec<String>, Vec<Descriptor>)> {
        let (mut names, mut manifests) = (Vec::new(), Vec::new());
        let mut budget = self.list_budget();
        for _ in 0..MAX_PAGES {
            let fetch = || async {
                let response = self.send_authorized(|| self.http.get(&url), tokens, self.timeout());
                let response = self.accept(response.await?).await?;
                let next = header_text(&response, header::LINK).map(|link| next_page(&url, link));
                let mut remaining = budget;
                Ok((next.transpose()?, self.page::<Page>(response, &mut remaining).await?, remaining))
            };
            let (next, page, remaining) = retry(fetch).await.map_err(|failure| self.error(failure))?;
            budget = remaining;
            names.extend(page.repositories.into_iter().flatten());
            manifests.extend(page.manifests.into_iter().flatten());
            let Some(next) = next else { return Ok((names, manifests)) };
            url = next;
        }
        Err(self.error(Failure::Protocol("its list does not end".to_owned())))
    }

    /// Every repository that we may read.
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

    /// All that our own registry says it holds. Another kind says nothing.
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

    /// What `selector` names, if anything, by the registry's word.
    pub(crate) async fn digest_of(&self, selector: &Selector) -> Result<Option<Digest>> {
        match unless_absent(self.head(&format!("manifests/{selector}")).await)?
            .map(|head| claimed_digest(&head))
        {
            Some(None) => Ok(Some(self.fetch(selector).await?.0.digest().clone())),
            claimed => Ok(claimed.flatten()),
        }
    }

    pub(crate) async fn blob_size(&self, digest: &Digest) -> Result<u64> {
        let head = self.head(&format!("blobs/{digest}")).await?;
        let size = header_text(&head, header::CONTENT_LENGTH).and_then(|size| size.parse().ok());
        size.ok_or_else(|| {
            self.connection.error(Failure::Protocol("it does not say how large a blob is".into()))
        })
    }

    /// What the referrers API lists; `None` if the registry has none.
    pub(crate) async fn listed_referrers(
        &self,
        subject: &Digest,
    ) -> Result<Option<Vec<Descriptor>>> {
        let pages = self.connection.pages(self.url(&format!("referrers/{subject}")), &self.tokens);
        Ok(unless_absent(pages.await)?.map(|(_, referrers)| referrers))
    }

    async fn tagged_referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>> {
        let index =
            unless_absent(self.fetch(&Selector::Tag(Tag::for_referrers_of(subject))).await)?;
        Ok(index.map(|(index, _)| index.children().to_vec()).unwrap_or_default())
    }

    /// The manifests whose subject is `subject`, by the API or else by the tag that stands in for it.
    pub(crate) async fn referrers(&self, subject: &Digest) -> Result<Vec<Descriptor>> {
        match self.listed_referrers(subject).await? {
            Some(listed) => Ok(listed),
            None => self.tagged_referrers(subject).await,
        }
    }

    /// Adds a referrer to that tag, on a registry that does not list it by itself.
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

/// Where a `Link` header leads, which must be the same registry since our credential goes there.
fn next_page(current: &str, link: &str) -> Result<String, Failure> {
    let resolve = || {
        let current = Url::parse(current).ok()?;
        let next = current.join(link.split_once('<')?.1.split_once('>')?.0).ok()?;
        (next.origin() == current.origin()).then(|| next.into())
    };
    resolve()
        .ok_or_else(|| Failure::Protocol("its link to the next page leads elsewhere".to_owned()))
}
