//! The cache's temporary files: each process's scratch folder, and the partial downloads that the
//! next pull resumes.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcpdepot_manifests::Digest;

use super::{Cache, TMP, digest_of};
use crate::sys::scratch::{self, Scratch};
use crate::sys::tree;

const SCRATCH_PREFIX: &str = "own-";
const PARTIAL: &str = "partial";
/// The name of the job of downloading a blob.
const DOWNLOAD: &str = "download";
/// A pull stops waiting for another one's download if that has received nothing for this long.
const STALL_TIME: Duration = Duration::from_secs(5);

impl Cache {
    /// The folder for temporary files. It is on the same file system as the rest of the cache, and
    /// is removed with the last clone of this handle.
    pub(crate) fn tmp(&self) -> io::Result<&Path> {
        if let Some(scratch) = self.scratch.get() {
            return Ok(scratch.path());
        }
        let new = Scratch::new(&self.root.join(TMP), SCRATCH_PREFIX)?;
        Ok(self.scratch.get_or_init(|| new).path())
    }

    /// Waits for the right to download `blob`, and returns the file to write to, with its lock.
    ///
    /// If the holder has stalled, those who wait move on to a second file, which one of them gets.
    /// If that one stalls too, each uses a file of its own.
    pub(super) async fn claim_download(
        &self,
        blob: &Digest,
    ) -> io::Result<(PathBuf, Option<File>)> {
        for key in [blob.clone(), Digest::of(format!("second {blob}").as_bytes())] {
            let partial = self.path(TMP, &key).with_extension(PARTIAL);
            let progress = || partial.metadata().map_or(0, |file| file.len());
            if let Some(lock) = self.lock_job((&key, DOWNLOAD), STALL_TIME, progress).await? {
                return Ok((partial, Some(lock)));
            }
        }
        Ok((self.tmp()?.join(blob.hex()), None))
    }

    /// Removes what interrupted commands have left. Partial downloads are kept if they are younger
    /// than `max_age`, the newest first, until they add up to `max_size`. A failure is ignored,
    /// since the cache works without this.
    pub(super) fn remove_leftovers(&self, max_age: Duration, mut max_size: u64) {
        scratch::remove_abandoned(&self.root.join(TMP), SCRATCH_PREFIX);
        let measure = |path: PathBuf| {
            let file = path.symlink_metadata().ok()?;
            Some((file.modified().ok()?.elapsed().unwrap_or_default(), file.len(), path))
        };
        let mut all: Vec<_> = self.entries(TMP).into_iter().flatten().filter_map(measure).collect();
        all.sort();
        for (age, size, path) in all {
            let is_partial = path.extension().is_some_and(|extension| extension == PARTIAL);
            match digest_of(&path).filter(|_| is_partial) {
                Some(_) if age < max_age && size <= max_size => max_size -= size,
                Some(blob) => {
                    if let Ok(Some(_unused)) = self.try_lock_job(&blob, DOWNLOAD) {
                        drop(tree::remove(&path));
                    }
                }
                // Earlier releases put their temporary files right here, and did not lock them.
                None if is_unlocked_kind(&path) && age > Duration::from_hours(24) => {
                    drop(tree::remove(&path))
                }
                None => {}
            }
        }
    }
}

fn is_unlocked_kind(path: &Path) -> bool {
    !path.file_name().unwrap_or_default().to_string_lossy().starts_with(SCRATCH_PREFIX)
}
