//! The indexer. It applies the change log to the catalogue's tables, and saves pull counts in
//! batches.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::artifact::is_runtime;
use mcpdepot_manifests::{Access, Digest, Repository, Tag};

use super::Catalogue;
use super::artifact::Config;
use crate::db::{Description, ListingUpdate, Release, Sql};
use crate::error::{Error, Result};
use crate::search::{Document, MAX_TEXT_LENGTH, Traits, shortened};

pub(super) const LEASE: &str = "(catalogue)";
const INTERVAL: Duration = Duration::from_secs(5);
/// How long a request waits for the indexer. After that, it is answered from the tables as they
/// are.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// How many descriptions or listings are written in one transaction. That is also the most work
/// that an interruption can lose.
const GROUP: usize = 32;
/// How many connectors are read at once, which matters if the blob store is far away.
const CONCURRENT_READS: usize = 4;

impl Catalogue {
    /// Runs the indexer at regular intervals, and whenever a request asks for it. Never returns.
    pub(crate) async fn index_on_schedule(&self) {
        let mut asked = self.asked.subscribe();
        asked.mark_changed();
        let mut is_upgraded = false;
        loop {
            drop(tokio::time::timeout(INTERVAL, asked.changed()).await);
            let asked = *asked.borrow_and_update();
            // A failure is only logged, because the next run resumes from the same place.
            let run = async {
                is_upgraded = is_upgraded || self.add_missing_documents().await?;
                self.index().await
            };
            if let Err(error) = run.await {
                tracing::warn!(%error, "cannot bring the catalogue up to date");
            }
            self.answered.send_replace(asked);
        }
    }

    /// Waits for the indexer, so that a request sees what was published a moment ago. If the wait
    /// is too long, the indexer goes on alone.
    pub(crate) async fn catch_up(&self) {
        let mut ticket = 0;
        self.asked.send_modify(|asked| {
            *asked += 1;
            ticket = *asked;
        });
        let mut answered = self.answered.subscribe();
        drop(
            tokio::time::timeout(CATCH_UP_TIMEOUT, answered.wait_for(|up_to| *up_to >= ticket))
                .await,
        );
    }

    /// Makes searchable what an earlier release listed. Returns false if another server is indexing.
    async fn add_missing_documents(&self) -> Result<bool> {
        let missing = self.db.read(async |sql| sql.without_search_document().await).await?;
        Ok(missing.is_empty()
            || self.depot.with_lease(LEASE, self.refresh(missing, Vec::new())).await?.is_some())
    }

    /// Brings the tables up to the last change that has been made so far.
    async fn index(&self) -> Result<()> {
        let progress = async || self.db.read(async |sql| sql.indexing_progress().await).await;
        let (mut indexed, target) = progress().await?;
        while indexed < target {
            if self.depot.with_lease(LEASE, self.index_next_batch()).await?.is_none() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            indexed = progress().await?.0;
        }
        // A pull-through cache fetches a connector's config only when a client pulls it, and the
        // change log does not announce that. So repositories that were pulled are read again.
        let pulled = self.depot.save_pulls().await?;
        if self.is_pull_through && !pulled.is_empty() {
            self.depot.with_lease(LEASE, self.refresh(pulled, Vec::new())).await?;
        }
        Ok(())
    }

