//! Write transactions, with group commit. Writers run one at a time. Committing is the slow step,
//! so writers that were waiting together share one commit. Each has its own savepoint, so that a
//! failed write is rolled back without affecting the others.
//!
//! On PostgreSQL each statement is a round trip, so taking turns is slow. There, pushes and the
//! jobs that follow them run side by side, through [`Database::write_under`].

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use mcpdepot_manifests::Digest;
use sqlx::{Any, AssertSqlSafe, Transaction};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore, watch};

use super::wal::Wal;
use super::{Actor, Change, Database, Dialect, Generations, MAX_STALENESS, Sql};
use crate::error::{Error, Result};

/// `$sql` followed by the name of the savepoint that is set before each write of a batch.
macro_rules! with_savepoint {
    ($sql:literal) => {
        concat!($sql, " one_write")
    };
}

/// How many calls of [`Database::write_under`] run at once on one server.
pub(super) const CONCURRENT_WRITES: u32 = 12;
const SAVE: &str = with_savepoint!("SAVEPOINT");
const UNDO: &str = with_savepoint!("ROLLBACK TO");

/// The SQL that begins a write transaction. It takes a lock, so that no other transaction
/// writes at the same time, even on another server. Each rule therefore sees all earlier writes. It
/// also sets the savepoint for the first write of the batch.
fn begin_sql(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => with_savepoint!("BEGIN IMMEDIATE; SAVEPOINT"),
        Dialect::Postgres => with_savepoint!(
            "BEGIN; SELECT pg_advisory_xact_lock(hashtext('mcpdepot'), hashtext(current_schema())); \
             SAVEPOINT"
        ),
    }
}

/// Like [`begin_sql`] for PostgreSQL, but shares that lock, and takes the one named `name` too.
fn begin_shared_sql(name: &str) -> AssertSqlSafe<String> {
    let key = u32::from_str_radix(&Digest::of(name.as_bytes()).hex()[..7], 16).unwrap_or_default();
    AssertSqlSafe(format!(
        "BEGIN; SELECT pg_advisory_xact_lock_shared(hashtext('mcpdepot'), hashtext(current_schema())); \
         SELECT pg_advisory_xact_lock(hashtext(current_schema()), {key}); {SAVE}"
    ))
}

type Outcome = Option<Result<(), Arc<Error>>>;

pub(super) struct WriteQueue {
    /// The task that commits a batch also waits for this lock. The lock is fair, so every writer
    /// that was already waiting when the batch began gets to join it.
    state: Arc<Mutex<State>>,
    /// The runtime that commits run on. It outlives the runtimes that serve requests, so a commit
    /// is never cancelled.
    runtime: Handle,
    concurrent: Semaphore,
    /// When the database was last found to be unreachable. Writers that were already waiting at
    /// that time fail at once, instead of each waiting for its own timeout.
    outage: std::sync::Mutex<Option<(Instant, Arc<Error>)>>,
}

#[derive(Default)]
struct State {
    batch: Option<Batch>,
    /// SQLite's connection, kept out of the pool between batches for the same reason as
    /// [`Database::first_reader`]. It stays wrapped in a `Transaction`, so that dropping it rolls
    /// back anything that is open.
    idle: Option<Transaction<'static, Any>>,
}

struct Batch {
    transaction: Transaction<'static, Any>,
    dialect: Dialect,
    since_savepoint: SinceSavepoint,
    changes: Vec<Change>,
    outcome: watch::Sender<Outcome>,
}

/// What the transaction holds past its newest savepoint.
#[derive(Clone, Copy, PartialEq)]
enum SinceSavepoint {
    Nothing,
    CompleteWrite,
    /// Part of a write, whose writer is still running, has failed, or was cancelled.
    PartialWrite,
}

impl WriteQueue {
    pub(super) fn new() -> Self {
        Self {
            state: Arc::default(),
            runtime: Handle::current(),
            concurrent: Semaphore::new(CONCURRENT_WRITES as usize),
            outage: Default::default(),
        }
    }

    fn require_no_outage_since(&self, asked_at: Instant) -> Result<()> {
        match &*self.outage.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((at, failure)) if *at > asked_at => Err(shared(failure)),
            _ => Ok(()),
        }
    }

    /// Abandons `batch`, and reports `failure` to all its writers.
    fn fail(&self, batch: Option<Batch>, failure: Error) -> Error {
        let failure = Arc::new(failure);
        if let Some(batch) = batch {
            batch.outcome.send_replace(Some(Err(Arc::clone(&failure))));
        }
        if matches!(*failure, Error::Unavailable(_)) {
            *self.outage.lock().unwrap_or_else(PoisonError::into_inner) =
                Some((Instant::now(), Arc::clone(&failure)));
        }
        shared(&failure)
    }

    /// Waits for the last commit, and gives the connection back.
    pub(super) async fn end(&self) {
        self.state.lock().await.idle = None;
    }
}

