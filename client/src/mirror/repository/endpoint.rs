//! One repository at either end of a mirror: what the graph copy needs of it, and a little more.

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::graph::{Source, Target};
use mcpdepot_manifests::oci::Manifest;
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};

use crate::mirror::error::{MirrorError, Result};
use crate::oci::RemoteRepository;

const PARALLEL_LOOKUPS: usize = 8;

#[async_trait]
pub(in crate::mirror) trait MirrorRepository:
    Source<MirrorError> + Target<MirrorError> + Send
{
    /// What it holds. Tags that are not `wanted` may be left out.
    async fn contents(&self, wanted: &(dyn for<'t> Fn(&'t Tag) -> bool + Sync))
    -> Result<Contents>;

    /// Whether its contents have every referrer and yanked version. If not, it is another kind of
    /// registry, which is asked about each manifest.
    fn lists_everything(&self) -> bool;

    /// The referrers of `subject` that its contents leave out; `None` if it has no way to list them.
    async fn more_referrers(&self, _subject: &Digest) -> Result<Option<Vec<Digest>>> {
        Ok(None)
    }

    /// Yanks a version for `reason`, or with `None` undoes that.
    async fn set_yank(&self, tag: &Tag, reason: Option<&str>) -> Result<()>;

    /// Removes a tag, or a manifest with all its tags.
    async fn remove(&self, selector: &Selector) -> Result<()>;

    /// Takes a blob that the same end holds in the repository `from`, if it can.
    async fn mount_blob(&self, digest: &Digest, from: &Repository) -> bool;

    /// Notes that a manifest with no tag is wanted for its own sake.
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
        // A cache has now learned which of these are yanked.
        Ok(Contents { tags, ..self.known_contents().await? })
    }

    fn lists_everything(&self) -> bool {
        self.connection.is_ours()
    }

    async fn more_referrers(&self, subject: &Digest) -> Result<Option<Vec<Digest>>> {
        let listed = self.listed_referrers(subject).await?;
        Ok(listed.map(|referrers| referrers.into_iter().map(|referrer| referrer.digest).collect()))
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
