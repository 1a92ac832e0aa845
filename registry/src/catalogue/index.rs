//! The indexer. It applies the change log to the catalogue's tables, and saves pull counts in
//! batches.

use std::collections::BTreeSet;
use std::time::Duration;

use mcpdepot_manifests::connector::Connector;
use mcpdepot_manifests::{Digest, Repository, Tag};

use super::{Catalogue, shortened};
use crate::db::{Passage, Release, Sql};
use crate::error::{Error, Result};

const ACTOR: &str = "(catalogue)";
const INTERVAL: Duration = Duration::from_secs(5);
/// How long a request waits for the indexer. After that, it is answered from the tables as they
/// are.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(3);
const LEASE_LIFETIME: Duration = Duration::from_secs(20);
const MAX_TOOLS: usize = 500;
const MAX_TEXT_LENGTH: usize = 2000;

/// What the indexer has read from one repository and has yet to write to the tables.
#[derive(Default)]
struct RepositoryUpdate {
    described: Vec<(Digest, Connector, String)>,
    listing: Option<(Release, Connector)>,
    is_gone: bool,
}

impl Catalogue {
    /// Runs the indexer at regular intervals. Never returns.
    pub(crate) async fn index_on_schedule(&self) {
        loop {
            tokio::time::sleep(INTERVAL).await;
            self.index().await;
        }
    }

    /// Runs the indexer now, so that a request sees what was published a moment ago.
    pub(crate) async fn catch_up(&self) {
        drop(tokio::time::timeout(CATCH_UP_TIMEOUT, self.index()).await);
    }

    /// Brings the tables up to date. A failure is only logged, because the next call resumes from
    /// the same place.
    async fn index(&self) {
        let _guard = self.indexing.lock().await;
        let work = async {
            while !self.db.read(async |sql| sql.is_indexed().await).await? {
                self.index_next_batch().await?;
            }
            self.save_pulls().await
        };
        if let Err(error) = work.await {
            tracing::warn!(%error, "cannot bring the catalogue up to date");
        }
    }

    /// Indexes the next batch of changes. If another server is indexing, this only waits briefly.
    async fn index_next_batch(&self) -> Result<()> {
        let begin = async |sql: &mut Sql<'_>| {
            if !sql.lease(ACTOR, &self.depot.id, LEASE_LIFETIME).await? {
                return Ok(None);
            }
            let (batch, changed) = sql.unindexed().await?;
            sql.record_releases(batch).await.map(|()| Some((batch[1], changed)))
        };
        let Some((last, changed)) = self.db.write(ACTOR, begin).await? else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            return Ok(());
        };
        self.refresh(&changed, async |sql| sql.set_indexed(last).await).await
    }

    async fn save_pulls(&self) -> Result<()> {
        let pulls = self.depot.take_pull_counts();
        if pulls.is_empty() {
            return Ok(());
        }
        // A pull-through cache fetches a connector's config only when a client pulls it, and the
        // change log does not announce that. So repositories that were pulled are read again.
        let fetched: BTreeSet<_> = pulls
            .keys()
            .filter(|_| self.is_pull_through)
            .map(|who| who.repository.clone())
            .collect();
        let save = async |sql: &mut Sql<'_>| {
            for (who, counted) in &pulls {
                sql.add_pulls(&who.repository, &who.digest, counted.count).await?;
                if !self.depot.settings.pull_retention.is_zero() {
                    sql.log_pulls(who, counted).await?;
                }
            }
            Ok(())
        };
        let saved = self.refresh(&Vec::from_iter(fetched), save).await;
        if saved.is_err() {
            pulls.into_iter().for_each(|(who, counted)| self.depot.add_pull_count(who, counted));
        }
        saved
    }

    /// Reads `repositories` again and updates their rows. Then runs `also` in the final
    /// transaction.
    async fn refresh(
        &self,
        repositories: &[Repository],
        also: impl AsyncFnOnce(&mut Sql<'_>) -> Result<()>,
    ) -> Result<()> {
        // Working in small groups limits both the memory used and the number of commits.
        for some in repositories.chunks(16) {
            let mut all = Vec::new();
            for repository in some {
                all.push((repository, self.read_repository(repository).await?));
            }
            let write = async |sql: &mut Sql<'_>| {
                if !sql.lease(ACTOR, &self.depot.id, LEASE_LIFETIME).await? {
                    return Err(Error::Conflict(
                        "another server has taken over the indexing".to_owned(),
                    ));
                }
                for (repository, update) in &all {
                    update.write(sql, repository).await?;
                }
                Ok(())
            };
            self.db.write(ACTOR, write).await?;
        }
        let end = async |sql: &mut Sql<'_>| {
            also(sql).await?;
            sql.end_lease(ACTOR, &self.depot.id).await
        };
        self.db.write(ACTOR, end).await
    }

    async fn read_repository(&self, repository: &Repository) -> Result<RepositoryUpdate> {
        if mcpdepot_manifests::artifact::is_runtime(repository) {
            return Ok(RepositoryUpdate::default());
        }
        let read = async |sql: &mut Sql<'_>| {
            Ok((
                sql.undescribed(repository).await?,
                sql.releases(repository).await?,
                sql.listed_as(repository).await?,
            ))
        };
        let (undescribed, releases, listed) = self.db.read(read).await?;
        let mut update = RepositoryUpdate::default();
        for digest in undescribed {
            let Some(artifact) = self.artifact(repository, &digest).await? else { continue };
            let Some(mut connector) = artifact.connector().await? else { continue };
            let readme = artifact.readme(&mut connector).await?;
            (connector.tools, connector.prompts, connector.resources) = (None, None, None);
            connector.description =
                connector.description.map(|text| shortened(&text, MAX_TEXT_LENGTH));
            update.described.push((digest, connector, readme));
        }

        let Some(shown) = release_to_list(releases) else {
            return Ok(RepositoryUpdate { is_gone: listed.is_some(), ..update });
        };
        let fresh = update.described.iter().find(|(digest, ..)| *digest == shown.digest);
        if (fresh.is_some() || listed != Some((shown.tag.clone(), shown.digest.clone())))
            && let Some(artifact) = self.artifact(repository, &shown.digest).await?
        {
            let mut connector = artifact
                .connector()
                .await?
                .unwrap_or_else(|| artifact.connector_from_annotations());
            let known =
                self.db.read(async |sql| sql.description(repository, &shown.digest).await).await?;
            let described = fresh
                .map(|(_, connector, _)| connector)
                .or(known.as_ref().map(|(connector, _)| connector));
            let description =
                described.map_or(connector.description, |described| described.description.clone());
            connector.description = description.map(|text| shortened(&text, MAX_TEXT_LENGTH));
            update.listing = Some((shown, connector));
        }
        Ok(update)
    }
}

