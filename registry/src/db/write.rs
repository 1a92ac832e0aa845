//! Writing. Writers take turns, and those who were waiting together share one commit, which is
//! what takes the time. A savepoint keeps each apart from the others.

use std::sync::Arc;
use std::time::Instant;

use sqlx::{Any, Transaction};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, watch};

use super::{Change, Database, Dialect, Editions, Sql};
use crate::error::{Error, Result};
use crate::recent;

type Outcome = Option<Result<(), Arc<Error>>>;

pub(super) struct Turn {
    /// The lock is fair, so a batch is committed after those who were waiting when it began.
    state: Arc<Mutex<State>>,
    /// It outlives those of the requests, and so a commit is never cut off.
    runtime: Handle,
}

#[derive(Default)]
struct State {
    batch: Option<Batch>,
    /// When the database was last found to be away. Those who were waiting then do not each try it.
    outage: Option<(Instant, Arc<Error>)>,
}

impl State {
    /// Ends the batch, for all its writers.
    fn fail(&mut self, failure: Error) -> Error {
        let failure = Arc::new(failure);
        if let Some(batch) = self.batch.take() {
            batch.outcome.send_replace(Some(Err(Arc::clone(&failure))));
        }
        if matches!(*failure, Error::Unavailable(_)) {
            self.outage = Some((Instant::now(), Arc::clone(&failure)));
        }
        shared(&failure)
    }
}

struct Batch {
    transaction: Transaction<'static, Any>,
    dialect: Dialect,
    /// Whether the last writer failed or was dropped, and so has to be undone.
    is_soiled: bool,
    changes: Vec<Change>,
    outcome: watch::Sender<Outcome>,
}

impl Turn {
    pub(super) fn new() -> Self {
        Self { state: Arc::default(), runtime: Handle::current() }
    }
}

impl Database {
    /// The one way to write: all of `work` or none, with each change it records logged as `actor`'s.
    /// When this returns, the write survives a crash.
    pub(crate) async fn write<T>(
        &self,
        actor: &str,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<T> {
        let asked_at = Instant::now();
        let mut state = self.turn.state.lock().await;
        if let Some((_, failure)) = state.outage.as_ref().filter(|(at, _)| *at > asked_at) {
            return Err(shared(failure));
        }
        let added = async {
            let batch = match &mut state.batch {
                Some(batch) => batch,
                none => none.insert(self.begin().await?),
            };
            let earlier = batch.changes.len();
            let value = batch.add(actor, work).await?;
            let narrows = batch.changes[earlier..].iter().any(Change::may_narrow_access);
            Ok((batch.outcome.subscribe(), value, narrows))
        };
        let (mut outcome, value, narrows) = added.await.map_err(|failure| state.fail(failure))?;
        drop(state);
        // A refusal waits too, since it may rest on an earlier write of the batch.
        match outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()) {
            // What is pushed next must not be read on the strength of what other servers remember.
            Some(Ok(())) if narrows && self.dialect == Dialect::Postgres => {
                tokio::time::sleep(recent::LIFETIME).await;
                value
            }
            Some(Ok(())) => value,
            Some(Err(failure)) => Err(shared(&failure)),
            None => Err(Error::Unavailable("the server is stopping".into())),
        }
    }

    async fn begin(&self) -> Result<Batch> {
        let dialect = self.dialect;
        let transaction = dialect.wait(self.writer.begin_with(dialect.begin())).await?;
        let (state, editions) = (Arc::clone(&self.turn.state), Arc::clone(&self.editions));
        self.turn.runtime.spawn(async move {
            let mut state = state.lock().await;
            if let Some(batch) = state.batch.take() {
                batch.commit(&editions).await;
            }
        });
        let outcome = watch::Sender::new(None);
        Ok(Batch { transaction, dialect, is_soiled: false, changes: Vec::new(), outcome })
    }
}

impl Batch {
    /// The outer error ends the whole batch, and the inner one only this write.
    async fn add<T>(
        &mut self,
        actor: &str,
        work: impl AsyncFnOnce(&mut Sql<'_>) -> Result<T>,
    ) -> Result<Result<T>> {
        self.clean().await?;
        self.sql().execute("SAVEPOINT one_write", &[]).await?;
        self.is_soiled = true;
        let mut sql = self.sql();
        let logged = async {
            let value = work(&mut sql).await?;
            sql.append_changes(actor).await.map(|()| value)
        };
        match logged.await {
            Ok(value) => {
                let changes = sql.changes;
                self.changes.extend(changes);
                self.is_soiled = false;
                Ok(Ok(value))
            }
            Err(failure @ (Error::DiskFull | Error::Unavailable(_))) => Err(failure),
            refused => Ok(refused),
        }
    }

    async fn clean(&mut self) -> Result<()> {
        if self.is_soiled {
            self.sql().execute("ROLLBACK TO one_write", &[]).await?;
            self.is_soiled = false;
        }
        Ok(())
    }

    async fn commit(mut self, editions: &Editions) {
        let committed = match self.clean().await {
            Ok(()) => self.dialect.wait(self.transaction.commit()).await,
            failed => failed,
        };
        self.changes.iter().for_each(|change| editions.advance(change.repository()));
        self.outcome.send_replace(Some(committed.map_err(Arc::new)));
    }

    fn sql(&mut self) -> Sql<'_> {
        Sql { connection: &mut self.transaction, dialect: self.dialect, changes: Vec::new() }
    }
}

/// A batch's failure, for one of its writers.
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
    async fn a_write_that_is_refused_or_dropped_leaves_nothing_and_spoils_no_other() {
        let home = tempfile::tempdir().expect("a folder");
        let folder = DataFolder::open(home.path(), &Default::default()).expect("it is new");
        let db = Database::open(&folder).await.expect("it is new");
        let names = ["first", "refused", "between", "dropped", "last", "refused last"];
        let write = async |name: &str| {
            let (reached, gone) = tokio::sync::oneshot::channel();
            let work = async |sql: &mut Sql<'_>| {
                sql.add_secret(name, "").await?;
                if name == "dropped" {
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
        assert_eq!(answers, [true, false, true, false, true, false]);
        for (name, answer) in names.into_iter().zip(answers) {
            let found = db.read(async |sql| sql.secret(name).await).await.expect("it reads");
            assert_eq!(found.is_some(), answer, "{name}");
        }
    }
}
