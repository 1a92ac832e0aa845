//! Searching for connectors: keeping this server's index in step with the database, and turning a
//! ranking into a page of results.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpdepot_manifests::api::{Action, Found, FoundTool, Kind, Listing, Search};
use mcpdepot_manifests::{Namespace, Repository};

use super::Catalogue;
use crate::access::Caller;
use crate::db::{SearchRow, Sql};
use crate::error::{Error, Result};
use crate::search::{Index, Query, Traits, shortened};
use crate::sys::blocking;

const MAX_QUERY_LENGTH: usize = 1000;
/// How many searches are ranked at once. Each takes processor time, and anyone may send one.
pub(super) const CONCURRENT_SEARCHES: usize = 4;
/// How long after a connector is added a search still waits for its vectors.
const EMBEDDING_TIMEOUT: Duration = Duration::from_secs(2);
const FEW_CONNECTORS: usize = 16;

/// The index, with every row of the database up to `revision`.
#[derive(Default)]
pub(super) struct LoadedIndex {
    index: Index,
    revision: u64,
}

impl LoadedIndex {
    fn apply(&mut self, SearchRow { repository, revision, document, traits, vectors }: SearchRow) {
        match document {
            Some(document) => self.index.set(repository, &document, traits, vectors),
            None => self.index.remove(&repository),
        }
        self.revision = revision;
    }
}

impl Catalogue {
    /// Searches the connectors that the caller may read.
    pub(crate) async fn search(&self, caller: &Caller, mut search: Search) -> Result<Found> {
        self.depot.access.require_catalog(caller)?;
        search.q = shortened(&search.q, MAX_QUERY_LENGTH);
        self.catch_up().await;
        self.load_index().await?;
        let namespaces = self.searched_namespaces(caller, &search).await?;
        let embedding = self.model.is_some() && self.wait_for_vectors(&namespaces).await?;
        let model = self.model.clone().filter(|_| !search.q.is_empty());
        let (loaded, slot) =
            (Arc::clone(&self.search_index), Arc::clone(&self.searches).acquire_owned().await);
        let rank = move || {
            // The thread keeps the slot, since it goes on even if the request is cancelled.
            let _slot = slot;
            let meaning = model.map(|model| model.embed_query(&search.q)).transpose();
            let meaning = meaning.map_err(std::io::Error::other)?;
            let (text, meaning, filter) = (&search.q, meaning.as_ref(), &|it| passes(&search, it));
            let loaded = loaded.blocking_read();
            let ranking =
                loaded.index.rank(&Query { text, meaning, namespaces: &namespaces, filter });
            let all: Vec<_> = ranking.repositories().collect();
            let page = page_of(&all, &search);
            let hits = page.clone().map(|at| (all[at].clone(), ranking.best_tools(at)));
            Ok::<_, Error>((hits.collect::<Vec<_>>(), page, all.len()))
        };
        let (hits, page, total) = blocking(rank).await?;
        let read = async |sql: &mut Sql<'_>| {
            let mut results = Vec::new();
            for (repository, tools) in &hits {
                results.extend(result(sql, repository, tools).await?);
            }
            Ok(results)
        };
        let results = self.db.read(read).await?;
        Ok(Found {
            results,
            more: page.end < total,
            offset: page.start,
            total: Some(total),
            embedding,
        })
    }

    /// Applies the rows that have changed. The first call reads them all, so a server that is never
    /// searched spends no memory on the index.
    async fn load_index(&self) -> Result<()> {
        let _loading = self.loading.lock().await;
        loop {
            let revision = self.search_index.read().await.revision;
            let rows = self.search_rows(revision).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let mut loaded = Arc::clone(&self.search_index).write_owned().await;
            blocking(move || rows.into_iter().for_each(|row| loaded.apply(row))).await;
        }
    }

    pub(super) async fn search_rows(&self, revision: u64) -> Result<Vec<SearchRow>> {
        let model = self.model.as_ref().map(|model| model.id.clone());
        self.db.read(async |sql| sql.search_rows(revision, model).await).await
    }

    /// Waits a little if a few connectors have just been added, so that they are ranked by meaning
    /// too. Returns whether any still has no vectors.
    async fn wait_for_vectors(&self, namespaces: &[Namespace]) -> Result<bool> {
        let start = Instant::now();
        loop {
            let missing = self.search_index.read().await.index.without_vectors(namespaces);
            let is_recent = |added: &Instant| start.min(*added).elapsed() < EMBEDDING_TIMEOUT;
            if missing.len() > FEW_CONNECTORS || !missing.iter().any(is_recent) {
                return Ok(!missing.is_empty());
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
            self.load_index().await?;
        }
    }

    async fn searched_namespaces(
        &self,
        caller: &Caller,
        search: &Search,
    ) -> Result<Vec<Namespace>> {
        let mut rows =
            self.db.read(async |sql| sql.visible_namespaces(caller.viewer()).await).await?;
        rows.retain(|(name, access)| {
            search.namespace.as_ref().is_none_or(|wanted| wanted == name)
                && self
                    .depot
                    .access
                    .denial_reason(caller, Action::Pull, name, Some(*access))
                    .is_none()
        });
        Ok(rows.into_iter().map(|(name, _)| name).collect())
    }
}

fn passes(search: &Search, traits: Traits) -> bool {
    search.kind.is_none_or(|kind| (kind == Kind::Remote) == traits.is_remote)
        && (traits.is_confined || !search.confined)
}

/// The positions in `all` that were asked for. A page continues from a connector, not from a number,
/// so that it neither repeats nor skips one when others are added or removed.
fn page_of(all: &[&Repository], search: &Search) -> Range<usize> {
    let limit = search.limit.unwrap_or(20).min(100);
    let position_of = |wanted: &Repository| match search.q.is_empty() {
        true => Some(all.binary_search(&wanted)),
        false => all.iter().position(|other| *other == wanted).map(Ok),
    };
    let position = |name: &Option<Repository>| name.as_ref().and_then(position_of);
    let start = match (position(&search.after), position(&search.before)) {
        (Some(Ok(at)), _) => at + 1,
        (Some(Err(next)), _) => next,
        (None, Some(Ok(at) | Err(at))) => return at.saturating_sub(limit)..at,
        (None, None) => search.offset.min(all.len()),
    };
    start..all.len().min(start + limit)
}

/// A connector's listing with the `tools` that matched, or `None` if it has just been removed.
async fn result(
    sql: &mut Sql<'_>,
    repository: &Repository,
    tools: &[usize],
) -> Result<Option<Listing>> {
    let Some(mut listing) = sql.listing(repository).await? else { return Ok(None) };
    if !tools.is_empty() {
        let document = sql.search_document(repository).await?;
        let matching = tools.iter().filter_map(|at| document.tools.get(*at));
        listing.matching_tools = Vec::from_iter(matching.map(|tool| FoundTool {
            name: tool.name.clone(),
            description: tool.description.clone(),
            deprecated: tool.is_deprecated,
        }));
        listing.tool = listing.matching_tools.first().cloned();
    }
    Ok(Some(listing))
}
