//! Copies a manifest and everything that it refers to from a [`Source`] to a [`Target`].
//! Publishing, pulling and mirroring all use this code.

use std::collections::HashSet;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use crate::oci::{Descriptor, Manifest};
use crate::verify::{Verifier, VerifyError};
use crate::{Digest, Exceeded, Limits, Tag};

const PARALLEL_BLOBS: usize = 4;

/// A blob's content as a stream of chunks.
pub type Chunks<E> = BoxStream<'static, Result<Bytes, E>>;

/// A repository to copy from. The caller verifies everything that it returns.
#[async_trait]
pub trait Source<E>: Sync {
    /// The manifest stored under `digest`.
    async fn manifest(&self, digest: &Digest) -> Result<Manifest, E>;

    /// A blob's bytes, from `offset` to its end.
    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<E>, E>;
}

/// A repository to copy to.
#[async_trait]
pub trait Target<E>: Sync {
    /// Whether the target already has the complete blob.
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool, E>;

    /// Stores a blob.
    async fn put_blob(&self, blob: &Blob<'_, E>) -> Result<(), E>;

    /// Stores a manifest and points `tag` at it. Everything that the manifest refers to has already
    /// been stored.
    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<(), E>;

    /// Cleans up after a blob has failed to transfer, and the other transfers have been dropped.
    async fn clean_up(&self) {}
}

/// A callback that receives the number of bytes of a blob transferred so far. The count restarts if
/// the transfer does.
pub type Progress<'a> = &'a (dyn Fn(&Descriptor, u64) + Sync);

/// A blob that is being copied. A target may open it more than once, to retry or to resume.
pub struct Blob<'a, E> {
    source: &'a dyn Source<E>,
    progress: Progress<'a>,
    /// The blob's expected digest and size.
    pub descriptor: &'a Descriptor,
}

impl<'a, E: From<VerifyError> + Send + 'static> Blob<'a, E> {
    /// Opens a verified stream of the blob. It starts after the bytes that `verifier` has already
    /// seen, so a new verifier reads the blob from the beginning.
    pub async fn open(&self, verifier: Verifier) -> Result<Chunks<E>, E> {
        let rest = match verifier.seen() {
            offset if offset > 0 && offset >= self.descriptor.size => stream::empty().boxed(),
            offset => self.source.blob(self.descriptor, offset).await?,
        };
        Ok(verifier.stream(rest).boxed())
    }

    /// Opens the blob at `offset`, for a target that verifies the whole blob itself.
    pub async fn open_unverified(&self, offset: u64) -> Result<Chunks<E>, E> {
        self.source.blob(self.descriptor, offset).await
    }

    /// Reports that the target has received `position` bytes of the blob.
    pub fn advance_to(&self, position: u64) {
        (self.progress)(self.descriptor, position);
    }
}

/// Statistics about a finished copy.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// The number of blobs that were transferred.
    pub copied_blobs: u64,
    /// Their total size.
    pub copied_bytes: u64,
    /// Blobs that the target already had.
    pub skipped_blobs: u64,
}

/// A manifest or a blob exceeds a limit.
#[derive(Debug, thiserror::Error)]
#[error("{digest} is {exceeded}")]
pub struct TooLarge {
    /// The digest of the manifest or blob.
    pub digest: Digest,
    /// The limit that it exceeds.
    pub exceeded: Exceeded,
}

/// Fetches and verifies the manifest `child` of an index. `depth` is the number of indexes above
/// it.
pub async fn child<E: From<VerifyError> + From<TooLarge>>(
    source: &dyn Source<E>,
    child: &Descriptor,
    depth: u64,
    limits: &Limits,
) -> Result<Manifest, E> {
    let too_large = |exceeded| TooLarge { digest: child.digest.clone(), exceeded };
    limits.index_depth().check(depth).map_err(too_large)?;
    limits.document_size().check(child.size).map_err(too_large)?;
    let manifest = source.manifest(&child.digest).await?;
    Verifier::new(child).check(manifest.as_str().as_bytes())?;
    Ok(manifest)
}

/// The source, target and settings of a copy.
pub struct Copier<'a, E> {
    /// The repository to copy from.
    pub source: &'a dyn Source<E>,
    /// The repository to copy to.
    pub target: &'a dyn Target<E>,
    /// The limits on size and nesting depth.
    pub limits: &'a Limits,
    /// The callback that receives the progress of each blob.
    pub progress: Progress<'a>,
}

impl<E: From<VerifyError> + From<TooLarge> + Send + 'static> Copier<'_, E> {
    /// Copies `root` and everything that it refers to, byte for byte. Children are stored before
    /// their parents, and `tag` is set last.
    pub async fn copy(&self, root: &Manifest, tag: Option<&Tag>) -> Result<Copied, E> {
        let mut copied = Copied::default();
        let (mut seen_manifests, mut seen_blobs) = (HashSet::new(), HashSet::new());
        // A stack of the manifests from the root to the current one, each with the index of its
        // next child to visit.
        let mut path = vec![(root.clone(), 0)];
        while let Some((manifest, next)) = path.pop() {
            if let Some(listed) = manifest.children().get(next).cloned() {
                path.push((manifest, next + 1));
                if seen_manifests.insert(listed.digest.clone()) {
                    let depth = path.len() as u64;
                    path.push((child(self.source, &listed, depth, self.limits).await?, 0));
                }
            } else {
                if let Err(error) = self.copy_blobs(&manifest, &mut seen_blobs, &mut copied).await {
                    self.target.clean_up().await;
                    return Err(error);
                }
                self.target.put_manifest(&manifest, tag.filter(|_| path.is_empty())).await?;
            }
        }
        Ok(copied)
    }

    async fn copy_blobs(
        &self,
        manifest: &Manifest,
        seen: &mut HashSet<(Digest, u64)>,
        copied: &mut Copied,
    ) -> Result<(), E> {
        let mut transfers = Vec::new();
        for blob in manifest.blobs().filter(|blob| seen.insert((blob.digest.clone(), blob.size))) {
            let too_large = |exceeded| TooLarge { digest: blob.digest.clone(), exceeded };
            self.limits.blob_size().check(blob.size).map_err(too_large)?;
            transfers.push(self.copy_blob(blob));
        }
        let mut transfers = stream::iter(transfers).buffer_unordered(PARALLEL_BLOBS);
        while let Some(copied_size) = transfers.try_next().await? {
            match copied_size {
                Some(size) => {
                    copied.copied_blobs += 1;
                    copied.copied_bytes += size;
                }
                None => copied.skipped_blobs += 1,
            }
        }
        Ok(())
    }

    /// Copies one blob and returns its size, or returns `None` if the target already has it.
    async fn copy_blob(&self, descriptor: &Descriptor) -> Result<Option<u64>, E> {
        if self.target.has_blob(descriptor).await? {
            return Ok(None);
        }
        let blob = Blob { source: self.source, progress: self.progress, descriptor };
        self.target.put_blob(&blob).await?;
        Ok(Some(descriptor.size))
    }
}
