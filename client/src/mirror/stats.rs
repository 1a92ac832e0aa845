//! A wrapper around the target that counts what is written to it. It transfers each blob only once,
//! even if several repositories have that blob. In a dry run, it writes nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use mcpdepot_manifests::graph::{Blob, Target};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::{Digest, Repository, Tag};
use serde::Serialize;

use super::error::{MirrorError, Result};
use super::repository::MirrorRepository;

/// What one run did, or in a dry run would do.
#[derive(Default, Serialize)]
pub(crate) struct Summary {
    pub copied_blobs: u64,
    pub copied_bytes: u64,
    /// The number of blobs that were not transferred because the target already had them.
    pub skipped_blobs: u64,
    /// Each name on the target with what happened to it: `copied`, `attached`, `yanked`, `revoked`,
    /// `restored` or `removed`.
    pub changes: BTreeMap<String, &'static str>,
    /// Each name on the source that could not be mirrored, with the cause.
    pub failures: BTreeMap<String, String>,
}

/// A repository on the target that is known to have a blob. The lock is held while the blob is
/// being uploaded.
type BlobLocation = Arc<tokio::sync::Mutex<Option<Repository>>>;

#[derive(Default)]
pub(super) struct Stats {
    pub dry_run: bool,
    summary: Mutex<Summary>,
    blobs: Mutex<HashMap<Digest, BlobLocation>>,
}

impl Stats {
    pub(super) fn new(dry_run: bool) -> Self {
        Self { dry_run, ..Self::default() }
    }

    pub(super) fn summary(&self) -> MutexGuard<'_, Summary> {
        self.summary.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn location(&self, digest: &Digest) -> BlobLocation {
        Arc::clone(
            self.blobs
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(digest.clone())
                .or_default(),
        )
    }
}

pub(super) struct CountingTarget<'a> {
    pub stats: &'a Stats,
    pub endpoint: &'a dyn MirrorRepository,
    pub repository: &'a Repository,
}

#[async_trait]
impl Target<MirrorError> for CountingTarget<'_> {
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool> {
        let has = self.endpoint.has_blob(blob).await?;
        if has {
            self.stats
                .location(&blob.digest)
                .lock()
                .await
                .get_or_insert_with(|| self.repository.clone());
            self.stats.summary().skipped_blobs += 1;
        }
        Ok(has)
    }

    async fn put_blob(&self, blob: &Blob<'_, MirrorError>) -> Result<()> {
        let Descriptor { digest, size, .. } = blob.descriptor;
        let slot = self.stats.location(digest);
        let mut location = slot.lock().await;
        if let Some(repository) = location.clone() {
            // Release the lock, so that several repositories can mount the blob at the same time.
            drop(location);
            if self.stats.dry_run || self.endpoint.mount_blob(digest, &repository).await {
                self.stats.summary().skipped_blobs += 1;
                return Ok(());
            }
            location = slot.lock().await;
        }
        if !self.stats.dry_run {
            self.endpoint.put_blob(blob).await?;
        }
        *location = Some(self.repository.clone());
        let mut summary = self.stats.summary();
        summary.copied_blobs += 1;
        summary.copied_bytes += size;
        Ok(())
    }

    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<()> {
        if self.stats.dry_run { Ok(()) } else { self.endpoint.put_manifest(manifest, tag).await }
    }

    async fn clean_up(&self) {
        self.endpoint.clean_up().await;
    }
}
