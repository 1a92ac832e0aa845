//! Opening SQLite or PostgreSQL. The few other places where the two differ check the [`Dialect`].

use std::path::Path;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AnyPool, Connection};

use super::wal::Wal;
use super::write::{CONCURRENT_WRITES, WriteQueue};
use super::{Database, Generations};
use crate::error::{Error, Result, StartError};
use crate::folder::DataFolder;
use crate::settings::DatabaseUrl;

const SQLITE_READERS: u32 = 4;
const SQLITE_READER: &str = "PRAGMA query_only = ON";
const SQLITE_WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY";

const POSTGRES_READERS: u32 = 16;
/// One is for the queue of writers, and the spare ones stand in for those that the pool is checking.
const POSTGRES_WRITERS: u32 = CONCURRENT_WRITES + 4;
/// The settings of each PostgreSQL connection.
/// - The timeouts keep a server that freezes in a transaction from blocking other writers for long.
/// - `read committed` lets a write see everything that was committed while it waited for the lock.
/// - Merge joins are off because they read each index from its start, even for a page in the
///   middle.
const POSTGRES_SETUP: &str = "SET idle_in_transaction_session_timeout = '10s'; SET statement_timeout = '10s'; \
                              SET default_transaction_isolation = 'read committed'; SET client_min_messages = error; \
                              SET enable_mergejoin = off";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// Waits for the result of a query. PostgreSQL gets a timeout, since a database across a
    /// network may never answer.
    pub(super) async fn wait<T>(self, answer: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        if self == Self::Sqlite {
            return Ok(answer.await?);
        }
        let timed_out = |_| Error::Unavailable("the database does not answer".into());
        Ok(tokio::time::timeout(QUERY_TIMEOUT, answer).await.map_err(timed_out)??)
    }
}

impl Database {
    /// Opens the folder's database and brings its schema up to date.
    pub(crate) async fn open(folder: &DataFolder) -> Result<Self, StartError> {
        let writer = sqlite(&folder.database(), 1, SQLITE_WRITER)?;
        migrate(&writer, &mcpdepot_migrations::sqlite(), || {
            StartError::Newer(folder.path().to_owned())
        })
        .await?;
        let readers = sqlite(&folder.database(), SQLITE_READERS, SQLITE_READER)?;
        let wal = Some(Wal::of(folder.database()).into());
        Ok(Self { wal, ..Self::of(Dialect::Sqlite, readers, writer) })
    }

    /// Connects to PostgreSQL and brings its schema up to date.
    pub(crate) async fn connect(url: &DatabaseUrl) -> Result<Self, StartError> {
        sqlx::any::install_default_drivers();
        let failed = |error: sqlx::Error| {
            let reported = error.as_database_error().map(|error| error.message().to_owned());
            let mut message = reported.unwrap_or_else(|| error.to_string());
            // sqlx's `Any` driver always sends this parameter.
            if message.contains("extra_float_digits") {
                message +=
                    "; in pgbouncer.ini, set `ignore_startup_parameters = extra_float_digits`";
            }
            StartError::Database(message.into())
        };
        // Connect once without a pool first, because a pool reports only a timeout and hides the
        // cause.
        let first =
            tokio::time::timeout(QUERY_TIMEOUT, sqlx::AnyConnection::connect(url.expose())).await;
        drop(first.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(failed)?.close().await);
        let without_timeouts =
            AnyPoolOptions::new().max_connections(1).connect_lazy(url.expose()).map_err(failed)?;
        migrate(&without_timeouts, &mcpdepot_migrations::postgres(), || StartError::NewerDatabase)
            .await?;
        without_timeouts.close().await;

        let postgres = |connections| {
            let options = options(connections, POSTGRES_SETUP)
                .acquire_timeout(CONNECT_TIMEOUT)
                .before_acquire(|connection, known| {
                    Box::pin(async move {
                        Ok(known.idle_for < Duration::from_secs(1)
                            || ping_with_timeout(connection).await?)
                    })
                })
                .after_release(|connection, _| Box::pin(ping_with_timeout(connection)));
            options.connect_lazy(url.expose()).map_err(failed)
        };
        Ok(Self::of(Dialect::Postgres, postgres(POSTGRES_READERS)?, postgres(POSTGRES_WRITERS)?))
    }

    /// Writes a consistent copy of a SQLite database to the empty file `to`, and opens it for reading.
    pub(crate) async fn snapshot(from: &Path, to: &Path) -> Result<Self> {
        // This needs its own connection: the readers' `query_only` forbids `VACUUM INTO`, and using
        // the writer would block writes.
        let source = sqlite(from, 1, "PRAGMA synchronous = OFF")?;
        let copied = sqlx::query("VACUUM INTO $1").bind(file_url(to)?).execute(&source).await;
        source.close().await;
        copied?;
        let readers = sqlite(to, SQLITE_READERS, SQLITE_READER)?;
        Ok(Self::of(Dialect::Sqlite, readers.clone(), readers))
    }

    fn of(dialect: Dialect, readers: AnyPool, writer: AnyPool) -> Self {
        let (write_queue, generations) = (WriteQueue::new(), Generations::new().into());
        Self {
            dialect,
            readers,
            first_reader: Default::default(),
            writer,
            write_queue,
            generations,
            wal: None,
        }
    }
}

/// Checks a connection, which the pool drops if this fails. The pool's own check has no timeout. A
/// connection that has gone silent, as after a failover, would then stay in the pool for as long as
/// TCP keeps retrying.
async fn ping_with_timeout(connection: &mut sqlx::AnyConnection) -> sqlx::Result<bool> {
    let pinged = tokio::time::timeout(Duration::from_secs(1), connection.ping()).await;
    pinged.map_err(std::io::Error::from)?.map(|()| true)
}

async fn migrate(
    pool: &AnyPool,
    migrator: &Migrator,
    newer: impl FnOnce() -> StartError,
) -> Result<(), StartError> {
    let Err(error) = migrator.run(pool).await else { return Ok(()) };
    pool.close().await;
    Err(if matches!(error, MigrateError::VersionMissing(_)) {
        newer()
    } else {
        StartError::Database(error.into())
    })
}

fn file_url(path: &Path) -> Result<String> {
    let url = url::Url::from_file_path(path);
    Ok(url.map_err(|()| std::io::Error::other("the database's path is not absolute"))?.into())
}

fn options(connections: u32, setup: &'static str) -> AnyPoolOptions {
    AnyPoolOptions::new().max_connections(connections).test_before_acquire(false).after_connect(
        move |connection, _| {
            Box::pin(async move { sqlx::raw_sql(setup).execute(connection).await.map(drop) })
        },
    )
}

fn sqlite(file: &Path, connections: u32, setup: &'static str) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let url = format!("{}?mode=rwc", file_url(file)?.replacen("file:", "sqlite:", 1));
    // Connections are never closed, because reopening one may need disk space, and reads must keep
    // working on a full disk.
    Ok(options(connections, setup).idle_timeout(None).max_lifetime(None).connect_lazy(&url)?)
}
