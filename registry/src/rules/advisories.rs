//! Importing advisories, and answering questions about them.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use mcpdepot_manifests::advisory::{self, Advisory, ReadReport};
use mcpdepot_manifests::api::{AdvisoryQuery, KnownAdvisories};
use mcpdepot_manifests::text::Diagnostic;

use crate::access::Caller;
use crate::db::Actor;
use crate::error::{Error, Result};
use crate::rules::Depot;
use crate::store::{UploadFile, UploadId};
use crate::sys::blocking;

const ACTOR: &str = "(advisories)";
const MAX_QUERIED_PACKAGES: usize = 5000;

impl Depot {
    /// Imports advisories for an administrator, and returns how many were new or had changed.
    pub(crate) async fn import_advisories(
        &self,
        caller: &Caller,
        advisories: &[Advisory],
    ) -> Result<u64> {
        self.add_advisories(caller.admin()?.actor(), advisories).await
    }

    async fn add_advisories(&self, actor: Actor<'_>, advisories: &[Advisory]) -> Result<u64> {
        self.db.write(actor, async |sql| sql.add_advisories(advisories).await).await
    }

    pub(crate) async fn advisories(
        &self,
        caller: &Caller,
        query: &AdvisoryQuery,
    ) -> Result<KnownAdvisories> {
        self.access.require_login_if_private(caller)?;
        if query.packages.len() > MAX_QUERIED_PACKAGES {
            return Err(Error::BadRequest(format!(
                "ask about at most {MAX_QUERIED_PACKAGES} packages at once"
            )));
        }
        self.db.read(async |sql| sql.known_advisories(&query.packages).await).await
    }

    /// Whether this server, of all that share the database, is to fetch advisories for `time`.
    pub(crate) async fn lease_advisory_fetch(&self, time: Duration) -> Result<bool> {
        self.db.write(ACTOR, async |sql| sql.lease(ACTOR, &self.id, time).await).await
    }

    /// Imports a zip of OSV records. It is saved to a file first, since a zip is read from its end.
    pub(crate) async fn import_zip(
        &self,
        zip: impl Stream<Item = Result<Bytes>>,
    ) -> Result<ReadReport> {
        let file = self.store.lock_upload(&UploadId::random()).await?;
        let imported = async {
            let (mut zip, mut size) = (std::pin::pin!(zip), 0);
            while let Some(bytes) = zip.try_next().await? {
                size += bytes.len() as u64;
                let fits = self.settings.limits.blob_size().check(size);
                fits.map_err(|exceeded| Error::TooLarge("zip", exceeded))?;
                file.append(bytes).await?;
            }
            self.import_file(&file).await
        };
        let imported = imported.await;
        file.delete().await?;
        imported
    }

    async fn import_file(&self, file: &UploadFile) -> Result<ReadReport> {
        let (path, limits) = (file.path().to_owned(), self.settings.limits);
        let (sender, mut batches) = tokio::sync::mpsc::channel(1);
        let reading = blocking(move || {
            let stopped = |_| Diagnostic::new(&path, "the import has stopped");
            advisory::read_in_batches(&path, &limits, |batch| {
                sender.blocking_send(batch).map_err(stopped)
            })
        });
        while let Some(batch) = batches.recv().await {
            self.add_advisories(ACTOR.into(), &batch).await?;
        }
        reading.await.map_err(|error| Error::BadRequest(error.to_string()))
    }
}