impl Database {
    /// Runs `work` atomically. No other write runs at the same time. The changes that `work`
    /// records are logged under the name `actor`. Once this returns, the write survives a crash.
    pub(crate) async fn write<'a, T>(
        &self,
        actor: impl Into<Actor<'a>>,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let asked_at = Instant::now();
        let mut state = self.write_queue.state.lock().await;
        self.write_queue.require_no_outage_since(asked_at)?;
        let added = async {
            let State { batch, idle, .. } = &mut *state;
            let batch = match batch {
                Some(batch) => batch,
                none => none.insert(self.begin(idle.take()).await?),
            };
            let earlier = batch.changes.len();
            let value = batch.add(actor.into(), work).await?;
            let narrows = batch.changes[earlier..].iter().any(|change| change.narrows_access);
            Ok((batch.outcome.subscribe(), value, narrows))
        };
        let (outcome, value, narrows) =
            added.await.map_err(|failure| self.write_queue.fail(state.batch.take(), failure))?;
        drop(state);
        // Wait for the commit even if `work` failed, since its error may depend on an earlier write
        // in the same batch.
        committed(outcome).await?;
        // A permission was taken away, but other servers may still have it cached. Wait until those
        // caches expire, so that nothing pushed after this returns can be read with the old
        // permission.
        if narrows && self.dialect == Dialect::Postgres {
            tokio::time::sleep(MAX_STALENESS).await;
        }
        value
    }

    /// Like [`Self::write`], but on PostgreSQL it runs at the same time as other calls of this
    /// function, unless they have the same `lock`.
    ///
    /// `work` must not delete content or change permissions. Rows that it shares with those other
    /// calls must be locked in this order, so that there is no deadlock: blobs by digest, and then
    /// the namespace.
    pub(crate) async fn write_under<'a, T>(
        &self,
        lock: &str,
        actor: impl Into<Actor<'a>>,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let (queue, dialect, asked_at) = (&self.write_queue, self.dialect, Instant::now());
        if dialect == Dialect::Sqlite {
            return self.write(actor, work).await;
        }
        let _slot = queue.concurrent.acquire().await;
        queue.require_no_outage_since(asked_at)?;
        let added = async {
            let transaction = dialect.wait(self.writer.begin_with(begin_shared_sql(lock))).await?;
            let mut batch = Batch::new(transaction, dialect);
            Ok((batch.add(actor.into(), work).await?, batch))
        };
        let (value, batch) = added.await.map_err(|failure| queue.fail(None, failure))?;
        let (outcome, generations) = (batch.outcome.subscribe(), Arc::clone(&self.generations));
        queue.runtime.spawn(async move { drop(batch.commit(&generations, None).await) });
        committed(outcome).await.and(value)
    }

    async fn begin(&self, idle: Option<Transaction<'static, Any>>) -> Result<Batch> {
        let dialect = self.dialect;
        let transaction = match idle {
            Some(mut idle) => {
                Sql::for_writer(&mut idle, dialect).execute(begin_sql(dialect), &[]).await?;
                idle
            }
            None => dialect.wait(self.writer.begin_with(begin_sql(dialect))).await?,
        };
        let (state, generations) =
            (Arc::clone(&self.write_queue.state), Arc::clone(&self.generations));
        let wal = self.wal.clone();
        self.write_queue.runtime.spawn(async move {
            let mut state = state.lock().await;
            if let Some(batch) = state.batch.take() {
                state.idle = batch.commit(&generations, wal.as_deref()).await;
            }
        });
        Ok(Batch::new(transaction, dialect))
    }
}

impl Batch {
    fn new(transaction: Transaction<'static, Any>, dialect: Dialect) -> Self {
        let (since_savepoint, outcome) = (SinceSavepoint::Nothing, watch::Sender::new(None));
        Self { transaction, dialect, since_savepoint, changes: Vec::new(), outcome }
    }

