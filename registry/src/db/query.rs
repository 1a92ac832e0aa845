//! Running a query: binding our types to it, and reading them back from its rows.

use std::str::FromStr;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Namespace, Repository, Tag, Username};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Arguments, FromRow};

use super::Sql;
use crate::error::{Error, Result};
use crate::store::UploadId;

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

type Values<'a> = &'a [&'a dyn Bind];

fn arguments(values: Values<'_>) -> Result<AnyArguments> {
    let mut arguments = AnyArguments::default();
    for value in values {
        let added = match value.value() {
            Value::Text(text) => arguments.add(text.map(str::to_owned)),
            Value::Integer(number) => arguments.add(number),
        };
        added.map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// A tuple of columns.
pub(super) trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}
impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

impl Sql<'_> {
    /// Runs a statement, and returns whether it touched any row.
    pub(super) async fn execute(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<bool> {
        let done = sqlx::query_with(query, arguments(values)?).execute(&mut *self.connection);
        Ok(self.dialect.wait(done).await?.rows_affected() > 0)
    }

    pub(super) async fn all<R: Row>(
        &mut self,
        query: &'static str,
        values: Values<'_>,
    ) -> Result<Vec<R>> {
        self.dialect
            .wait(sqlx::query_as_with(query, arguments(values)?).fetch_all(&mut *self.connection))
            .await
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

/// A type that is stored as its text.
pub(super) trait Parsed: FromStr<Err: std::error::Error + Send + Sync + 'static> {}
impl<T: FromStr<Err: std::error::Error + Send + Sync + 'static>> Parsed for T {}

pub(super) fn parse<T: Parsed>(text: &str) -> Result<T> {
    text.parse().map_err(undecodable)
}

pub(super) fn parse_optional<T: Parsed>(text: Option<String>) -> Result<Option<T>> {
    text.as_deref().map(parse).transpose()
}

pub(super) fn undecodable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Database(sqlx::Error::Decode(error.into()))
}

pub(super) fn unsigned(number: i64) -> u64 {
    number.try_into().unwrap_or(0)
}
