//! Searching for connectors by name, description and tools.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::Repository;
use mcpdepot_manifests::api::{Found, Listing, Search};

use super::Catalogue;
use super::index::words_of;
use crate::access::Caller;
use crate::db::{Hit, Order, SearchScope, Sql, Word};
use crate::error::{Error, Result};

const MAX_WORDS: usize = 24;
const MAX_RESULTS: usize = 1000;
/// The most passages that are read for one word. Ranking every passage that contains a common word
/// would take seconds.
const MAX_HITS: u64 = 1000;
/// Words that are common in questions and would match nearly every connector. They are ignored
/// unless the query has no other words.
#[rustfmt::skip]
const STOP_WORDS: [&str; 32] = [
    "a", "an", "and", "are", "can", "connector", "connectors", "do", "does", "for", "from", "how",
    "i", "in", "is", "it", "let", "lets", "mcp", "me", "my", "of", "on", "or", "server", "that",
    "the", "to", "tool", "what", "which", "with",
];

/// Splits a query into the words to search for. No character has a special meaning, so any text is
/// a valid query.
fn words(query: &str) -> Vec<String> {
    // `GitHub` should be one word and `createIssue` two, so both ways of splitting are searched
    // for.
    let both = format!("{} {}", words_of(&query.to_lowercase()), words_of(query).to_lowercase());
    let mut seen = BTreeSet::new();
    let (stop_words, significant): (Vec<_>, Vec<_>) = both
        .split_whitespace()
        .filter(|word| seen.insert(*word))
        // Skip words that consist only of combining accents. Some of those count as letters, but
        // the index drops accents.
        .filter(|word| word.contains(|c| !('\u{300}'..='\u{36f}').contains(&c)))
        .partition(|word| STOP_WORDS.contains(word));
    if significant.is_empty() { stop_words } else { significant }
        .into_iter()
        .take(MAX_WORDS)
        .map(str::to_owned)
        .collect()
}

impl Catalogue {
    /// Searches the connectors that the caller may read. A connector's score is that of its own
    /// passage plus that of its best tool, so having many tools gives no advantage.
    pub(crate) async fn search(
        &self,
        caller: &Caller,
        Search { q, limit, offset }: &Search,
    ) -> Result<Found> {
        let limit = limit.unwrap_or(20).min(100);
        if q.trim().is_empty() {
            return self.listings(caller, Order::Name, [*offset, limit]).await;
        }
        self.depot.access.require_catalog(caller)?;
        self.catch_up().await;
        let mut found: BTreeMap<Repository, (i64, Option<_>)> = BTreeMap::new();
        for Hit { repository, tool, score, .. } in self.hits(caller, words(q)).await? {
            let (total, best) = found.entry(repository).or_default();
            if tool.is_none() || best.is_none() {
                *total += score;
            }
            *best = best.take().or(tool);
        }
        let mut found = Vec::from_iter(found);
        let is_named = |repository: &Repository| repository.name().eq_ignore_ascii_case(q.trim());
        found.sort_by_key(|(repository, (score, _))| Reverse((is_named(repository), *score)));

        // Yanked and revoked connectors come last. Each costs a query, so only the best are sorted.
        found.truncate(MAX_RESULTS);
        let (end, mut usable, mut withdrawn) =
            (offset.saturating_add(limit), Vec::new(), Vec::new());
        let (more, is_past_the_end) = (found.len() > end, found.len() <= *offset);
        for (repository, (_, tool)) in found {
            if usable.len() >= end || is_past_the_end {
                break;
            }
            if let Some(listing) = self.db.read(async |sql| sql.listing(&repository).await).await? {
                let list =
                    if listing.yanked || listing.revoked { &mut withdrawn } else { &mut usable };
                list.push(Listing { tool, ..listing });
            }
        }
        let results = usable.into_iter().chain(withdrawn).skip(*offset).take(limit).collect();
        Ok(Found { results, more })
    }

    /// Finds passages that contain any of the words, best first. At most [`MAX_HITS`] are read for
    /// each word. If that limit cuts a result short, further queries look for the passages most
    /// likely to rank well: those that contain all the words.
    async fn hits(&self, caller: &Caller, texts: Vec<String>) -> Result<Vec<Hit>> {
        let mut words = Vec::new();
        for text in texts {
            words.push(
                self.db.read(async |sql| sql.word(caller.viewer(), text, MAX_HITS).await).await?,
            );
        }
        let ask = async |words: &[Word], within| {
            let read =
                async |sql: &mut Sql<'_>| sql.hits(caller.viewer(), words, within, MAX_HITS).await;
            let hits = self.db.read(read).await?;
            let is_truncated = hits.len() as u64 == MAX_HITS;
            Ok::<_, Error>((
                self.depot.access.readable_among(caller, hits, |hit| &hit.repository),
                is_truncated,
            ))
        };
        let (mut found, mut any_truncated) = (BTreeMap::<i64, Hit>::new(), false);
        let mut note = |hits: Vec<Hit>, combine: fn(i64, i64) -> i64| {
            for hit in hits {
                let known = found.entry(hit.passage);
                known
                    .and_modify(|known| known.score = combine(known.score, hit.score))
                    .or_insert(hit);
            }
        };
        for word in words.chunks(1) {
            let (hits, is_truncated) = ask(word, SearchScope::Anywhere).await?;
            any_truncated |= is_truncated;
            note(hits, i64::saturating_add);
        }
        if any_truncated && words.len() > 1 {
            note(ask(&words, SearchScope::Anywhere).await?.0, i64::max);
        }
        if any_truncated {
            note(ask(&words, SearchScope::Title).await?.0, i64::max);
        }
        let mut hits = Vec::from_iter(found.into_values());
        hits.sort_by_key(|hit| Reverse(hit.score));
        Ok(hits)
    }
}
