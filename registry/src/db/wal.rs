//! SQLite's write-ahead log, and the disk space that it takes to empty it.
//!
//! A commit writes only to the log. The database's file grows later, when a checkpoint moves the log
//! into it. If the disk has no room for that, the log cannot be emptied, and soon nothing can be
//! written, not even a deletion.

use std::path::PathBuf;

use super::{Database, Sql};
use crate::error::{Error, Result};

/// The most growth that is left for a later checkpoint. The disk reserve has room for this much.
const MAX_DEFERRED_GROWTH: u64 = 512 << 10;
/// The size of SQLite's page cache, which a commit may still have to write to the log.
const PAGE_CACHE_SIZE: u64 = 2 << 20;

pub(super) struct Wal {
    database: PathBuf,
}

pub(crate) struct WalState {
    /// The size of the log's file.
    pub size: u64,
    /// How much the database's file grows at the next checkpoint.
    pub growth: u64,
}

impl Wal {
    pub(super) fn of(database: PathBuf) -> Self {
        Self { database }
    }

    async fn growth(&self, sql: &mut Sql<'_>) -> Result<u64> {
        let query = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()";
        Ok(sql.number(query, &[]).await?.saturating_sub(fs_err::metadata(&self.database)?.len()))
    }

    /// Commits the open transaction. If that makes the database much larger, it is refused unless
    /// the disk has room, and the room is taken at once.
    pub(super) async fn commit(&self, sql: &mut Sql<'_>) -> Result<()> {
        let growth = self.growth(sql).await?;
        let is_large = growth > MAX_DEFERRED_GROWTH;
        if is_large && fs4::available_space(&self.database)? < growth + PAGE_CACHE_SIZE {
            return Err(Error::DiskFull);
        }
        sql.execute("COMMIT", &[]).await?;
        if is_large && let Err(error) = sql.execute("PRAGMA wal_checkpoint(PASSIVE)", &[]).await {
            tracing::warn!(%error, "cannot move the database's log into its file");
        }
        Ok(())
    }
}

impl Database {
    /// Returns `None` for PostgreSQL.
    pub(crate) async fn wal_state(&self) -> Result<Option<WalState>> {
        let Some(wal) = &self.wal else { return Ok(None) };
        let growth = self.read(async |sql| wal.growth(sql).await).await?;
        let size = wal.database.with_extension("db-wal").metadata().map_or(0, |file| file.len());
        Ok(Some(WalState { size, growth }))
    }

    /// Moves SQLite's log into the database's file. The next write then starts at the beginning of
    /// the log.
    pub(crate) async fn checkpoint(&self) -> Result<()> {
        self.read(async |sql| sql.execute("PRAGMA wal_checkpoint(RESTART)", &[]).await.map(drop))
            .await
    }
}
