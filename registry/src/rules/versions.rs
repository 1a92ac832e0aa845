//! The rules for version tags: a version never changes, it can be yanked, and `latest` follows the
//! highest one.

use mcpdepot_manifests::api::Yanked;
use mcpdepot_manifests::{Digest, Repository, Tag};

use super::check_label;
use crate::access::{Readable, Writable};
use crate::db::Sql;
use crate::error::{Error, Result};
use crate::rules::Depot;

/// Points `tag` at a manifest. `connector` says whether the manifest holds a connector, since only
/// connectors have versions.
pub(super) async fn tag(
    sql: &mut Sql<'_>,
    repository: &Repository,
    tag: &Tag,
    digest: &Digest,
    connector: bool,
) -> Result<()> {
    if let Some(published) = sql.version(repository, tag).await?.filter(|was| was != digest) {
        let (repository, tag) = (repository.clone(), tag.clone());
        return Err(Error::VersionTaken { repository, tag, digest: published });
    }
    sql.set_tag(repository, tag, Some(digest)).await?;
    if connector && tag.version().is_some() {
        sql.add_version(repository, tag, digest).await?;
        move_latest(sql, repository, None).await?;
    }
    Ok(())
}

/// Removes a tag.
pub(super) async fn untag(sql: &mut Sql<'_>, repository: &Repository, tag: &Tag) -> Result<()> {
    sql.set_tag(repository, tag, None).await?;
    if let Some(digest) = sql.version(repository, tag).await? {
        move_latest(sql, repository, Some(&digest)).await?;
    }
    Ok(())
}

/// Points `latest` at the highest remaining version, and returns that version. If none remains,
/// `latest` is left alone, unless it points at the `withdrawn` manifest, in which case it is
/// removed.
pub(super) async fn move_latest(
    sql: &mut Sql<'_>,
    repository: &Repository,
    withdrawn: Option<&Digest>,
) -> Result<Option<Tag>> {
    let latest = Tag::latest();
    let (highest, digest) = sql.highest_version(repository).await?.unzip();
    if digest.is_some() || sql.tagged(repository, &latest).await?.as_ref() == withdrawn {
        sql.set_tag(repository, &latest, digest.as_ref()).await?;
    }
    Ok(highest)
}

impl Depot {
    /// The digest that a tag points to. For a version, this is known even after it is deleted.
    pub(crate) async fn digest_of(&self, permit: &Readable, tag: &Tag) -> Result<Digest> {
        let find = async |sql: &mut Sql<'_>| match sql.version(&permit.repository, tag).await? {
            None => sql.tagged(&permit.repository, tag).await,
            version => Ok(version),
        };
        self.db.read(find).await?.ok_or_else(|| Error::ManifestUnknown(tag.to_string()))
    }

    /// Yanks a version for `reason`, or with `None` undoes that.
    pub(crate) async fn yank(
        &self,
        permit: &Writable,
        tag: &Tag,
        reason: Option<&str>,
    ) -> Result<Yanked> {
        check_label("the reason", reason.unwrap_or_default())?;
        let repository = &permit.repository;
        let yank = async |sql: &mut Sql<'_>| {
            let unknown = || Error::NotFound(format!("version {tag} of {repository}"));
            let digest = sql.version(repository, tag).await?.ok_or_else(unknown)?;
            sql.set_yank(repository, (tag, &digest), reason).await?;
            let latest = move_latest(sql, repository, reason.map(|_| &digest)).await?;
            Ok(Yanked { digest, yanked: reason.is_some(), latest })
        };
        self.access.write(permit, yank).await
    }
}
