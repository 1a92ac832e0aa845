//! The reserve: a file that holds some disk space. On a full disk, shrinking it frees enough for the
//! database to record a deletion.

use std::io::{self, Write};

use super::{Store, unless_missing};
use crate::sys::blocking;

const RESERVE: &str = "reserve";
pub(crate) const RESERVE_SIZE: u64 = 2 << 20;

impl Store {
    pub(crate) fn reserve_size(&self) -> u64 {
        self.root.join(RESERVE).metadata().map_or(0, |file| file.len())
    }

    /// Brings the reserve to its full size, or as near to that as the disk allows. This only adds to
    /// the file, so that no other writer can take the space that it has.
    pub(crate) async fn fill_reserve(&self) {
        let missing = RESERVE_SIZE.saturating_sub(self.reserve_size());
        let path = self.root.join(RESERVE);
        let append = move || {
            fs_err::File::options()
                .append(true)
                .create(true)
                .open(path)?
                .write_all(&padding(missing))
        };
        if missing > 0
            && let Err(error) = blocking(append).await
        {
            tracing::warn!(%error, "cannot fill the file that reserves disk space for deletions");
        }
    }

    /// Empties the reserve if the disk has no room for another one.
    pub(crate) fn release_reserve_if_full(&self) -> io::Result<()> {
        let trial = tempfile::tempfile_in(&self.root);
        match trial.and_then(|mut file| file.write_all(&padding(RESERVE_SIZE))) {
            Ok(()) => Ok(()),
            Err(_) => self.shrink_reserve_to(0),
        }
    }

    /// Frees all but `size` bytes of the reserve.
    pub(crate) fn shrink_reserve_to(&self, size: u64) -> io::Result<()> {
        let file =
            unless_missing(fs_err::File::options().write(true).open(self.root.join(RESERVE)))?;
        file.filter(|_| size < self.reserve_size()).map_or(Ok(()), |file| file.set_len(size))
    }
}

/// The reserve's bytes. They are random, so that they take up their full size on a compressing file
/// system too.
fn padding(size: u64) -> Vec<u8> {
    let mut padding = vec![0; size as usize];
    getrandom::fill(&mut padding).expect("the operating system gives random bytes");
    padding
}
