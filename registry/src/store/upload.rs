//! An upload's file on this server's disk.

use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use super::READ_SIZE;
use super::batches::BATCH;
use crate::sys::{blocking, sync_folder};

/// So much of an upload stays in the kernel's cache. A layer is read again when its manifest comes,
/// and most are short.
const MAX_CACHED_BYTES: u64 = 8 << 20;

/// A blob that is still being written. It stays readable once it has been committed.
#[derive(Clone)]
pub(crate) struct GrowingBlob(pub(super) Arc<std::fs::File>);

impl GrowingBlob {
    /// Some of what has been written past `offset`, which may be nothing yet.
    pub(crate) async fn read_from(&self, offset: u64) -> io::Result<Bytes> {
        let file = Arc::clone(&self.0);
        blocking(move || {
            let mut chunk =
                vec![0; READ_SIZE.min(file.metadata()?.len().saturating_sub(offset)) as usize];
            file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
        })
        .await
    }
}

/// An upload's file, locked against other requests.
pub(crate) struct UploadFile {
    pub(super) file: Arc<fs_err::File>,
    /// Whether it is only on its way to a bucket, and goes with the request.
    pub(super) is_temporary: bool,
    /// As it is for most uploads, which come in one request.
    pub was_empty: bool,
}

impl Drop for UploadFile {
    fn drop(&mut self) {
        if self.is_temporary {
            // If this fails, collection clears it.
            drop(std::fs::remove_file(self.path()));
        }
    }
}

impl UploadFile {
    /// For use as a temporary file, which collection clears if a crash leaves it behind.
    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) async fn delete(mut self) -> io::Result<()> {
        self.is_temporary = false;
        self.with(|file| fs_err::remove_file(file.path())).await
    }

    /// Cuts off whatever lies past `size`, and returns false if the file is shorter than that.
    /// With a `size` of zero it is for before anything is added.
    pub(super) async fn rewind_to(&self, size: u64) -> io::Result<bool> {
        if size == 0 && self.was_empty {
            return Ok(true);
        }
        self.with(move |mut file| {
            if file.metadata()?.len() < size {
                return Ok(false);
            }
            file.set_len(size)?;
            file.seek(io::SeekFrom::End(0)).map(|_| true)
        })
        .await
    }

    /// A verifier for `digest` that has seen all that the file holds.
    pub(crate) async fn verifier(&self, digest: &Digest) -> io::Result<Verifier> {
        let mut verifier = Verifier::of_any_size(digest);
        self.with(move |mut file| {
            file.rewind()?;
            verifier.absorb(file).map(|()| verifier)
        })
        .await
    }

    /// Starts at once, so that the caller can hash the bytes meanwhile.
    pub(crate) fn append(&self, bytes: Bytes) -> impl Future<Output = io::Result<()>> + use<> {
        let (file, is_kept) = (Arc::clone(&self.file), !self.is_temporary);
        blocking(move || {
            let bypass_cache =
                is_kept && bytes.len() == BATCH && (&*file).stream_position()? >= MAX_CACHED_BYTES;
            let written = if bypass_cache { write_uncached(&file, &bytes)? } else { 0 };
            (&*file).write_all(&bytes[written..])
        })
    }

    /// Makes what was appended survive a crash.
    pub(super) async fn sync(&self) -> io::Result<()> {
        self.with(|file| {
            file.sync_all()?;
            file.path().parent().map_or(Ok(()), sync_folder)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&fs_err::File) -> T + Send + 'static,
    ) -> T {
        let file = Arc::clone(&self.file);
        blocking(move || work(&file)).await
    }
}

/// Writes as much as the file system takes past the kernel's cache, which may be nothing. That
/// spares the processor most of its work, crowds nothing out, and leaves little for the last sync.
#[cfg(target_os = "linux")]
fn write_uncached(mut file: &fs_err::File, bytes: &[u8]) -> io::Result<usize> {
    use rustix::fs::{OFlags, fcntl_setfl};
    if fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return Ok(0);
    }
    // If the cause is a real one, the ordinary write that follows reports it.
    let written = file.write(bytes).unwrap_or(0);
    fcntl_setfl(file, OFlags::empty())?;
    Ok(written)
}

#[cfg(not(target_os = "linux"))]
fn write_uncached(_: &fs_err::File, _: &[u8]) -> io::Result<usize> {
    Ok(0)
}