/// Chooses the release that represents a repository in lists. In order, it prefers: a release that
/// is not revoked, the manifest that `latest` points to, a release that is not yanked, a stable
/// version, a higher version, and a later publication.
fn release_to_list(releases: Vec<Release>) -> Option<Release> {
    let latest = releases
        .iter()
        .find(|release| release.tag == Tag::latest())
        .map(|latest| latest.digest.clone());
    releases.into_iter().max_by_key(|release| {
        (
            release.revoked.is_none(),
            Some(&release.digest) == latest.as_ref(),
            release.yanked.is_none(),
            release.tag.version().is_some_and(|version| version.pre.is_empty()),
            release.tag.version(),
            release.published_at,
        )
    })
}

impl RepositoryUpdate {
    async fn write(&self, sql: &mut Sql<'_>, repository: &Repository) -> Result<()> {
        for (digest, connector, readme) in &self.described {
            sql.add_description((repository, digest), connector, readme).await?;
        }
        match &self.listing {
            Some((release, connector)) => {
                sql.list(release, connector, &passages(repository, connector)).await
            }
            None if self.is_gone => sql.unlist(repository).await,
            None => Ok(()),
        }
    }
}

fn passages(repository: &Repository, connector: &Connector) -> Vec<Passage> {
    let about = connector.description.iter().chain(&connector.name).chain(&connector.tags);
    let own = Passage {
        tool: None,
        title: words_of(&repository.as_str().replace("/mcp/", " ")),
        body: shortened(
            &about.map(String::as_str).collect::<Vec<_>>().join(" "),
            2 * MAX_TEXT_LENGTH,
        ),
    };
    let tools = connector.tools.iter().flatten().take(MAX_TOOLS).map(|tool| {
        let name = shortened(&tool.name, 200);
        Passage {
            title: words_of(&name),
            tool: Some(name),
            body: shortened(tool.description(), MAX_TEXT_LENGTH),
        }
    });
    std::iter::once(own).chain(tools).collect()
}

/// Splits a name into words: `create_issue` becomes "create issue", and `createIssue` becomes
/// "create Issue".
pub(super) fn words_of(name: &str) -> String {
    let mut words = String::new();
    for c in name.chars() {
        if c.is_uppercase() && words.ends_with(char::is_lowercase) {
            words.push(' ');
        }
        words.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    words
}
