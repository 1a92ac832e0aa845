//! Importing advisories into a registry. The files are read here, and sent in batches.

use std::path::Path;

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::advisory::{self, ReadReport};
use mcpdepot_manifests::api::{AdvisoryBatch, Count};
use mcpdepot_manifests::text::Diagnostic;
use reqwest::Method;

use super::Account;
use super::error::Result;

impl Account {
    /// Imports the OSV records under `path`. Returns what was read, and how many records were new
    /// or had changed.
    pub(crate) async fn import_advisories(
        &self,
        path: &Path,
        limits: Limits,
    ) -> Result<(ReadReport, u64)> {
        let (path, (sender, mut batches)) = (path.to_owned(), tokio::sync::mpsc::channel(1));
        let reading = tokio::task::spawn_blocking(move || {
            let stopped = |_| Diagnostic::new(&path, "the import has stopped");
            advisory::read_in_batches(&path, &limits, |batch| {
                sender.blocking_send(batch).map_err(stopped)
            })
        });
        let mut changed = 0;
        while let Some(advisories) = batches.recv().await {
            let batch = AdvisoryBatch { advisories };
            changed += self
                .connection
                .call::<Count>(Method::POST, "admin/advisories", &batch)
                .await?
                .count;
        }
        Ok((reading.await.map_err(std::io::Error::from)??, changed))
    }
}
