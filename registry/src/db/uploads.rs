//! Uploads in progress. The change log records only the resulting blob, and not the steps of an
//! upload.

use std::ops::Range;

use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::{Digest, Repository, Username};

use super::Sql;
use super::query::unsigned;
use crate::error::{Error, Result};
use crate::store::UploadId;

impl Sql<'_> {
    /// Adds an upload's row, unless it has one.
    pub(crate) async fn add_upload(
        &mut self,
        id: &UploadId,
        repository: &Repository,
        user: &Username,
    ) -> Result<()> {
        self.ensure_repository(repository).await?;
        let insert = "INSERT INTO uploads (id, repository, username, touched_at)
                      VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        self.send(insert, &[id, repository, user, &Time::now()]).await
    }

    /// The acknowledged size of the user's upload, while it can still be written to.
    pub(crate) async fn upload_size(
        &mut self,
        id: &UploadId,
        repository: &Repository,
        user: &Username,
    ) -> Result<Option<u64>> {
        let query = "SELECT size FROM uploads
                     WHERE id = $1 AND repository = $2 AND username = $3 AND digest IS NULL";
        let row = self.first(query, &[id, repository, user]).await?;
        Ok(row.map(|(size,)| unsigned(size)))
    }

    /// Records that the upload now includes `bytes`. `part` names the object that holds them, if
    /// the store made one. Returns false if the upload is gone, or if a request to another server
    /// has already added to it.
    pub(crate) async fn advance_upload(
        &mut self,
        id: &UploadId,
        bytes: Range<u64>,
        part: Option<String>,
    ) -> Result<bool> {
        let update = "UPDATE uploads SET size = $3, touched_at = $4 WHERE id = $1 AND size = $2 AND digest IS NULL";
        let advanced = self.execute(update, &[id, &bytes.start, &bytes.end, &Time::now()]).await?;
        if advanced && part.is_some() {
            self.send("INSERT INTO upload_parts VALUES ($1, $2, $3)", &[id, &bytes.start, &part])
                .await?;
        }
        Ok(advanced)
    }

    pub(crate) async fn touch_upload(&mut self, id: &UploadId) -> Result<()> {
        self.send("UPDATE uploads SET touched_at = $2 WHERE id = $1", &[id, &Time::now()]).await
    }

    /// The parts that hold an upload's first `size` bytes, in order.
    pub(crate) async fn upload_parts(&mut self, id: &UploadId, size: u64) -> Result<Vec<String>> {
        self.column(
            "SELECT name FROM upload_parts WHERE upload = $1 AND start < $2 ORDER BY start",
            &[id, &size],
        )
        .await
    }

    /// Pins `digest`, which stops garbage collection from deleting that blob while the upload's row
    /// exists. Returns false if the blob is already marked for deletion.
    pub(crate) async fn pin(&mut self, id: &UploadId, digest: &Digest, size: u64) -> Result<bool> {
        let insert = "INSERT INTO blobs (digest, size) VALUES ($1, $2)
                      ON CONFLICT (digest) DO UPDATE SET size = $2 WHERE blobs.doomed_until <= $3";
        let now = Time::now();
        self.send(insert, &[digest, &size, &now]).await?;
        let update = "UPDATE uploads SET digest = $2, touched_at = $3 WHERE id = $1 AND digest IS NULL
                      AND EXISTS (SELECT 1 FROM blobs WHERE blobs.digest = $2 AND doomed_until <= $3)";
        if self.execute(update, &[id, digest, &now]).await? {
            return Ok(true);
        }
        let is_open = "SELECT 1 FROM uploads WHERE id = $1 AND digest IS NULL";
        self.exists(is_open, &[id]).await?.then_some(false).ok_or(Error::UploadUnknown)
    }

    pub(crate) async fn unpin(&mut self, id: &UploadId) -> Result<()> {
        self.send("UPDATE uploads SET digest = NULL WHERE id = $1", &[id]).await
    }

    /// Returns false if the upload was gone already.
    pub(crate) async fn remove_upload(&mut self, id: &UploadId) -> Result<bool> {
        self.execute("DELETE FROM uploads WHERE id = $1", &[id]).await
    }

    /// The uploads of one user or of all, each with the time when it was last written to.
    pub(crate) async fn uploads(
        &mut self,
        user: Option<&Username>,
    ) -> Result<Vec<(UploadId, Time)>> {
        let rows: Vec<(String, i64)> = match user {
            Some(user) => {
                self.all("SELECT id, touched_at FROM uploads WHERE username = $1", &[user]).await?
            }
            None => self.all("SELECT id, touched_at FROM uploads", &[]).await?,
        };
        let upload = |(id, at): (String, i64)| Some((UploadId::parse(&id)?, Time::from_millis(at)));
        Ok(rows.into_iter().filter_map(upload).collect())
    }

    /// Returns false if the upload has been written to since `cutoff`.
    pub(crate) async fn remove_stale_upload(
        &mut self,
        id: &UploadId,
        cutoff: Time,
    ) -> Result<bool> {
        self.execute("DELETE FROM uploads WHERE id = $1 AND touched_at <= $2", &[id, &cutoff]).await
    }
}
