//! Freeing space on a full disk. A deletion has to be written to the database first, and that takes
//! space too.

use crate::db::{Actor, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::RESERVE_SIZE;

/// How many items one transaction handles. Each time that the disk is full, the next is tried.
const BATCH_SIZES: [usize; 5] = [100, 100, 20, 5, 1];

impl Depot {
    /// Runs work that frees disk space. If the disk is full, this makes room and tries again.
    pub(super) async fn with_disk_reserve<T>(
        &self,
        work: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let mut done = work().await;
        if let Err(Error::DiskFull) = done {
            self.make_room().await?;
            done = work().await;
        }
        self.store.fill_reserve().await;
        done
    }

    /// Calls `write` for each item, in transactions that are small enough for a full disk. Returns
    /// the items for which it returned true. Call this inside [`Self::with_disk_reserve`].
    pub(super) async fn write_in_batches<'a, I>(
        &self,
        actor: Actor<'_>,
        mut items: &'a [I],
        write: impl AsyncFn(&mut Sql<'_>, &I) -> Result<bool>,
    ) -> Result<Vec<&'a I>> {
        let (mut done, mut failures) = (Vec::new(), 0);
        while !items.is_empty() {
            let (batch, rest) = items.split_at(BATCH_SIZES[failures].min(items.len()));
            let write_batch = async |sql: &mut Sql<'_>| {
                let mut written = Vec::new();
                for item in batch {
                    written.extend(write(sql, item).await?.then_some(item));
                }
                Ok(written)
            };
            match self.db.write(actor, write_batch).await {
                Err(Error::DiskFull) if failures + 1 < BATCH_SIZES.len() => {
                    failures += 1;
                    self.make_room().await?;
                }
                written => {
                    done.extend(written?);
                    (items, failures) = (rest, 0);
                }
            }
        }
        Ok(done)
    }

    /// Deletes the reserve file, and has SQLite empty its log so that the log's space is reused.
    ///
    /// Emptying the log makes the database's file grow. If that would take most of the reserve, the
    /// reserve is left for the next write instead.
    async fn make_room(&self) -> Result<()> {
        let had_reserve = self.store.release_reserve().await?;
        let max_growth = if had_reserve { RESERVE_SIZE as u64 / 2 } else { u64::MAX };
        match self.db.checkpoint(&self.folder.database(), max_growth).await {
            Err(Error::DiskFull) => Ok(()),
            done => done,
        }
    }
}
