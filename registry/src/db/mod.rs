//! The database. All SQL is in this module, as methods of [`Sql`], one file for each subject.

mod accounts;
mod blobs;
mod catalogue;
mod changes;
mod connect;
mod editions;
mod feed;
mod garbage;
mod indexing;
mod keys;
mod leases;
mod manifests;
mod namespaces;
mod query;
mod search;
mod tags;
mod transfer;
mod uploads;
mod write;

use std::sync::Arc;

use sqlx::{AnyConnection, AnyPool};

pub(crate) use self::blobs::BlobRow;
pub(crate) use self::catalogue::{Order, Release, VersionFilter, Who};
pub(crate) use self::changes::Change;
pub(crate) use self::connect::Dialect;
use self::editions::Editions;
pub(crate) use self::feed::FeedRow;
pub(crate) use self::indexing::Passage;
pub(crate) use self::manifests::PartKind;
pub(crate) use self::namespaces::Standing;
pub(crate) use self::search::{Hit, Within};
use crate::error::Result;

pub(crate) struct Database {
    pub dialect: Dialect,
    readers: AnyPool,
    writer: AnyPool,
    /// This server's writers queue here, and not in the database.
    turn: write::Turn,
    pub editions: Arc<Editions>,
}

impl Database {
    /// Runs queries that change nothing.
    pub(crate) async fn read<T>(
        &self,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.readers.acquire().await?;
        work(&mut Sql { connection: &mut connection, dialect: self.dialect, changes: Vec::new() })
            .await
    }

    pub(crate) async fn close(&self) {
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
}

impl Sql<'_> {
    /// Fails if the database cannot be read.
    pub(crate) async fn ping(&mut self) -> Result<()> {
        self.exists("SELECT 1 FROM secrets LIMIT 1", &[]).await.map(drop)
    }
}
