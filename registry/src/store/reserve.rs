//! The reserve: a file that holds some disk space, for use when the disk is full.

use std::io;

use super::{Store, unless_missing};

const RESERVE: &str = "reserve";
pub(crate) const RESERVE_SIZE: usize = 1 << 20;

impl Store {
    /// Creates the reserve file if it is missing. On a full disk, deleting that file frees enough
    /// space for the database to record a deletion.
    pub(crate) async fn fill_reserve(&self) {
        let path = self.root.join(RESERVE);
        if !path.metadata().is_ok_and(|file| file.len() == RESERVE_SIZE as u64)
            && let Err(error) = fs_err::tokio::write(path, padding()).await
        {
            tracing::warn!(%error, "cannot create the file that reserves disk space for deletions");
        }
    }

    /// Deletes the reserve file if the disk has no room for another one.
    pub(crate) async fn release_reserve_if_full(&self) -> io::Result<()> {
        let trial = tempfile::tempfile_in(&self.root);
        if trial.and_then(|mut file| io::Write::write_all(&mut file, &padding())).is_err() {
            self.release_reserve().await?;
        }
        Ok(())
    }

    /// Deletes the reserve file, and returns whether there was one.
    pub(crate) async fn release_reserve(&self) -> io::Result<bool> {
        Ok(unless_missing(fs_err::tokio::remove_file(self.root.join(RESERVE)).await)?.is_some())
    }
}

/// The reserve's bytes. They are random, so that they take up their full size on a compressing file
/// system too.
fn padding() -> Vec<u8> {
    let mut padding = vec![0; RESERVE_SIZE];
    getrandom::fill(&mut padding).expect("the operating system gives random bytes");
    padding
}
