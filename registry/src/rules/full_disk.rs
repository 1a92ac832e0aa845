//! Freeing space on a full disk. A deletion has to be written to the database first, and that takes
//! space too.

use crate::db::{Actor, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::RESERVE_SIZE;

/// How many items one transaction handles. If it fails although room has just been made, the next
/// size is used from then on.
const BATCH_SIZES: [usize; 4] = [100, 20, 5, 1];
/// The part of the reserve that is not given to SQLite's log, so that the database can still grow.
const KEPT_FOR_GROWTH: u64 = RESERVE_SIZE / 2;

impl Depot {
    /// Runs work that frees disk space. If the disk is full, this makes room and tries again.
    pub(super) async fn with_disk_reserve<T>(
        &self,
        work: impl AsyncFn() -> Result<T>,
    ) -> Result<T> {
        let in_use = self.reserve_users.read().await;
        let mut done = work().await;
        if let Err(Error::DiskFull) = done {
            self.make_room().await?;
            done = work().await;
        }
        drop(in_use);
        // Only the last to finish fills the reserve, which would take the room that the others need.
        if let Ok(_alone) = self.reserve_users.try_write() {
            self.store.fill_reserve().await;
        }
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
        let (mut done, mut level, mut is_retry) = (Vec::new(), 0, false);
        while !items.is_empty() {
            let (batch, rest) = items.split_at(BATCH_SIZES[level].min(items.len()));
            let write_batch = async |sql: &mut Sql<'_>| {
                let mut written = Vec::new();
                for item in batch {
                    written.extend(write(sql, item).await?.then_some(item));
                }
                Ok(written)
            };
            match self.db.write(actor, write_batch).await {
                Err(Error::DiskFull) if !is_retry || level + 1 < BATCH_SIZES.len() => {
                    (level, is_retry) = (level + usize::from(is_retry), true);
                    self.make_room().await?;
                }
                written => {
                    done.extend(written?);
                    (items, is_retry) = (rest, false);
                }
            }
        }
        Ok(done)
    }

    /// Has SQLite empty its log so that the log's space is reused, and frees a part of the reserve.
    ///
    /// The log takes all the space that it is given, and emptying it makes the database's file grow.
    /// If the log got the whole reserve, it could therefore never be emptied again.
    async fn make_room(&self) -> Result<()> {
        let Some(log) = self.db.wal_state().await? else {
            return Ok(self.store.shrink_reserve_to(0)?);
        };
        let left = self.store.reserve_size().saturating_sub(log.growth);
        self.store.shrink_reserve_to(left)?;
        match self.db.checkpoint().await {
            Err(Error::DiskFull) => {}
            done => done?,
        }
        // The reserve may not have been full. A log that is small still gets half of what is left.
        let kept = if log.size < left / 2 { left / 2 } else { left };
        Ok(self.store.shrink_reserve_to(kept.min(KEPT_FOR_GROWTH))?)
    }
}
