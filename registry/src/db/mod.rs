//! The database. All SQL is in this module, as methods of [`Sql`], one file for each subject.

mod accounts;
mod advisories;
mod approvals;
mod batch;
mod blobs;
mod catalogue;
mod changes;
mod connect;
mod device_logins;
mod feed;
mod gc;
mod generations;
mod groups;
mod identities;
mod indexing;
mod keys;
mod leases;
mod manifests;
mod namespaces;
mod packages;
mod publishers;
mod pulls;
mod query;
mod revocations;
mod script;
mod search;
mod signing_keys;
mod tags;
mod tokens;
mod transfer;
mod uploads;
mod wal;
mod webhooks;
mod withheld;
mod write;

use std::sync::Arc;
use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyConnection, AnyPool};
use tokio::sync::Mutex;

pub(crate) use self::approvals::ApprovalState;
pub(crate) use self::blobs::BlobRow;
pub(crate) use self::catalogue::{Order, Release, VersionFilter, Viewer};
pub(crate) use self::changes::{Actor, Change};
pub(crate) use self::connect::Dialect;
pub(crate) use self::feed::FeedRow;
use self::generations::Generations;
pub(crate) use self::generations::MAX_STALENESS;
pub(crate) use self::identities::{Confirmation, DueCheck};
pub(crate) use self::indexing::{Description, ListingUpdate};
pub(crate) use self::manifests::PartKind;
pub(crate) use self::namespaces::{NamespaceAccess, NamespaceRules, Usage};
pub(crate) use self::pulls::{PullCount, Puller};
use self::script::Script;
pub(crate) use self::search::SearchRow;
pub(crate) use self::webhooks::Delivery;
pub(crate) use self::withheld::Withholding;
use crate::error::Result;

pub(crate) struct Database {
    pub dialect: Dialect,
    readers: AnyPool,
    /// One SQLite connection is kept outside the pool. The pool checks each connection that is
    /// returned to it, and that check takes as long as a query.
    first_reader: Mutex<Option<PoolConnection<Any>>>,
    writer: AnyPool,
    /// This server's writers wait here, so that they do not compete for the database's lock.
    write_queue: write::WriteQueue,
    pub generations: Arc<Generations>,
    /// This is `None` for PostgreSQL, and for a snapshot.
    wal: Option<Arc<wal::Wal>>,
}

impl Database {
    /// Runs queries that change nothing.
    pub(crate) async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut first =
            self.first_reader.try_lock().ok().filter(|_| self.dialect == Dialect::Sqlite);
        let mut pooled = None;
        let connection = match first.as_deref_mut().unwrap_or(&mut pooled) {
            Some(connection) => connection,
            none => none.insert(self.readers.acquire().await?),
        };
        work(&mut Sql::new(connection, self.dialect)).await
    }

    pub(crate) async fn close(&self) {
        self.first_reader.lock().await.take();
        self.write_queue.end().await;
        let close = async {
            self.readers.close().await;
            self.writer.close().await;
            Ok(())
        };
        drop(self.dialect.wait(close).await);
    }
}

/// A connection, within one call of [`Database::read`] or [`Database::write`].
pub(crate) struct Sql<'c> {
    connection: &'c mut AnyConnection,
    dialect: Dialect,
    changes: Vec<Change>,
    unsent: Script,
    /// How long to poll for a query's result before letting the task sleep.
    spin_time: Duration,
}

impl<'c> Sql<'c> {
    fn new(connection: &'c mut AnyConnection, dialect: Dialect) -> Self {
        let (unsent, spin_time) = (Script::default(), Duration::ZERO);
        Self { connection, dialect, changes: Vec::new(), unsent, spin_time }
    }

    /// A connection for a writer, which polls briefly for SQLite's results. Other writers are
    /// waiting, and most results arrive in less time than a sleeping thread takes to wake.
    fn for_writer(connection: &'c mut AnyConnection, dialect: Dialect) -> Self {
        let spin_time = Duration::from_micros(if dialect == Dialect::Sqlite { 150 } else { 0 });
        Self { spin_time, ..Self::new(connection, dialect) }
    }

    /// Fails if the database cannot be read.
    pub(crate) async fn ping(&mut self) -> Result<()> {
        self.exists("SELECT 1 FROM secrets LIMIT 1", &[]).await.map(drop)
    }
}
