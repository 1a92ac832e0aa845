//! An upload's file on this server's disk.

use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use super::READ_SIZE;
use crate::blocking;
use crate::folder::sync_folder;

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
    pub(super) is_passing: bool,
    /// As it is for most uploads, which come in one request.
    pub(super) was_empty: bool,
}

impl Drop for UploadFile {
    fn drop(&mut self) {
        if self.is_passing {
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
        self.is_passing = false;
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

    /// Starts at once, so that the caller can gather the next bytes meanwhile.
    pub(crate) fn append(
        &self,
        chunks: Vec<Bytes>,
    ) -> impl Future<Output = io::Result<()>> + use<> {
        let (file, is_kept) = (Arc::clone(&self.file), !self.is_passing);
        blocking(move || {
            chunks.iter().try_for_each(|chunk| (&*file).write_all(chunk))?;
            if is_kept {
                start_writing_out(&file, chunks.iter().map(|chunk| chunk.len() as u64).sum())?;
            }
            Ok(())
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

/// Has the disk begin on each stretch that the last `added` bytes have completed, so that the sync
/// at the end finds little to do. Linux does that on this advice, and drops the pages that are
/// written already. So a long upload uses the same memory again, and crowds nothing out of the cache.
#[cfg(target_os = "linux")]
fn start_writing_out(mut file: &fs_err::File, added: u64) -> io::Result<()> {
    const STRETCH: u64 = 4 << 20;
    const KEPT: u64 = 16 << 20;
    let end = file.stream_position()?;
    let [from, to] = [end.saturating_sub(added), end].map(|at| at - at % STRETCH);
    if to > from {
        // A layer is read again when its manifest comes, and most are short.
        let from = if from < KEPT { from } else { from - KEPT };
        let length = std::num::NonZeroU64::new(to - from);
        rustix::fs::fadvise(file, from, length, rustix::fs::Advice::DontNeed)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn start_writing_out(_: &fs_err::File, _: u64) -> io::Result<()> {
    Ok(())
}
