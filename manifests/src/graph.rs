//! The one graph copy, from any [`Source`] to any [`Target`]. Publishing, pulling and
//! mirroring are calls of it.

use std::collections::HashSet;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use crate::oci::{Descriptor, Manifest};
use crate::verify::{Verifier, VerifyError};
use crate::{Digest, Exceeded, Limits, Tag};

const PARALLEL_BLOBS: usize = 4;

/// The bytes of a blob, piece by piece.
pub type Chunks<E> = BoxStream<'static, Result<Bytes, E>>;

/// One repository to copy from. What it returns is verified by the caller.
#[async_trait]
pub trait Source<E>: Sync {
    /// The manifest stored under `digest`.
    async fn manifest(&self, digest: &Digest) -> Result<Manifest, E>;

    /// A blob's bytes, from `offset` to its end.
    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<E>, E>;
}

/// One repository to copy to.
#[async_trait]
pub trait Target<E>: Sync {
    /// Whether the blob is there, whole.
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool, E>;

    /// Stores a blob.
    async fn put_blob(&self, blob: &Blob<'_, E>) -> Result<(), E>;

    /// Stores a manifest whose children are all there, and points `tag` at it.
    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<(), E>;
}

/// Is told how far a blob has come, in bytes. The count starts again if the blob does.
pub type Progress<'a> = &'a (dyn Fn(&Descriptor, u64) + Sync);

/// A blob on its way. A target may open it more than once, to try again or to resume.
pub struct Blob<'a, E> {
    source: &'a dyn Source<E>,
    progress: Progress<'a>,
    /// What the bytes must be.
    pub descriptor: &'a Descriptor,
}

impl<'a, E: From<VerifyError> + Send + 'static> Blob<'a, E> {
    /// The verified bytes that follow those `verifier` has seen.
    pub async fn open(&self, verifier: Verifier) -> Result<Chunks<E>, E> {
        let rest = match verifier.seen() {
            offset if offset > 0 && offset >= self.descriptor.size => stream::empty().boxed(),
            offset => self.source.blob(self.descriptor, offset).await?,
        };
        Ok(verifier.stream(rest).boxed())
    }

    /// Reports that the target has taken this many bytes.
    pub fn advance_to(&self, position: u64) {
        (self.progress)(self.descriptor, position);
    }
}

/// What a copy did.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// Blobs that were moved.
    pub copied_blobs: u64,
    /// Their total size.
    pub copied_bytes: u64,
    /// Blobs that the target already had.
    pub skipped_blobs: u64,
}

/// Part of a graph is larger than the limits allow.
#[derive(Debug, thiserror::Error)]
#[error("{digest} is {exceeded}")]
pub struct TooLarge {
    /// The part.
    pub digest: Digest,
    /// The limit.
    pub exceeded: Exceeded,
}

/// Reads the manifest that an index lists as `child`, `depth` indexes down, and verifies it.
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

/// The two ends of a copy.
pub struct Route<'a, E> {
    /// Where the content is.
    pub source: &'a dyn Source<E>,
    /// Where it should be.
    pub target: &'a dyn Target<E>,
    /// What is refused as too large.
    pub limits: &'a Limits,
    /// Who hears of blobs as they move.
    pub progress: Progress<'a>,
}

impl<E: From<VerifyError> + From<TooLarge> + Send + 'static> Route<'_, E> {
    /// Copies `root` and all beneath it: exact bytes, children before parents, and `tag` last.
    pub async fn copy(&self, root: &Manifest, tag: Option<&Tag>) -> Result<Copied, E> {
        let mut copied = Copied::default();
        let (mut seen_manifests, mut seen_blobs) = (HashSet::new(), HashSet::new());
        // The manifests from the root down to the one in hand, each with its next child.
        let mut path = vec![(root.clone(), 0)];
        while let Some((manifest, next)) = path.pop() {
            if let Some(listed) = manifest.children().get(next).cloned() {
                path.push((manifest, next + 1));
                if seen_manifests.insert(listed.digest.clone()) {
                    let depth = path.len() as u64;
                    path.push((child(self.source, &listed, depth, self.limits).await?, 0));
                }
            } else {
                self.copy_blobs(&manifest, &mut seen_blobs, &mut copied).await?;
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

    /// The blob's size, if it had to be moved.
    async fn copy_blob(&self, descriptor: &Descriptor) -> Result<Option<u64>, E> {
        if self.target.has_blob(descriptor).await? {
            return Ok(None);
        }
        let blob = Blob { source: self.source, progress: self.progress, descriptor };
        self.target.put_blob(&blob).await?;
        Ok(Some(descriptor.size))
    }
}