    /// Adds one write to the batch. The outer error fails the whole batch, and the inner error
    /// fails only this write.
    async fn add<T>(
        &mut self,
        actor: Actor<'_>,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<Result<T>> {
        let mut sql = Sql::for_writer(&mut self.transaction, self.dialect);
        match self.since_savepoint {
            SinceSavepoint::Nothing => {}
            SinceSavepoint::CompleteWrite => drop(sql.execute(SAVE, &[]).await?),
            SinceSavepoint::PartialWrite => drop(sql.execute(UNDO, &[]).await?),
        }
        self.since_savepoint = SinceSavepoint::PartialWrite;
        let logged = async {
            let value = work(&mut sql).await?;
            sql.append_changes(actor).await?;
            // Keep the changes before setting the savepoint, because the database may set it even
            // if this writer is cancelled while it waits.
            self.changes.append(&mut sql.changes);
            self.since_savepoint = match sql.unsent.statements {
                0 => SinceSavepoint::CompleteWrite,
                _ => sql.execute(SAVE, &[]).await.map(|_| SinceSavepoint::Nothing)?,
            };
            Ok(value)
        };
        match logged.await {
            Err(failure @ (Error::DiskFull | Error::Unavailable(_))) => Err(failure),
            answer => Ok(answer),
        }
    }

    /// Commits the batch and reports the outcome to its writers. On SQLite, which has a `wal`, returns
    /// the connection for the next batch to reuse.
    async fn commit(
        self,
        generations: &Generations,
        wal: Option<&Wal>,
    ) -> Option<Transaction<'static, Any>> {
        let Self { mut transaction, dialect, since_savepoint, changes, outcome } = self;
        let committed = async {
            if since_savepoint == SinceSavepoint::PartialWrite {
                Sql::for_writer(&mut transaction, dialect).execute(UNDO, &[]).await?;
            }
            let Some(wal) = wal else {
                return dialect.wait(transaction.commit()).await.map(|()| None);
            };
            wal.commit(&mut Sql::new(&mut transaction, dialect)).await?;
            Ok(Some(transaction))
        };
        let (kept, committed) = match committed.await {
            Ok(kept) => (kept, Ok(())),
            Err(failure) => (None, Err(Arc::new(failure))),
        };
        changes.iter().for_each(|change| generations.advance(change.repository()));
        outcome.send_replace(Some(committed));
        kept
    }
}

async fn committed(mut outcome: watch::Receiver<Outcome>) -> Result<()> {
    match outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()) {
        Some(committed) => committed.map_err(|failure| shared(&failure)),
        None => Err(Error::Unavailable("the server is stopping".into())),
    }
}

/// Copies a batch's error for one of its writers.
fn shared(failure: &Arc<Error>) -> Error {
    match **failure {
        Error::DiskFull => Error::DiskFull,
        Error::Unavailable(_) => Error::Unavailable(Box::new(Arc::clone(failure))),
        _ => Error::Io(std::io::Error::other(Arc::clone(failure))),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::folder::DataFolder;

    #[tokio::test]
    async fn a_write_that_is_refused_dropped_or_broken_leaves_nothing_and_spoils_no_other() {
        let home = tempfile::tempdir().expect("a folder");
        let folder = DataFolder::open(home.path(), &Default::default()).expect("it is new");
        let db = Database::open(&folder).await.expect("it is new");
        let names = [
            "first",
            "refused",
            "between",
            "dropped",
            "unsent",
            "refused unsent",
            "after",
            "dropped unsent",
            "broken unsent",
            "last",
            "refused last",
        ];
        let write = async |name: &str| {
            let (reached, gone) = tokio::sync::oneshot::channel();
            let work = async |sql: &mut Sql<'_>| {
                sql.add_secret(name, "").await?;
                if !name.ends_with("unsent") {
                    assert!(sql.secret(name).await?.is_some());
                }
                if name.starts_with("broken") {
                    sql.send("INSERT INTO secrets VALUES ('no value', NULL)", &[]).await?;
                }
                if name.starts_with("dropped") {
                    reached.send(()).expect("it is waited for");
                    std::future::pending::<()>().await;
                }
                if name.starts_with("refused") { Err(Error::Method) } else { Ok(()) }
            };
            tokio::select! {
                written = db.write("test", work) => written.is_ok(),
                Ok(()) = gone => false,
            }
        };
        let answers = join_all(names.map(write)).await;
        for (name, answer) in names.into_iter().zip(answers) {
            let fails = ["refused", "dropped", "broken"].iter().any(|how| name.starts_with(how));
            assert_eq!(answer, !fails, "{name}");
            let found = db.read(async |sql| sql.secret(name).await).await.expect("it reads");
            assert_eq!(found.is_some(), answer, "{name}");
        }
    }
}
