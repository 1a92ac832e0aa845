//! Statements that handle many rows at once. A round trip for each row would take far longer.

use super::Sql;
use super::query::{Bind, Row};
use crate::error::Result;

/// What stands in a statement for the rows, or for the list after `IN`.
const GAP: &str = "{}";

/// Splits `items` into runs of 100, then of 10, and then of 1. sqlx prepares and caches each
/// distinct statement, so there must be only a few sizes.
fn runs<T>(mut items: &[T]) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let size = [100, 10, 1].into_iter().find(|size| *size <= items.len())?;
        items.split_off(..size)
    })
}

fn parameters(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

impl Sql<'_> {
    /// Runs an `INSERT … VALUES {}` for `rows`.
    pub(super) async fn insert_rows<const N: usize>(
        &mut self,
        insert: &'static str,
        rows: &[[&dyn Bind; N]],
    ) -> Result<()> {
        for run in runs(rows) {
            let tuples = (0..run.len()).map(|row| format!("({})", parameters(row * N + 1, N)));
            let insert = insert.replace(GAP, &tuples.collect::<Vec<_>>().join(", "));
            self.execute_built(&insert, run.as_flattened()).await?;
        }
        Ok(())
    }

    /// Runs a statement that has `IN ({})` for `keys`, and returns its rows, if it has any.
    pub(super) async fn among<R: Row>(
        &mut self,
        query: &'static str,
        keys: impl IntoIterator<Item = &String>,
    ) -> Result<Vec<R>> {
        let keys: Vec<&dyn Bind> = keys.into_iter().map(|key| key as _).collect();
        let mut rows = Vec::new();
        for run in runs(&keys) {
            rows.extend(self.all_built(&query.replace(GAP, &parameters(1, run.len())), run).await?);
        }
        Ok(rows)
    }
}
