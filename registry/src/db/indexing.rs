//! Writing the catalogue's tables.

use mcpdepot_manifests::{Digest, Repository, Tag};

use super::query::parse;
use super::{Release, Sql};
use crate::error::Result;
use crate::search::{Document, Traits};

const BATCH: u64 = 500;

/// A connector's config, without its tools, prompts and resources, and its README.
pub(crate) struct Description {
    pub repository: Repository,
    pub digest: Digest,
    pub config: String,
    pub readme: String,
}

/// A change to how a repository appears in lists and in search.
pub(crate) enum ListingUpdate {
    Set {
        release: Box<Release>,
        description: String,
        has_icon: bool,
        tools: Option<u64>,
        document: Document,
        traits: Traits,
    },
    Remove(Repository),
}

impl Sql<'_> {
    /// The sequence numbers of the last change that has been indexed, and of the last of all.
    pub(crate) async fn indexing_progress(&mut self) -> Result<(i64, i64)> {
        let query =
            "SELECT sequence, (SELECT COALESCE(MAX(sequence), 0) FROM changes) FROM indexed";
        Ok(self.first(query, &[]).await?.unwrap_or_default())
    }

    /// The next batch of changes to index. Returns the sequence numbers of the last indexed change
    /// and of the batch's last change, and the repositories that changed in the batch.
    pub(crate) async fn unindexed(&mut self) -> Result<([u64; 2], Vec<Repository>)> {
        let from = self.number("SELECT sequence FROM indexed", &[]).await?;
        let last = "SELECT COALESCE(MAX(sequence), $1) FROM changes WHERE sequence <= $2";
        let to = self.number(last, &[&from, &(from + BATCH)]).await?;
        let changed = "SELECT DISTINCT subject FROM changes WHERE sequence > $1 AND sequence <= $2
                       AND action IN ('manifest.push', 'tag.set', 'tag.delete', 'version.yank', 'version.unyank',
                                      'version.approve', 'version.revoke', 'version.unrevoke')";
        Ok(([from, to], self.column(changed, &[&from, &to]).await?))
    }

    /// Records who published what in a batch of changes. Repeating this for the same batch changes
    /// nothing.
    pub(crate) async fn record_releases(&mut self, [from, to]: [u64; 2]) -> Result<()> {
        let query = "SELECT action, subject, tag, digest, actor, at FROM changes
                     WHERE sequence > $1 AND sequence <= $2 AND namespace IS NOT NULL ORDER BY sequence";
        type Text = Option<String>;
        let changes: Vec<(String, String, Text, Text, String, i64)> =
            self.all(query, &[&from, &to]).await?;
        for (action, subject, tag, digest, actor, at) in changes {
            match &*action {
                "tag.set" => {
                    let insert = "INSERT INTO releases VALUES ($1, $2, $3, $4, $5, $5, $6, $7)
                                  ON CONFLICT (repository, tag) DO UPDATE
                                  SET digest = $3, publisher = $4, published_at = $5, updated_at = $5";
                    let tag: Tag = parse(tag.as_deref().unwrap_or_default())?;
                    let (is_version, rank) =
                        (tag.version().is_some(), tag.stable_rank().unwrap_or_default());
                    self.send(insert, &[&subject, &tag, &digest, &actor, &at, &is_version, &rank])
                        .await?
                }
                "tag.delete" | "version.yank" | "version.unyank" => {
                    let update =
                        "UPDATE releases SET updated_at = $3 WHERE repository = $1 AND tag = $2";
                    self.send(update, &[&subject, &tag, &at]).await?
                }
                "version.approve" | "version.revoke" | "version.unrevoke" => {
                    let update =
                        "UPDATE releases SET updated_at = $3 WHERE repository = $1 AND digest = $2";
                    self.send(update, &[&subject, &digest, &at]).await?
                }
                // A new referrer, such as a bundle, changes how its subject is offered, so that
                // release counts as updated.
                "manifest.push" => {
                    let update = "UPDATE releases SET updated_at = $3 WHERE repository = $1 AND digest IN
                                  (SELECT COALESCE(p.manifest, m.subject) FROM manifests m LEFT JOIN manifest_parts p
                                   ON p.repository = $1 AND p.part = m.subject WHERE m.repository = $1 AND m.digest = $2)";
                    self.send(update, &[&subject, &digest, &at]).await?
                }
                "namespace.public" => {
                    let update = "UPDATE releases SET updated_at = $2
                                  WHERE repository IN (SELECT name FROM repositories WHERE namespace = $1)";
                    self.send(update, &[&subject, &at]).await?
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn set_indexed(&mut self, sequence: u64) -> Result<()> {
        self.send("UPDATE indexed SET sequence = $1 WHERE sequence < $1", &[&sequence]).await
    }

    /// The connectors that have a tag and no description yet.
    pub(crate) async fn undescribed(&mut self, repository: &Repository) -> Result<Vec<Digest>> {
        let query = "SELECT DISTINCT digest FROM tags JOIN manifests m USING (repository, digest)
                     WHERE repository = $1 AND m.connector = 1 AND NOT EXISTS
                     (SELECT 1 FROM descriptions d WHERE d.repository = $1 AND d.digest = m.digest)";
        self.column(query, &[repository]).await
    }

    /// Like [`Self::undescribed`], among the manifests that a batch of changes pushed or tagged.
    pub(crate) async fn undescribed_in(
        &mut self,
        [from, to]: [u64; 2],
    ) -> Result<Vec<(Repository, Digest)>> {
        let query = "SELECT DISTINCT subject, digest FROM changes c
                     WHERE sequence > $1 AND sequence <= $2 AND action IN ('manifest.push', 'tag.set')
                     AND (SELECT connector FROM manifests m WHERE m.repository = c.subject AND m.digest = c.digest) = 1
                     AND EXISTS (SELECT 1 FROM tags t WHERE t.repository = c.subject AND t.digest = c.digest)
                     AND NOT EXISTS (SELECT 1 FROM descriptions d WHERE d.repository = c.subject AND d.digest = c.digest)";
        let rows: Vec<(String, String)> = self.all(query, &[&from, &to]).await?;
        rows.iter().map(|(repository, digest)| Ok((parse(repository)?, parse(digest)?))).collect()
    }

    pub(crate) async fn add_description(&mut self, description: &Description) -> Result<()> {
        let Description { repository, digest, config, readme } = description;
        let insert = "INSERT INTO descriptions SELECT repository, digest, $3, $4 FROM manifests
                      WHERE repository = $1 AND digest = $2 ON CONFLICT DO NOTHING";
        self.send(insert, &[repository, digest, config, readme]).await
    }

    /// The tag and digest of the release that represents a repository in lists, and whether search
    /// has it as withdrawn. That is `None` if search does not have it yet.
    pub(crate) async fn listed_as(
        &mut self,
        repository: &Repository,
    ) -> Result<Option<(Tag, Digest, Option<bool>)>> {
        let query = "SELECT tag, digest, (SELECT withdrawn FROM search_documents WHERE repository = $1 AND revision > 0)
                     FROM listings WHERE repository = $1";
        let row: Option<(String, String, Option<i64>)> = self.first(query, &[repository]).await?;
        let Some((tag, digest, withdrawn)) = row else { return Ok(None) };
        Ok(Some((parse(&tag)?, parse(&digest)?, withdrawn.map(|flag| flag != 0))))
    }

    async fn unlist(&mut self, repository: &Repository) -> Result<()> {
        self.send("DELETE FROM listings WHERE repository = $1", &[repository]).await
    }

    pub(crate) async fn update_listing(&mut self, update: &ListingUpdate) -> Result<()> {
        let (release, description, has_icon, tools, document, traits) = match update {
            ListingUpdate::Set { release, description, has_icon, tools, document, traits } => {
                (release, description, has_icon, tools, document, traits)
            }
            ListingUpdate::Remove(repository) => {
                self.set_search_document(repository, None, &Traits::default()).await?;
                return self.unlist(repository).await;
            }
        };
        let Release { repository, tag, digest, published_at, .. } = &**release;
        // If the listed tag changes, `isLatest` changes for both the old release and the new one,
        // so both count as updated.
        let touch = "UPDATE releases SET updated_at = (SELECT at FROM changes ORDER BY sequence DESC LIMIT 1)
                     WHERE repository = $1 AND tag IN ($2, (SELECT tag FROM listings WHERE repository = $1))
                     AND EXISTS (SELECT 1 FROM listings l WHERE l.repository = $1 AND l.tag <> $2)";
        self.send(touch, &[repository, tag]).await?;
        self.unlist(repository).await?;
        self.send(
            "INSERT INTO listings VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
            &[
                repository,
                &repository.namespace(),
                tag,
                digest,
                description,
                has_icon,
                tools,
                published_at,
            ],
        )
        .await?;
        self.set_search_document(repository, Some(document), traits).await
    }

    /// Adds `count` to a repository's pulls, if a tag points or once pointed to the manifest.
    /// Fetches of a variant's manifest are not counted.
    pub(crate) async fn add_pulls(
        &mut self,
        repository: &Repository,
        digest: &Digest,
        count: u64,
    ) -> Result<()> {
        let insert = "INSERT INTO pulls SELECT $1, $3
                      WHERE EXISTS (SELECT 1 FROM releases WHERE repository = $1 AND digest = $2)
                      ON CONFLICT (repository) DO UPDATE SET count = pulls.count + $3";
        self.send(insert, &[repository, digest, &count]).await
    }
}
