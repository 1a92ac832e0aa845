//! The registry's SQL schema, embedded in the binary, with one folder for each dialect.
//!
//! A released migration never changes: sqlx keeps its checksum, and refuses a database whose
//! history differs. Columns are only `BIGINT` or `TEXT`, so that one set of queries can serve every
//! dialect. Times are milliseconds since 1970.

use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

type Scripts = &'static [(i64, &'static str, &'static str)];

const SQLITE: Scripts = &[
    (1, "registry", include_str!("../sqlite/0001_registry.sql")),
    (2, "vetting", include_str!("../sqlite/0002_vetting.sql")),
    (3, "identity", include_str!("../sqlite/0003_identity.sql")),
    (4, "scale", include_str!("../sqlite/0004_scale.sql")),
    (5, "search", include_str!("../sqlite/0005_search.sql")),
    (6, "signing keys", include_str!("../sqlite/0006_signing_keys.sql")),
];

const POSTGRES: Scripts = &[
    (1, "registry", include_str!("../postgres/0001_registry.sql")),
    (2, "vetting", include_str!("../postgres/0002_vetting.sql")),
    (3, "identity", include_str!("../postgres/0003_identity.sql")),
    (4, "scale", include_str!("../postgres/0004_scale.sql")),
    (5, "search", include_str!("../postgres/0005_search.sql")),
    (6, "signing keys", include_str!("../postgres/0006_signing_keys.sql")),
];

/// Brings a SQLite database up to date.
pub fn sqlite() -> Migrator {
    migrator(SQLITE)
}

/// Brings a PostgreSQL database up to date. If several servers start together, they run this one at
/// a time.
pub fn postgres() -> Migrator {
    migrator(POSTGRES)
}

fn migrator(scripts: Scripts) -> Migrator {
    let migration = |&(version, name, sql): &(i64, &'static str, &'static str)| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    Migrator::with_migrations(scripts.iter().map(migration).collect())
}
