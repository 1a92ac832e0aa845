//! Listing connectors and their versions, and loading the details of one version.

use mcpdepot_manifests::advisory::Finding;
use mcpdepot_manifests::api::{Build, Listing};
use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::{Digest, Tag, summary};

use super::artifact::{Artifact, Config, MAX_README_SIZE};
use super::signatures::Signatures;
use super::variants::{Variant, no_such_version};
use super::{Bundle, Catalogue};
use crate::access::{Caller, Readable};
use crate::db::{Order, Release, Sql, VersionFilter};
use crate::error::{Error, Result};
use crate::rules::reading::Page;

/// A summary of one version of a connector.
pub(crate) struct Version {
    pub release: Release,
    /// The connector, without its lists of tools, prompts and resources.
    pub connector: Connector,
    pub bundles: Vec<Bundle>,
}

/// Everything that a connector's page shows about one version.
pub(crate) struct Details {
    pub release: Release,
    pub connector: Connector,
    /// Whether `connector` has all that its config says.
    pub is_whole: bool,
    pub readme: String,
    pub is_readme_cut: bool,
    pub size: u64,
    pub signatures: Signatures,
    pub findings: Vec<Finding>,
    pub build: Option<Build>,
    pub bundles: Vec<Bundle>,
}

impl Catalogue {
    /// The first `limit` connectors in that order, among those that the caller may read.
    pub(crate) async fn listings(
        &self,
        caller: &Caller,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Listing>> {
        const BATCH: usize = 50;
        self.depot.access.require_catalog(caller)?;
        self.catch_up().await;
        let mut readable = Vec::new();
        for from in (0..).step_by(BATCH) {
            let rows = self
                .db
                .read(async |sql| sql.listings(caller.viewer(), order, [from, BATCH as u64]).await)
                .await?;
            let is_last = rows.len() < BATCH;
            readable.extend(
                self.depot.access.readable_among(caller, rows, |listing| &listing.repository),
            );
            if is_last || readable.len() >= limit {
                break;
            }
        }
        readable.truncate(limit);
        Ok(readable)
    }

    pub(crate) async fn listing(&self, permit: &Readable) -> Result<Listing> {
        self.catch_up().await;
        let listing = self.db.read(async |sql| sql.listing(&permit.repository).await).await?;
        listing.ok_or(Error::RepositoryUnknown)
    }

    /// All of a connector's tags, the highest version first.
    pub(crate) async fn releases(&self, permit: &Readable) -> Result<Vec<Release>> {
        self.listing(permit).await?;
        let mut releases = self.db.read(async |sql| sql.releases(&permit.repository).await).await?;
        sort(&mut releases);
        Ok(releases)
    }

    /// One page of a connector's tags, the highest version first. The tags of `shown` are added.
    pub(crate) async fn page_of_releases(
        &self,
        permit: &Readable,
        earlier_pages: usize,
        shown: &[Release],
    ) -> Result<Page<Release>> {
        let read =
            async |sql: &mut Sql<'_>| sql.page_of_releases(&permit.repository, earlier_pages).await;
        let (mut items, more) = self.db.read(read).await?;
        for release in shown {
            if !items.iter().any(|listed| listed.tag == release.tag) {
                items.push(release.clone());
            }
        }
        sort(&mut items);
        Ok(Page { items, more })
    }

    pub(crate) async fn release(&self, permit: &Readable, tag: &Tag) -> Result<Release> {
        let release = self.db.read(async |sql| sql.release(&permit.repository, tag).await).await?;
        release.ok_or_else(|| no_such_version(tag))
    }

    /// Passes the details of one variant to `render`. They may take much memory, so only so many
    /// exist at once.
    pub(crate) async fn with_details<T>(
        &self,
        permit: &Readable,
        (release, variant): (&Release, &Variant),
        render: impl AsyncFnOnce(Details) -> T,
    ) -> Result<T> {
        let artifact = self.variant(release, variant).await?;
        let _memory = self.reserve_memory([&artifact]).await;
        Ok(render(self.details(permit, release.clone(), artifact).await?).await)
    }

    async fn details(
        &self,
        permit: &Readable,
        release: Release,
        artifact: Artifact<'_>,
    ) -> Result<Details> {
        let Release { repository, digest, .. } = &release;
        let Config { mut connector, is_whole } = artifact.config_or_annotations().await?;
        let (described, readme) = self
            .db
            .read(async |sql| sql.description(repository, digest).await)
            .await?
            .unwrap_or_default();
        connector.description = described.description.or(connector.description);
        let referrers = self.depot.referrers(permit, digest, None, "").await?.items;
        let signatures = self.signatures(&release, &referrers).await?;
        let bundles = self.bundles(repository, &referrers).await?;
        // A byte order mark has been removed since the README was cut.
        let is_readme_cut = readme.len() as u64 + 3 >= MAX_README_SIZE;
        let size = summary::size(&artifact.manifest);
        let build = self.db.read(async |sql| sql.build(repository, digest).await).await?;
        let findings = self.known_findings(&release).await?;
        Ok(Details {
            findings,
            release,
            connector,
            is_whole,
            readme,
            is_readme_cut,
            size,
            signatures,
            build,
            bundles,
        })
    }

    /// The icon of a version, with its path.
    pub(crate) async fn icon(
        &self,
        Readable { repository, .. }: &Readable,
        digest: &Digest,
    ) -> Result<Option<(String, Vec<u8>)>> {
        let described = self.db.read(async |sql| sql.description(repository, digest).await).await?;
        let path = described.and_then(|(connector, _)| connector.icon);
        let Some((path, artifact)) = path.zip(self.artifact(repository, digest).await?) else {
            return Ok(None);
        };
        Ok(artifact.icon(path.clone()).await?.map(|bytes| (path, bytes)))
    }

    /// Lists the versions that the caller may read, that match `filter`, and for which `wanted`
    /// returns true.
    pub(crate) async fn all_versions(
        &self,
        caller: &Caller,
        mut filter: VersionFilter,
        wanted: impl Fn(&Release) -> bool,
        limit: usize,
    ) -> Result<Page<Release>> {
        self.depot.access.require_catalog(caller)?;
        self.catch_up().await;
        let mut found = Vec::new();
        while found.len() <= limit {
            let rows =
                self.db.read(async |sql| sql.all_versions(caller.viewer(), &filter).await).await?;
            let Some((last, _)) = rows.last() else { break };
            filter.after = (last.repository.to_string(), last.tag.to_string());
            found.extend(
                self.depot
                    .access
                    .readable_among(caller, rows, |release| &release.repository)
                    .into_iter()
                    .filter(&wanted),
            );
        }
        Ok(Page::cut(found, limit))
    }

    /// Loads the summary of `release`. This does not check access, so pass only a release that was
    /// listed for the caller.
    pub(crate) async fn version(&self, release: Release) -> Result<Version> {
        let Release { repository, digest, .. } = &release;
        let read = async |sql: &mut Sql<'_>| {
            Ok((
                sql.description(repository, digest).await?,
                sql.referrers(repository, digest, "").await?,
            ))
        };
        let (described, referrers) = self.db.read(read).await?;
        let bundles = self.bundles(repository, &referrers).await?;
        Ok(Version { release, connector: described.unwrap_or_default().0, bundles })
    }
}

fn sort(releases: &mut [Release]) {
    releases.sort_by_cached_key(|release| {
        std::cmp::Reverse((release.tag.version(), release.published_at))
    });
}
