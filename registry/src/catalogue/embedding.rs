//! Embedding each connector in the background, so that search can rank it by meaning.

use std::sync::Arc;

use super::Catalogue;
use super::index::LEASE as INDEXER_LEASE;
use crate::db::{SearchRow, Sql};
use crate::error::Result;
use crate::search::Model;
use crate::sys::blocking;

impl Catalogue {
    /// Embeds what each run of the indexer has changed. Never returns.
    pub(crate) async fn embed_on_schedule(&self) {
        let Some(model) = &self.model else {
            return std::future::pending().await;
        };
        let (mut indexed, mut revision) = (self.answered.subscribe(), 0);
        loop {
            drop(indexed.changed().await);
            // A failure is only logged, because the next run resumes from the same place.
            if let Err(error) = self.embed_changes(model, &mut revision).await {
                tracing::warn!(%error, "cannot embed connectors for search");
            }
        }
    }

    /// Embeds the documents after `revision` that have no vectors, and advances `revision`. It
    /// stops if another server is doing that with the same model.
    async fn embed_changes(&self, model: &Arc<Model>, revision: &mut u64) -> Result<()> {
        let lease = format!("(embedding with {})", model.id);
        loop {
            let mut rows = self.search_rows(*revision).await?;
            let Some(last) = rows.last().map(|row| row.revision) else { return Ok(()) };
            rows.retain(|row| row.document.is_some() && row.vectors.is_none());
            if !rows.is_empty()
                && self.depot.with_lease(&lease, self.embed(model, rows)).await?.is_none()
            {
                return Ok(());
            }
            *revision = last;
        }
    }

    async fn embed(&self, model: &Arc<Model>, rows: Vec<SearchRow>) -> Result<()> {
        for SearchRow { repository, revision, document, .. } in rows {
            let (shared, name) = (Arc::clone(model), repository.name().to_owned());
            let embed = move || shared.embed_document(&name, &document.unwrap_or_default());
            let vectors = match blocking(embed).await {
                Ok(vectors) => vectors,
                Err(error) => {
                    tracing::warn!(%repository, %error, "the search model cannot read a connector");
                    continue;
                }
            };
            let store = async |sql: &mut Sql<'_>| {
                sql.set_vectors((&repository, revision), &model.id, &vectors).await
            };
            self.db.write_under(INDEXER_LEASE, "(server)", store).await?;
        }
        Ok(())
    }
}
