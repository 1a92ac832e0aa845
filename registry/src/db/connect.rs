//! Opening SQLite or PostgreSQL. The little else that tells them apart asks for the [`Dialect`].

use std::path::Path;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::{AnyPool, Connection};

use super::write::WriteQueue;
use super::{Database, Generations};
use crate::error::{Error, Result, StartError};
use crate::folder::DataFolder;
use crate::settings::DatabaseUrl;

const SQLITE_READERS: u32 = 4;
const SQLITE_READER: &str = "PRAGMA query_only = ON";
const SQLITE_WRITER: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY";

const POSTGRES_READERS: u32 = 16;
/// A server that freezes in a transaction must not keep the others from writing for long. And a
/// write has to see all that was committed while it waited for its turn. A merge join would
/// read each index from its start, for a page that begins anywhere.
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
    /// Writers take turns, also across servers. So each rule sees all earlier writes, and the log of
    /// changes is in the order of commits. The savepoint is the first writer's.
    pub(super) fn begin(self) -> &'static str {
        match self {
            Self::Sqlite => "BEGIN IMMEDIATE; SAVEPOINT one_write",
            Self::Postgres => {
                "BEGIN; SELECT pg_advisory_xact_lock(hashtext('mcpdepot'), hashtext(current_schema())); \
                 SAVEPOINT one_write"
            }
        }
    }

    /// Waits for the database. One that is across a network may never answer.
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
        Ok(Self::of(
            Dialect::Sqlite,
            sqlite(&folder.database(), SQLITE_READERS, SQLITE_READER)?,
            writer,
        ))
    }

    /// Likewise for PostgreSQL.
    pub(crate) async fn connect(url: &DatabaseUrl) -> Result<Self, StartError> {
        sqlx::any::install_default_drivers();
        let failed = |error: sqlx::Error| {
            let reported = error.as_database_error().map(|error| error.message().to_owned());
            StartError::Database(reported.unwrap_or_else(|| error.to_string()).into())
        };
        // A pool would only say that it timed out, and not why.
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
        Ok(Self::of(Dialect::Postgres, postgres(POSTGRES_READERS)?, postgres(2)?))
    }

    /// Writes a consistent copy of a SQLite database to the empty file `to`, and opens it for reading.
    pub(crate) async fn snapshot(from: &Path, to: &Path) -> Result<Self> {
        // `query_only` forbids this statement, and the writer has other work to do.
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
        }
    }
}

/// On an error the pool drops the connection. Its own check has no deadline, so one that has gone
/// silent, as after a failover, would keep its place for as long as TCP keeps trying.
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
    // Reopening may need room on the disk, and reads must go on when there is none.
    Ok(options(connections, setup).idle_timeout(None).max_lifetime(None).connect_lazy(&url)?)
}
