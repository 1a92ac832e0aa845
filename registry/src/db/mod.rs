//! The database. All SQL is in this module, as methods of [`Sql`], one file for each subject.

mod accounts;
mod blobs;
mod catalogue;
mod changes;
mod feed;
mod garbage;
mod indexing;
mod keys;
mod manifests;
mod namespaces;
mod query;
mod tags;
mod uploads;

use std::path::Path;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::MigrateError;
use sqlx::{AnyConnection, AnyPool};

pub(crate) use self::blobs::BlobRow;
pub(crate) use self::catalogue::{Hit, Order, Release, VersionFilter, Who};
pub(crate) use self::changes::Change;
pub(crate) use self::feed::FeedRow;
pub(crate) use self::indexing::Passage;
pub(crate) use self::manifests::{PartKind, StoredManifest};
pub(crate) use self::namespaces::Standing;
use crate::StartError;
use crate::error::Result;
use crate::folder::DataFolder;

const READERS: u32 = 4;
const READER_SETUP: &str = "PRAGMA query_only = ON";
const WRITER_SETUP: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON";

pub(crate) struct Database {
    readers: AnyPool,
    /// One connection, so that writers queue here and not on SQLite's busy handler.
    writer: AnyPool,
}

impl Database {
    /// Opens the folder's database and brings its schema up to date.
    pub(crate) async fn open(folder: &DataFolder) -> Result<Self, StartError> {
        let writer = pool(&folder.database(), 1, WRITER_SETUP)?;
        if let Err(error) = mcpdepot_migrations::sqlite().run(&writer).await {
            writer.close().await;
            return Err(match error {
                MigrateError::VersionMissing(_) => StartError::Newer(folder.path().to_owned()),
                error => StartError::Database(error.into()),
            });
        }
        Ok(Self { readers: pool(&folder.database(), READERS, READER_SETUP)?, writer })
    }

    /// Writes a consistent copy of the database to the empty file `to`, and opens it for reading.
    pub(crate) async fn snapshot(from: &Path, to: &Path) -> Result<Self> {
        // `query_only` forbids this statement, and the writer has other work to do.
        let source = pool(from, 1, "PRAGMA synchronous = OFF")?;
        let copy = sqlx::query("VACUUM INTO $1").bind(file_url(to)?);
        let copied = copy.execute(&source).await;
        source.close().await;
        copied?;
        let readers = pool(to, 1, READER_SETUP)?;
        Ok(Self { writer: readers.clone(), readers })
    }

    /// Runs queries that change nothing.
    pub(crate) async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.readers.acquire().await?;
        work(&mut Sql { connection: &mut connection, changes: Vec::new() }).await
    }

    /// The one way to write: a transaction, which also logs each change it records as `actor`'s.
    /// When this returns, the write survives a crash.
    pub(crate) async fn write<T>(
        &self,
        actor: &str,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut transaction = self.writer.begin_with("BEGIN IMMEDIATE").await?;
        let mut sql = Sql { connection: &mut transaction, changes: Vec::new() };
        let value = work(&mut sql).await?;
        sql.append_changes(actor).await?;
        transaction.commit().await?;
        Ok(value)
    }

    pub(crate) async fn close(&self) {
        self.readers.close().await;
        self.writer.close().await;
    }
}

fn file_url(path: &Path) -> Result<String> {
    let url = url::Url::from_file_path(path);
    Ok(url.map_err(|()| std::io::Error::other("the database's path is not absolute"))?.into())
}

fn pool(file: &Path, connections: u32, setup: &'static str) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let url = format!("{}?mode=rwc", file_url(file)?.replacen("file:", "sqlite:", 1));
    let pool = AnyPoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        // Reopening may need room on the disk, and reads must go on when there is none.
        .idle_timeout(None)
        .max_lifetime(None)
        .after_connect(move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
        });
    Ok(pool.connect_lazy(&url)?)
}

/// A connection, within one call of [`Database::read`] or [`Database::write`].
pub(crate) struct Sql<'c> {
    connection: &'c mut AnyConnection,
    changes: Vec<Change>,
}

impl Sql<'_> {
    /// Fails if the database cannot be read.
    pub(crate) async fn ping(&mut self) -> Result<()> {
        self.exists("SELECT 1 FROM secrets LIMIT 1", &[]).await.map(drop)
    }
}
