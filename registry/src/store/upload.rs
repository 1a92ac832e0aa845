//! An upload's file on this server's disk.

use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use super::READ_SIZE;
use super::batches::BATCH;
use crate::sys::{blocking, read_exact_at, sync_folder};

/// This much of the start of an upload is written through the kernel's page cache. A layer is read
/// again when its manifest arrives, and most layers are smaller than this.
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
            read_exact_at(&file, &mut chunk, offset).map(|()| chunk.into())
        })
        .await
    }
}

/// An upload's file, locked against other requests.
pub(crate) struct UploadFile {
    pub(super) file: Arc<fs_err::File>,
    /// Whether the file only holds data on its way to a bucket. Such a file is deleted when the
    /// request ends.
    pub(super) is_temporary: bool,
    /// Whether the file was empty when it was locked. That is the usual case, since most uploads
    /// come in one request.
    pub was_empty: bool,
}

/// An upload's file that is ready to become a blob.
pub(crate) struct SyncedFile(pub(super) UploadFile);

pub(crate) struct Writer {
    file: Arc<fs_err::File>,
    is_kept: bool,
}

impl Writer {
    pub(crate) fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut file = &*self.file;
        let bypass_cache =
            self.is_kept && bytes.len() == BATCH && file.stream_position()? >= MAX_CACHED_BYTES;
        let written = if bypass_cache { write_uncached(file, bytes)? } else { 0 };
        file.write_all(&bytes[written..])
    }
}

impl Drop for UploadFile {
    fn drop(&mut self) {
        if self.is_temporary {
            // If this fails, garbage collection removes the file.
            drop(std::fs::remove_file(self.path()));
        }
    }
}

impl UploadFile {
    /// The file's path, for use as a temporary file. Garbage collection removes it if a crash
    /// leaves it behind.
    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(crate) async fn delete(mut self) -> io::Result<()> {
        self.is_temporary = false;
        self.with(|file| fs_err::remove_file(file.path())).await
    }

    /// Truncates the file to `size`, and returns false if it is shorter than that. Pass a `size` of
    /// zero only before anything has been appended.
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
        let mut verifier = Verifier::for_digest(digest);
        self.with(move |mut file| {
            file.rewind()?;
            verifier.update_from(file).map(|()| verifier)
        })
        .await
    }

    /// Appends `bytes`. The write starts before the future is awaited, so that the caller can hash
    /// the bytes meanwhile.
    pub(crate) fn append(&self, bytes: Bytes) -> impl Future<Output = io::Result<()>> + use<> {
        let mut writer = self.writer();
        blocking(move || writer.append(&bytes))
    }

    /// Returns a handle through which another thread can append to the file.
    pub(crate) fn writer(&self) -> Writer {
        Writer { file: Arc::clone(&self.file), is_kept: !self.is_temporary }
    }

    /// Syncs the finished file's content, unless it is only on its way to a bucket.
    pub(crate) async fn finish(self) -> io::Result<SyncedFile> {
        if !self.is_temporary {
            self.with(fs_err::File::sync_all).await?;
        }
        Ok(SyncedFile(self))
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

/// Writes with direct I/O, bypassing the page cache, and returns how many bytes the file system
/// accepted, which may be none. This uses far less CPU, evicts nothing from the cache, and leaves
/// little for the final sync to do.
#[cfg(target_os = "linux")]
fn write_uncached(mut file: &fs_err::File, bytes: &[u8]) -> io::Result<usize> {
    use rustix::fs::{OFlags, fcntl_setfl};
    if fcntl_setfl(file, OFlags::DIRECT).is_err() {
        return Ok(0);
    }
    // Ignore an error here. If it is not specific to direct I/O, the ordinary write that follows
    // reports it.
    let written = file.write(bytes).unwrap_or(0);
    fcntl_setfl(file, OFlags::empty())?;
    Ok(written)
}

#[cfg(not(target_os = "linux"))]
fn write_uncached(_: &fs_err::File, _: &[u8]) -> io::Result<usize> {
    Ok(0)
}
