//! Following the pages of a server's list of tools, prompts or resources.
//!
//! A cursor is opaque, so since MCP revision 2026-07-28 even an empty one asks for another page.
//! But some servers end a list with an empty cursor, or with the last one again, and then repeat
//! themselves, or refuse it. A number is not a valid cursor at all. So such a cursor is followed only for as long as it brings something new.

use std::collections::HashSet;

use serde_json::Value;

/// Stops an endless list of small pages, which would take a long time to reach the size limit.
pub(super) const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Paging {
    cursors: HashSet<String>,
    items: HashSet<String>,
    /// Whether the last cursor may have been meant as the end of the list.
    pub is_in_doubt: bool,
}

impl Paging {
    /// Takes note of a page's `items`, and returns whether they only repeat what came before.
    pub(super) fn is_repetition(&mut self, items: &Value) -> bool {
        let known = self.items.len();
        let key = |item: &Value| format!("{} {}", item["name"], item["uri"]);
        self.items.extend(items.as_array().into_iter().flatten().map(key));
        self.is_in_doubt && self.items.len() == known
    }

    /// Returns the cursor of the page that follows `result`, if one does.
    pub(super) fn next(&mut self, result: &Value) -> Option<Value> {
        let cursor = Some(&result["nextCursor"]).filter(|c| c.is_string() || c.is_number())?;
        self.is_in_doubt =
            !self.cursors.insert(cursor.to_string()) || cursor == "" || cursor.is_number();
        Some(cursor.clone())
    }
}
