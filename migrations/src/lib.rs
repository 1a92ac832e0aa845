//! The registry's SQL schema, one folder a dialect, embedded in the binary.
//!
//! A released migration never changes: sqlx keeps its checksum, and refuses a database whose
//! history differs. Columns are only `BIGINT` or `TEXT`, so that one set of queries can serve
//! every dialect. Times are milliseconds since 1970.

use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

const SQLITE: &[(i64, &str, &str)] =
    &[(1, "registry", include_str!("../sqlite/0001_registry.sql"))];

/// Brings a SQLite database up to date.
pub fn sqlite() -> Migrator {
    let migration = |&(version, name, sql): &(i64, &'static str, &'static str)| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations(SQLITE.iter().map(migration).collect())
}
