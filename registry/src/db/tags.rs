//! Tags, and the permanent record of versions.

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Repository, Tag};

use super::query::parse;
use super::withheld::{is_approved, is_served};
use super::{Change, Sql};
use crate::error::Result;

/// Selects the stable versions that can be used, the highest first. They are neither yanked nor
/// deleted, and neither they nor any of their variants are withheld.
macro_rules! good_versions {
    ($limit:literal) => {
        concat!(
            "SELECT tag, digest FROM versions v
             WHERE repository = $1 AND stable_rank IS NOT NULL AND yank_reason IS NULL
             AND EXISTS (SELECT 1 FROM tags WHERE repository = $1 AND name = v.tag) AND",
            is_served!("$1", "v.digest"),
            "AND NOT EXISTS (SELECT 1 FROM manifest_parts p JOIN withheld h
                 ON h.repository = $1 AND h.digest = p.part
                 WHERE p.repository = $1 AND p.manifest = v.digest AND p.kind = 'manifest')
             ORDER BY stable_rank DESC ",
            $limit
        )
    };
}

impl Sql<'_> {
    /// Up to `limit` tags that sort after `after`, without those whose manifest is not approved.
    pub(crate) async fn tags(
        &mut self,
        repository: &Repository,
        after: &str,
        limit: u64,
    ) -> Result<Vec<Tag>> {
        let query = concat!(
            "SELECT name FROM tags t WHERE repository = $1 AND name > $2 AND",
            is_approved!("$1", "t.digest"),
            "ORDER BY name LIMIT $3"
        );
        self.column(query, &[repository, &after, &limit]).await
    }

    pub(crate) async fn tags_of(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<Tag>> {
        let query = "SELECT name FROM tags WHERE repository = $1 AND digest = $2";
        self.column(query, &[repository, digest]).await
    }

    pub(crate) async fn tagged(
        &mut self,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Option<Digest>> {
        let query = "SELECT digest FROM tags WHERE repository = $1 AND name = $2";
        Ok(self.column(query, &[repository, tag]).await?.pop())
    }

    /// Points a tag at a manifest, or removes the tag if `digest` is `None`. The grace period of
    /// the manifest that it pointed at before starts now.
    pub(crate) async fn set_tag(
        &mut self,
        repository: &Repository,
        tag: &Tag,
        digest: Option<&Digest>,
    ) -> Result<()> {
        let before = self.tagged(repository, tag).await?;
        if before.as_ref() == digest {
            return Ok(());
        }
        if let Some(before) = &before {
            let delete = "DELETE FROM tags WHERE repository = $1 AND name = $2";
            self.send(delete, &[repository, tag]).await?;
            self.touch(repository, before).await?;
            if digest.is_none() {
                self.record(Change::to_content("tag.delete", repository, before).tag(tag));
            }
        }
        if let Some(digest) = digest {
            let insert = "INSERT INTO tags (repository, name, digest) VALUES ($1, $2, $3)";
            self.send(insert, &[repository, tag, digest]).await?;
            self.record(Change::to_content("tag.set", repository, digest).tag(tag));
            let publish = "INSERT INTO publications SELECT repository, digest, $3, 0 FROM manifests
                           WHERE repository = $1 AND digest = $2 AND connector = 1 ON CONFLICT DO NOTHING";
            self.send(publish, &[repository, digest, &Time::now()]).await?;
            let examine = "INSERT INTO unexamined SELECT repository, digest FROM manifests
                           WHERE repository = $1 AND digest = $2 AND connector = 1 ON CONFLICT DO NOTHING";
            self.send(examine, &[repository, digest]).await?;
        }
        Ok(())
    }

    /// The digest that a version was published with, even if the version has since been deleted.
    pub(crate) async fn version(
        &mut self,
        repository: &Repository,
        tag: &Tag,
    ) -> Result<Option<Digest>> {
        let query = "SELECT digest FROM versions WHERE repository = $1 AND tag = $2";
        Ok(self.column(query, &[repository, tag]).await?.pop())
    }

    pub(crate) async fn add_version(
        &mut self,
        repository: &Repository,
        tag: &Tag,
        digest: &Digest,
    ) -> Result<()> {
        let insert = "INSERT INTO versions (repository, tag, digest, stable_rank)
                      VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.send(insert, &[repository, tag, digest, &tag.stable_rank()]).await
    }

    /// Yanks a version for `reason`, or with `None` undoes that.
    pub(crate) async fn set_yank(
        &mut self,
        repository: &Repository,
        (tag, digest): (&Tag, &Digest),
        reason: Option<&str>,
    ) -> Result<()> {
        let action = if reason.is_some() { "version.yank" } else { "version.unyank" };
        let change = Change::to_content(action, repository, digest).tag(tag);
        self.record(change.detail(reason.unwrap_or_default()));
        let update = "UPDATE versions SET yank_reason = $3 WHERE repository = $1 AND tag = $2";
        self.send(update, &[repository, tag, &reason]).await
    }

    /// The versions that a manifest was published as, each with the reason if it is yanked.
    pub(crate) async fn versions_of(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Vec<(Tag, Option<String>)>> {
        let query = "SELECT tag, yank_reason FROM versions WHERE repository = $1 AND digest = $2";
        let rows: Vec<(String, Option<String>)> = self.all(query, &[repository, digest]).await?;
        rows.into_iter().map(|(tag, reason)| Ok((parse(&tag)?, reason))).collect()
    }

    /// The stable versions that can be used, the highest first.
    pub(crate) async fn good_versions(&mut self, repository: &Repository) -> Result<Vec<Tag>> {
        let rows: Vec<(String, String)> = self.all(good_versions!(""), &[repository]).await?;
        rows.iter().map(|(tag, _)| parse(tag)).collect()
    }

    /// The first of the [good versions](Self::good_versions).
    pub(crate) async fn highest_version(
        &mut self,
        repository: &Repository,
    ) -> Result<Option<(Tag, Digest)>> {
        let row: Option<(String, String)> =
            self.first(good_versions!("LIMIT 1"), &[repository]).await?;
        row.map(|(tag, digest)| Ok((parse(&tag)?, parse(&digest)?))).transpose()
    }
}
