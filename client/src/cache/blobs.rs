//! Cached blobs. They are verified whenever they are used. They are also synced to disk, so that
//! after a power cut a connector's tree can be unpacked again without the registry.

use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use mcpdepot_manifests::archive::{self, Entry};
use mcpdepot_manifests::graph::{Blob, Target};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::verify::{Verifier, VerifyError};
use mcpdepot_manifests::{Digest, Tag};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncWriteExt;

use super::error::{CacheError, Result};
use super::{BLOBS, Cache};
use crate::config::{ErrorKind, Explain};
use crate::sys::{blocking, rename, sync_folder, tree, unless_missing};

impl Cache {
    pub(super) fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.path(BLOBS, digest)
    }

    /// Whether the cache has a file of the right size for `blob`. This does not hash the file.
    pub(crate) fn holds(&self, blob: &Descriptor) -> bool {
        self.blob_path(&blob.digest).metadata().is_ok_and(|file| file.len() == blob.size)
    }

    /// Whether the blob's file passes `verifier`.
    pub(super) fn is_blob_intact(
        &self,
        digest: &Digest,
        mut verifier: Verifier,
    ) -> io::Result<bool> {
        let Some(file) = unless_missing(fs_err::File::open(self.blob_path(digest)))? else {
            return Ok(false);
        };
        verifier.update_from(file)?;
        Ok(verifier.finish().is_ok())
    }

    /// Reads a manifest or a config. Returns `None` if it is missing or does not match its digest.
    pub(crate) fn document(&self, digest: &Digest) -> Result<Option<Vec<u8>>> {
        let Some(file) = unless_missing(fs_err::File::open(self.blob_path(digest)))? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        file.take(self.limits.document_size().max()).read_to_end(&mut bytes)?;
        Ok(Verifier::for_digest(digest).check(&bytes).is_ok().then_some(bytes))
    }

    pub(crate) fn cached_manifest(&self, digest: &Digest) -> Result<Option<Manifest>> {
        let parse = |bytes| Manifest::parse(bytes, None, digest.algorithm());
        Ok(self.document(digest)?.map(parse).transpose()?)
    }

    pub(super) fn keep_temporary_blob(&self, file: TempPath, digest: &Digest) -> io::Result<()> {
        // On Windows, `keep` clears the attribute that makes backup programs skip a temporary file.
        self.keep_blob(&file.keep()?, digest)
    }

    /// Moves a verified `file` into place as the blob `digest`.
    fn keep_blob(&self, file: &Path, digest: &Digest) -> io::Result<()> {
        if !self.is_durable {
            return rename(file, self.blob_path(digest));
        }
        // Windows syncs only a file that is open for writing.
        fs_err::File::options().write(true).open(file)?.sync_all()?;
        rename(file, self.blob_path(digest))?;
        sync_folder(&self.root.join(BLOBS))
    }

    pub(crate) fn remove_blob(&self, digest: &Digest) -> io::Result<()> {
        unless_missing(fs_err::remove_file(self.blob_path(digest))).map(drop)
    }

    /// Packs `entries` of `folder` into a layer, and returns its digest, its size and the temporary
    /// file that holds it.
    pub(crate) fn pack_layer(
        &self,
        folder: &Path,
        entries: &[Entry],
    ) -> Result<(Digest, u64, TempPath)> {
        let mut file = NamedTempFile::new_in(self.tmp()?)?;
        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let packed = archive::pack(&tree::open(folder)?, entries, &mut file, threads, &self.limits);
        let (digest, size) = packed.map_err(CacheError::Pack)?;
        Ok((digest, size, file.into_temp_path()))
    }

    /// Downloads the part of a blob that the file `partial` does not have yet, and appends it.
    async fn download<E>(&self, blob: &Blob<'_, E>, partial: &Path) -> Result<(), E>
    where
        E: From<io::Error> + From<VerifyError> + Send + 'static,
    {
        let (mut verifier, path) = (Verifier::new(blob.descriptor), partial.to_owned());
        let (file, verifier) = blocking(move || {
            let mut file =
                fs_err::File::options().read(true).append(true).create(true).open(path)?;
            verifier.update_from(&mut file)?;
            io::Result::Ok((file, verifier))
        })
        .await?;

        let mut file = fs_err::tokio::File::from_std(file);
        let mut position = verifier.seen();
        let mut chunks = blob.open(verifier).await?;
        let note_if_full = |error: &io::Error| {
            let is_full =
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded);
            self.is_disk_full.fetch_or(is_full, Ordering::Relaxed);
        };
        let written = async {
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk).await.inspect_err(note_if_full)?;
                position += chunk.len() as u64;
                blob.advance_to(position);
            }
            Ok(())
        };
        let written = written.await;
        file.flush().await.inspect_err(note_if_full)?;
        written
    }

    /// Stores a manifest. Its name is recorded separately, once the connector is unpacked.
    pub(crate) fn save_manifest(&self, manifest: &Manifest) -> Result<()> {
        if self.document(manifest.digest())?.is_none() {
            let file = tempfile::NamedTempFile::new_in(self.tmp()?)?;
            fs_err::write(file.path(), manifest.as_str())?;
            self.keep_temporary_blob(file.into_temp_path(), manifest.digest())?;
        }
        Ok(())
    }
}

#[async_trait]
impl<E> Target<E> for Cache
where
    E: Explain + From<CacheError> + From<io::Error> + From<VerifyError>,
{
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool, E> {
        let (digest, verifier) = (blob.digest.clone(), Verifier::new(blob));
        Ok(self.with(move |cache| cache.is_blob_intact(&digest, verifier)).await?)
    }

    /// Downloads a blob into the cache. If the download fails or is killed, the partial file is
    /// kept, and the next download resumes from it.
    async fn put_blob(&self, blob: &Blob<'_, E>) -> Result<(), E> {
        let digest = &blob.descriptor.digest;
        let (partial, _lock) = self.claim_download(digest).await?;
        if Target::<E>::has_blob(self, blob.descriptor).await? {
            return Ok(());
        }
        loop {
            let resumed = partial.metadata().is_ok_and(|file| file.len() > 0);
            match self.download(blob, &partial).await {
                Ok(()) => {
                    let digest = digest.clone();
                    return Ok(self.with(move |cache| cache.keep_blob(&partial, &digest)).await?);
                }
                Err(mismatch) if mismatch.explain().kind == ErrorKind::Integrity => {
                    fs_err::remove_file(&partial)?;
                    // If this download was resumed, the earlier part may have been corrupt, so try
                    // again from the start.
                    if !resumed {
                        return Err(mismatch);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn put_manifest(&self, manifest: &Manifest, _: Option<&Tag>) -> Result<(), E> {
        Ok(self.save_manifest(manifest)?)
    }

    /// On a full disk, the space matters more than being able to resume.
    async fn clean_up(&self) {
        if self.is_disk_full.swap(false, Ordering::Relaxed) {
            self.remove_leftovers(Duration::ZERO, 0);
        }
    }
}
