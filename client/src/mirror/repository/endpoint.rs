//! The operations that a mirror needs on one repository of its source or target, in addition to
//! those of the graph copy.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::graph::{Source, Target};
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};

use crate::mirror::error::{MirrorError, Result};
use crate::oci::{RemoteRepository, unless_absent};

const PARALLEL_LOOKUPS: usize = 8;

#[async_trait]
pub(in crate::mirror) trait MirrorRepository:
    Source<MirrorError> + Target<MirrorError> + Send
{
    /// Lists the repository's contents. Tags that are not `wanted` may be left out.
    async fn contents(&self, wanted: &(dyn for<'t> Fn(&'t Tag) -> bool + Sync))
    -> Result<Contents>;

    /// Whether [`Self::contents`] includes every referrer and yanked version. This is false for a
    /// registry other than mcpdepot, which has to be asked for each manifest's referrers.
    fn lists_everything(&self) -> bool;

    /// Fetches the referrers of `subject`, which [`Self::contents`] may have left out. Returns
    /// `None` if the repository has no way to list them.
    async fn more_referrers(&self, _subject: &Digest) -> Result<Option<Vec<Digest>>> {
        Ok(None)
    }

    /// The repository's revocations and times, if it has any.
    async fn status(&self) -> Result<Option<Status>>;

    /// Adds the source's status to the repository's own. Returns whether its times were taken too.
    async fn merge_status(&self, source: &Status) -> Result<bool>;

    /// Yanks a version. If `reason` is `None`, this undoes the yank.
    async fn set_yank(&self, tag: &Tag, reason: Option<&str>) -> Result<()>;

    /// Removes a tag, or a manifest with all its tags.
    async fn remove(&self, selector: &Selector) -> Result<()>;

    /// Tries to reuse a blob from the repository `from` in the same store, without uploading it.
    /// Returns whether that worked.
    async fn mount_blob(&self, digest: &Digest, from: &Repository) -> bool;

    /// Records that an untagged manifest must be kept, even if nothing refers to it.
    async fn keep(&self, _manifest: &Manifest) {}
}

#[async_trait]
impl MirrorRepository for RemoteRepository {
    async fn contents(
        &self,
        wanted: &(dyn for<'t> Fn(&'t Tag) -> bool + Sync),
    ) -> Result<Contents> {
        let known = self.known_contents().await?;
        if self.lists_everything() && !known.partial {
            return Ok(known);
        }
        let mut tags = self.tags().await?;
        tags.retain(wanted);
        let look_up = |tag: Tag| async move {
            Ok::<_, MirrorError>((self.digest_of(&Selector::Tag(tag.clone())).await?, tag))
        };
        let found: Vec<_> = stream::iter(tags)
            .map(look_up)
            .buffer_unordered(PARALLEL_LOOKUPS)
            .try_collect()
            .await?;
        let tags = found.into_iter().filter_map(|(digest, tag)| Some((tag, digest?))).collect();
        // List the contents again, because the lookups have made a pull-through cache learn which
        // of these tags are yanked.
        Ok(Contents { tags, ..self.known_contents().await? })
    }

    fn lists_everything(&self) -> bool {
        self.connection.is_ours()
    }

    async fn more_referrers(&self, subject: &Digest) -> Result<Option<Vec<Digest>>> {
        let listed = self.listed_referrers(subject).await?;
        Ok(listed.map(|referrers| referrers.into_iter().map(|referrer| referrer.digest).collect()))
    }

    async fn status(&self) -> Result<Option<Status>> {
        Ok(unless_absent(Self::status(self).await)?.flatten())
    }

    async fn merge_status(&self, source: &Status) -> Result<bool> {
        if self.connection.is_ours() {
            return Ok(self.put_status(source).await?);
        }
        let known = MirrorRepository::status(self).await?.unwrap_or_default();
        let mut merged = known.clone();
        merged.merge(source);
        Ok(merged == known || self.put_status(&merged).await?)
    }

    async fn set_yank(&self, tag: &Tag, reason: Option<&str>) -> Result<()> {
        Self::set_yank(self, tag, reason).await?;
        Ok(())
    }

    async fn remove(&self, selector: &Selector) -> Result<()> {
        Ok(self.delete(selector).await?)
    }

    async fn mount_blob(&self, digest: &Digest, from: &Repository) -> bool {
        self.mount(digest, from).await
    }
}
