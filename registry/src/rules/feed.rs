//! The change feed, and the listing of a repository's whole contents. Both let a mirror stay up to
//! date with few requests.

use mcpdepot_manifests::api::{Action, Contents, FEED_NOW, Feed, Time};

use crate::access::{Caller, Readable};
use crate::db::{FeedRow, Sql};
use crate::error::{Error, Result};
use crate::rules::Depot;

/// The cursor before the first change.
const START: &str = "start";

impl Depot {
    pub(crate) async fn contents(&self, permit: &Readable) -> Result<Contents> {
        let mut contents = self.db.read(async |sql| sql.contents(&permit.repository).await).await?;
        contents.unapproved.retain(|_, _| permit.by_publisher);
        Ok(contents)
    }

    /// The changes after `cursor` that the caller may see.
    pub(crate) async fn feed(&self, caller: &Caller, cursor: Option<&str>) -> Result<Feed> {
        self.access.require_catalog(caller)?;
        let cursor = cursor.unwrap_or(START);
        let backwards = cursor == FEED_NOW;
        let viewer = caller.viewer();
        let read = async |sql: &mut Sql<'_>| {
            let mut from = if backwards { i64::MAX } else { self.position(sql, cursor).await? };
            loop {
                let mut rows = sql.feed(viewer, from, backwards).await?;
                let Some(last) = rows.last() else { return Ok(rows) };
                from = last.sequence;
                rows.retain(|row| {
                    self.access
                        .denial_reason(caller, Action::Pull, &row.item.namespace, Some(row.access))
                        .is_none()
                });
                if !rows.is_empty() {
                    return Ok(rows);
                }
            }
        };
        let rows = self.db.read(read).await?;
        if backwards {
            let cursor = rows.first().map_or(START.to_owned(), |row| self.cursor(row));
            return Ok(Feed { changes: Vec::new(), cursor, more: false });
        }
        let cursor = rows.last().map_or(cursor.to_owned(), |row| self.cursor(row));
        Ok(Feed {
            more: !rows.is_empty(),
            changes: rows.into_iter().map(|row| row.item).collect(),
            cursor,
        })
    }

    /// Encodes a row's position as a cursor. The sequence number is masked, because gaps in it
    /// would reveal how many changes the caller cannot see. The time is included so that a registry
    /// restored from a backup does not mistake a newer cursor for one of its own changes.
    fn cursor(&self, row: &FeedRow) -> String {
        let at = row.item.at.millis();
        format!("{at:x}-{:x}", row.sequence.cast_unsigned() ^ self.access.signer.mask(at))
    }

    async fn position(&self, sql: &mut Sql<'_>, cursor: &str) -> Result<i64> {
        let parse = || {
            let (at, masked) = cursor.split_once('-')?;
            let (at, masked) =
                (i64::from_str_radix(at, 16).ok()?, u64::from_str_radix(masked, 16).ok()?);
            Some(((masked ^ self.access.signer.mask(at)).cast_signed(), Time::from_millis(at)))
        };
        match parse() {
            _ if cursor == START => Ok(0),
            Some((sequence, at)) if sql.has_change(sequence, at).await? => Ok(sequence),
            _ => Err(Error::NotFound("such cursor in this registry's history".to_owned())),
        }
    }
}
