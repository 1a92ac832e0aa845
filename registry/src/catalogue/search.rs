//! Finding connectors by what they are called, say of themselves, and can do.

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::{Found, Listing, Search};

use super::index::words_of;
use crate::Depot;
use crate::access::Caller;
use crate::db::{Hit, Order};
use crate::error::Result;

const MOST_WORDS: usize = 24;
/// What a question is made of, and every connector would match.
const FILLER: [&str; 32] = [
    "a",
    "an",
    "and",
    "are",
    "can",
    "connector",
    "connectors",
    "do",
    "does",
    "for",
    "from",
    "how",
    "i",
    "in",
    "is",
    "it",
    "let",
    "lets",
    "mcp",
    "me",
    "my",
    "of",
    "on",
    "or",
    "server",
    "that",
    "the",
    "to",
    "tool",
    "what",
    "which",
    "with",
];

/// No character of a query has a meaning, so any text will do.
fn words(query: &str) -> Vec<String> {
    // `GitHub` is one word, and `createIssue` two.
    let both = format!("{} {}", words_of(&query.to_lowercase()), words_of(query).to_lowercase());
    let mut seen = BTreeSet::new();
    let (filler, telling): (Vec<_>, Vec<_>) = both
        .split_whitespace()
        .filter(|word| seen.insert(*word))
        .partition(|word| FILLER.contains(word));
    if telling.is_empty() { filler } else { telling }
        .into_iter()
        .take(MOST_WORDS)
        .map(str::to_owned)
        .collect()
}

impl Depot {
    /// A connector scores for its own passage and its best tool's, so having many tools is no help.
    pub(crate) async fn search(
        &self,
        caller: &Caller,
        Search { q, limit, offset }: &Search,
    ) -> Result<Found> {
        let limit = limit.unwrap_or(20).min(100);
        if q.trim().is_empty() {
            return self.listings(caller, Order::Name, [*offset, limit]).await;
        }
        self.require_catalog(caller)?;
        self.catch_up().await;
        let words = words(q);
        let hits = if words.is_empty() {
            Vec::new()
        } else {
            self.db.read(async |sql| sql.hits(caller.who(), &words).await).await?
        };
        let mut found: BTreeMap<Repository, (i64, Option<_>)> = BTreeMap::new();
        for Hit { repository, tool, score } in
            self.readable_among(caller, hits, |hit| &hit.repository)
        {
            let (total, best) = found.entry(repository).or_default();
            if tool.is_none() || best.is_none() {
                *total += score;
            }
            *best = best.take().or(tool);
        }
        let mut found = Vec::from_iter(found);
        let is_named = |repository: &Repository| repository.name().eq_ignore_ascii_case(q.trim());
        found.sort_by_key(|(repository, (score, _))| {
            std::cmp::Reverse((is_named(repository), *score))
        });

        let (more, mut results) = (found.len() > offset.saturating_add(limit), Vec::new());
        for (repository, (_, tool)) in found.into_iter().skip(*offset).take(limit) {
            let listing = self.db.read(async |sql| sql.listing(&repository).await).await?;
            results.extend(listing.map(|listing| Listing { tool, ..listing }));
        }
        Ok(Found { results, more })
    }
}
