//! Copying all permanent tables from one database to another.

use futures_util::TryStreamExt;
use mcpdepot_manifests::Digest;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Arguments, AssertSqlSafe, Row};

use super::Sql;
use crate::error::{Error, Result};

/// The tables to copy, each after the tables that it refers to. Open uploads, unconfirmed logins,
/// holds and leases are not copied.
const TABLES: [&str; 44] = [
    "secrets",
    "users",
    "tokens",
    "login_keys",
    "used_nonces",
    "namespaces",
    "members",
    "repositories",
    "blobs",
    "links",
    "manifests",
    "manifest_parts",
    "tags",
    "versions",
    "changes",
    "releases",
    "descriptions",
    "listings",
    "pulls",
    "search_documents",
    "embeddings",
    "revocations",
    "approvals",
    "withheld",
    "deferred_tags",
    "publications",
    "mirrored",
    "scans",
    "packages",
    "release_layers",
    "unexamined",
    "advisories",
    "advisory_packages",
    "findings",
    "pull_log",
    "webhooks",
    "deliveries",
    "identities",
    "group_members",
    "group_roles",
    "roles",
    "trusted_publishers",
    "builds",
    "signing_keys",
];
const BATCH: usize = 100;

/// Each column's name, and whether it is text.
type Columns = Vec<(String, bool)>;

fn names(columns: &Columns) -> String {
    columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
}

fn bind(row: &AnyRow, columns: &Columns, to: &mut AnyArguments) -> sqlx::Result<()> {
    columns.iter().enumerate().try_for_each(|(at, (_, is_text))| {
        let added = if *is_text {
            to.add(row.try_get::<Option<String>, _>(at)?)
        } else {
            to.add(row.try_get::<Option<i64>, _>(at)?)
        };
        added.map_err(sqlx::Error::Encode)
    })
}

impl Sql<'_> {
    /// Copies `source` into this PostgreSQL database, and reads the copy back to verify it. Returns
    /// the number of rows.
    pub(crate) async fn fill_from(&mut self, source: &mut Sql<'_>) -> Result<u64> {
        let without_timeouts =
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0";
        sqlx::raw_sql(without_timeouts).execute(&mut *self.connection).await?;
        let mut total = 0;
        for table in TABLES {
            let described = "SELECT CAST(column_name AS TEXT), CAST(data_type AS TEXT) FROM information_schema.columns
                             WHERE table_schema = current_schema() AND table_name = $1
                             AND is_generated = 'NEVER' AND is_identity = 'NO'";
            let columns = self.all::<(String, String)>(described, &[&table]).await?;
            let columns: Columns =
                columns.into_iter().map(|(name, kind)| (name, kind == "text")).collect();
            let select = format!("SELECT {} FROM {table}", names(&columns));
            let mut batches = sqlx::query(AssertSqlSafe(select.clone()))
                .fetch(&mut *source.connection)
                .try_chunks(BATCH);
            while let Some(rows) = batches.try_next().await.map_err(|failed| failed.1)? {
                self.insert(table, &columns, &rows).await?;
                total += rows.len() as u64;
            }
            drop(batches);
            if self.fingerprint(&select, &columns).await?
                != source.fingerprint(&select, &columns).await?
            {
                return Err(Error::Conflict(format!(
                    "the copy of the table {table} differs from the original"
                )));
            }
        }
        self.set_indexed(source.number("SELECT sequence FROM indexed", &[]).await?).await?;
        Ok(total)
    }

    async fn insert(&mut self, table: &str, columns: &Columns, rows: &[AnyRow]) -> Result<()> {
        let (mut values, mut numbers) =
            (AnyArguments::default(), (1..).map(|number| format!("${number}")));
        rows.iter().try_for_each(|row| bind(row, columns, &mut values))?;
        let tuples: Vec<String> = rows
            .iter()
            .map(|_| numbers.by_ref().take(columns.len()).collect::<Vec<_>>().join(", "))
            .collect();
        let insert =
            format!("INSERT INTO {table} ({}) VALUES ({})", names(columns), tuples.join("), ("));
        Ok(sqlx::query_with(AssertSqlSafe(insert), values)
            .execute(&mut *self.connection)
            .await
            .map(drop)?)
    }

    /// A checksum of a query's rows that does not depend on their order.
    async fn fingerprint(&mut self, select: &str, columns: &Columns) -> Result<u128> {
        let (mut rows, mut sum) =
            (sqlx::query(AssertSqlSafe(select.to_owned())).fetch(&mut *self.connection), 0_u128);
        while let Some(row) = rows.try_next().await? {
            let value = |(at, (_, is_text)): (usize, &(String, bool))| match is_text {
                true => row.try_get::<Option<String>, _>(at),
                false => row
                    .try_get::<Option<i64>, _>(at)
                    .map(|number| number.map(|number| number.to_string())),
            };
            let values = columns.iter().enumerate().map(value).collect::<sqlx::Result<Vec<_>>>()?;
            let hash = Digest::of(format!("{values:?}").as_bytes());
            sum = sum.wrapping_add(u128::from_str_radix(&hash.hex()[..32], 16).unwrap_or_default());
        }
        Ok(sum)
    }
}