    async fn index_next_batch(&self) -> Result<()> {
        let begin = async |sql: &mut Sql<'_>| {
            let (batch, changed) = sql.unindexed().await?;
            sql.record_releases(batch).await?;
            Ok((batch[1], changed, sql.undescribed_in(batch).await?))
        };
        let (last, changed, undescribed) = self.depot.write_with_lease(LEASE, begin).await?;
        self.refresh(changed, undescribed).await?;
        self.depot.write_with_lease(LEASE, async |sql| sql.set_indexed(last).await).await
    }

    /// Describes the connectors that are `undescribed`, and updates the listings of `repositories`.
    async fn refresh(
        &self,
        mut repositories: Vec<Repository>,
        undescribed: Vec<(Repository, Digest)>,
    ) -> Result<()> {
        let mut undescribed = BTreeSet::from_iter(undescribed);
        for repository in repositories.iter().filter(|_| self.is_pull_through) {
            let digests = self.db.read(async |sql| sql.undescribed(repository).await).await?;
            undescribed.extend(digests.into_iter().map(|digest| (repository.clone(), digest)));
        }
        undescribed.retain(|(repository, _)| !is_runtime(repository));
        repositories.retain(|repository| !is_runtime(repository));

        let describe = async |connector| self.describe(connector).await;
        let add = async |sql: &mut Sql<'_>, found: &Description| sql.add_description(found).await;
        self.read_and_write(undescribed.iter(), describe, add).await?;
        let relist = async |repository| self.relist(repository, &undescribed).await;
        let list =
            async |sql: &mut Sql<'_>, update: &ListingUpdate| sql.update_listing(update).await;
        self.read_and_write(repositories.iter(), relist, list).await
    }

    /// Calls `read` for each item, and writes what it finds in groups.
    async fn read_and_write<I, T>(
        &self,
        items: impl Iterator<Item = I>,
        read: impl AsyncFn(I) -> Result<Option<T>>,
        write: impl AsyncFn(&mut Sql<'_>, &T) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.peekable();
        while items.peek().is_some() {
            let reads = stream::iter(items.by_ref().take(GROUP)).map(|item| read(item));
            let found: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
            let write_all = async |sql: &mut Sql<'_>| {
                for one in found.iter().flatten() {
                    write(sql, one).await?;
                }
                Ok(())
            };
            if found.iter().any(Option::is_some) {
                self.depot.write_with_lease(LEASE, write_all).await?;
            }
        }
        Ok(())
    }

    async fn describe(
        &self,
        (repository, digest): &(Repository, Digest),
    ) -> Result<Option<Description>> {
        let Some(artifact) = self.artifact(repository, digest).await? else { return Ok(None) };
        let _memory = self.reserve_memory([&artifact]).await;
        let Some(Config { mut connector, .. }) = artifact.config().await? else { return Ok(None) };
        (connector.tools, connector.prompts, connector.resources) = (None, None, None);
        let readme = artifact.readme(&mut connector).await?;
        connector.description = connector.description.map(|text| shortened(&text, MAX_TEXT_LENGTH));
        let config = String::from_utf8_lossy(&connector.to_config()).into_owned();
        Ok(Some(Description {
            repository: repository.clone(),
            digest: digest.clone(),
            config,
            readme,
        }))
    }

    /// Returns the change to a repository's listing, if it needs one. `described` holds the
    /// connectors whose descriptions may have just been added.
    async fn relist(
        &self,
        repository: &Repository,
        described: &BTreeSet<(Repository, Digest)>,
    ) -> Result<Option<ListingUpdate>> {
        let read = async |sql: &mut Sql<'_>| {
            Ok((release_to_list(sql, repository).await?, sql.listed_as(repository).await?))
        };
        let (release, listed) = self.db.read(read).await?;
        let Some(release) = release else {
            return Ok(listed.map(|_| ListingUpdate::Remove(repository.clone())));
        };
        let digest = &release.digest;
        let is_withdrawn = release.yanked.is_some() || release.revoked.is_some();
        if listed == Some((release.tag.clone(), digest.clone(), Some(is_withdrawn)))
            && !described.contains(&(repository.clone(), digest.clone()))
        {
            return Ok(None);
        }
        let variants = match self.variants(&release).await {
            Err(Error::NotFound(_)) => return Ok(None),
            variants => variants?,
        };
        let Some(artifact) = self.artifact(repository, &variants.usual().digest).await? else {
            return Ok(None);
        };
        let _memory = self.reserve_memory([&artifact]).await;
        let mut connector = artifact.config_or_annotations().await?.connector;
        let known = self.db.read(async |sql| sql.description(repository, digest).await).await?;
        let description = known.map_or(connector.description, |(known, _)| known.description);
        connector.description = description.map(|text| shortened(&text, MAX_TEXT_LENGTH));
        Ok(Some(ListingUpdate::Set {
            document: Document::of(&connector),
            traits: Traits {
                is_withdrawn,
                is_remote: connector.remote.is_some(),
                is_confined: Access::of(&connector).permissions.is_some()
                    && !variants.may_have_unconfined(),
            },
            description: connector.description.unwrap_or_default(),
            has_icon: connector.icon.is_some(),
            tools: connector.tools.map(|tools| tools.len() as u64),
            release: Box::new(release),
        }))
    }
}

/// Chooses the release that represents a repository in lists. In order, it prefers: a release that
/// is not revoked, the manifest that `latest` points to, a release that is not yanked, a stable
/// version, a higher version, and a later publication.
///
/// It considers only the highest and the newest releases, so it costs the same with any number.
async fn release_to_list(sql: &mut Sql<'_>, repository: &Repository) -> Result<Option<Release>> {
    let latest = sql.release(repository, &Tag::latest()).await?.map(|latest| latest.digest);
    let mut releases = match &latest {
        Some(digest) => sql.highest_releases_of(repository, digest).await?,
        None => Vec::new(),
    };
    if releases.iter().all(|release| release.revoked.is_some()) {
        releases.extend(sql.page_of_releases(repository, 0).await?.0);
    }
    Ok(releases.into_iter().max_by_key(|release| {
        (
            release.revoked.is_none(),
            Some(&release.digest) == latest.as_ref(),
            release.yanked.is_none(),
            release.tag.version().is_some_and(|version| version.pre.is_empty()),
            release.tag.version(),
            release.published_at,
        )
    }))
}
