//! Running a query: binding our types to it, and reading them back from its rows.

use std::future::poll_fn;
use std::pin::pin;
use std::str::FromStr;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use mcpdepot_manifests::api::{IssuerUrl, Time};
use mcpdepot_manifests::{Digest, Group, Namespace, Repository, Tag, Username};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Executor, FromRow};

use super::{Dialect, Sql};
use crate::error::{Error, Result};
use crate::store::UploadId;

/// The most statements that are queued before they are sent. sqlx prepares and caches each distinct
/// script, so a loop must not produce longer and longer ones.
const MAX_UNSENT: usize = 7;

/// A value for a `$n` in a query. Columns are only ever text or integers.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Text(Option<&'a str>),
    Integer(Option<i64>),
}

/// What can be bound to a query.
pub(super) trait Bind: Sync {
    fn value(&self) -> Value<'_>;
}

macro_rules! bind {
    ($variant:ident: $($type:ty => $convert:expr),* $(,)?) => {$(
        impl Bind for $type {
            fn value(&self) -> Value<'_> {
                Value::$variant(Some($convert(self)))
            }
        }

        impl Bind for Option<$type> {
            fn value(&self) -> Value<'_> {
                Value::$variant(self.as_ref().map($convert))
            }
        }
    )*};
}

bind! { Text:
    String => String::as_str,
    &str => std::ops::Deref::deref,
    Digest => Digest::as_str,
    Group => Group::as_str,
    IssuerUrl => IssuerUrl::as_str,
    Namespace => Namespace::as_str,
    Repository => Repository::as_str,
    Tag => Tag::as_str,
    Username => Username::as_str,
    UploadId => UploadId::as_str,
}

bind! { Integer:
    i64 => i64::clone,
    u64 => |number: &u64| i64::try_from(*number).unwrap_or(i64::MAX),
    bool => |flag: &bool| i64::from(*flag),
    Time => |time: &Time| time.millis(),
}

pub(super) type Values<'a> = &'a [&'a dyn Bind];

/// A tuple of columns.
pub(super) trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

impl Sql<'_> {
    /// Runs a statement whose result is not needed, before any later statement. On SQLite it is
    /// queued, and sent along with the next statement whose result is needed, or at the end of the
    /// write. If it fails, the error is reported there.
    pub(super) async fn send(&mut self, query: &'static str, values: Values<'_>) -> Result<()> {
        if self.dialect == Dialect::Sqlite && self.unsent.statements < MAX_UNSENT {
            return self.unsent.add(query, values);
        }
        self.execute(query, values).await.map(drop)
    }

    /// Runs a statement, and returns whether it touched any row.
    pub(super) async fn execute(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<bool> {
        self.execute_built(query, values).await
    }

    /// Like [`Self::execute`], for a statement that `batch.rs` has built.
    pub(super) async fn execute_built(&mut self, query: &str, values: Values<'_>) -> Result<bool> {
        let query = self.with_unsent(query, values)?;
        let results = self.connection.execute_many(query);
        let last = results.try_fold(0, async |_, done| Ok(done.rows_affected()));
        Ok(self.dialect.wait(spin_then_wait(self.spin_time, last)).await? > 0)
    }

    pub(super) async fn all<R: Row>(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<R>> {
        self.all_built(query, values).await
    }

    /// Like [`Self::all`], for a query that `batch.rs` has built.
    pub(super) async fn all_built<R: Row>(
        &mut self,
        query: &str,
        values: Values<'_>,
    ) -> Result<Vec<R>> {
        let rows = self.with_unsent(query, values)?.try_map(|row| R::from_row(&row));
        self.dialect
            .wait(spin_then_wait(self.spin_time, rows.fetch_all(&mut *self.connection)))
            .await
    }

    fn with_unsent(
        &mut self,
        query: &str,
        values: Values<'_>,
    ) -> Result<Query<'static, Any, AnyArguments>> {
        let mut script = std::mem::take(&mut self.unsent);
        script.add(query, values)?;
        Ok(sqlx::query_with(AssertSqlSafe(script.text), script.arguments))
    }

    pub(super) async fn first<R: Row>(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<Option<R>> {
        Ok(self.all(query, values).await?.into_iter().next())
    }

    pub(super) async fn exists(&mut self, query: &'static str, values: Values<'_>) -> Result<bool> {
        Ok(self.first::<(i64,)>(query, values).await?.is_some())
    }

    /// The one integer that a query such as `COUNT(*)` gives.
    pub(super) async fn number(&mut self, query: &'static str, values: Values<'_>) -> Result<u64> {
        Ok(self.first::<(i64,)>(query, values).await?.map_or(0, |(number,)| unsigned(number)))
    }

    /// A query's one text column, parsed.
    pub(super) async fn column<T: Parsed>(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<T>> {
        self.all::<(String,)>(query, values).await?.iter().map(|(text,)| parse(text)).collect()
    }
}

/// Polls `answer` in a loop for `spin_time`, and then waits for it in the usual way.
async fn spin_then_wait<T>(spin_time: Duration, answer: impl Future<Output = T>) -> T {
    let (mut answer, start) = (pin!(answer), Instant::now());
    poll_fn(|context| {
        loop {
            match answer.as_mut().poll(context) {
                Poll::Pending if start.elapsed() < spin_time => std::thread::yield_now(),
                polled => return polled,
            }
        }
    })
    .await
}

/// A type that is stored as its text.
pub(super) trait Parsed: FromStr<Err: std::error::Error + Send + Sync + 'static> {}
impl<T: FromStr<Err: std::error::Error + Send + Sync + 'static>> Parsed for T {}

pub(super) fn parse<T: Parsed>(text: &str) -> Result<T> {
    text.parse().map_err(undecodable)
}

pub(super) fn parse_optional<T: Parsed>(text: Option<String>) -> Result<Option<T>> {
    text.as_deref().map(parse).transpose()
}

pub(super) fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(undecodable)
}

pub(super) fn to_json(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(undecodable)
}

pub(super) fn undecodable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Database(sqlx::Error::Decode(error.into()))
}

pub(super) fn unsigned(number: i64) -> u64 {
    number.try_into().unwrap_or(0)
}
