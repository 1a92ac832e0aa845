//! Migrating a registry from SQLite and a disk to PostgreSQL and a bucket.
//!
//! Blobs are copied first, skipping any that are already in the bucket. The rows are copied last,
//! in one transaction, so an interrupted migration leaves the new database empty.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpdepot_manifests::Digest;
use serde::Serialize;

use crate::access::Signer;
use crate::db::{BlobRow, Database, Dialect, Sql};
use crate::error::{Error, StartError};
use crate::folder::{DATABASE_FILE, DataFolder};
use crate::settings::Settings;
use crate::store::Store;

const CONCURRENT_COPIES: usize = 4;

/// What [`migrate`] did.
#[derive(Default, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MigrationReport {
    pub copied_blobs: u64,
    pub copied_bytes: u64,
    /// Blobs that an earlier attempt had already copied.
    pub skipped_blobs: u64,
    /// Blobs that were not copied because a scrub had found them damaged. Pushing such a blob again
    /// still repairs it.
    pub damaged_blobs: u64,
    pub rows: u64,
}

/// Copies the registry in the folder `data`, which no server may be using, to the database and the
/// storage of `settings`. Every blob and row is read back and compared. The folder stays usable.
pub async fn migrate(
    data: &Path,
    settings: &Settings,
    progress: impl Fn(&MigrationReport),
) -> Result<MigrationReport, StartError> {
    let refusal = |why: &str| StartError::Migration(why.to_owned());
    let url = settings.database.as_ref().filter(|_| settings.storage.is_some());
    let url = url.ok_or_else(|| refusal("name both --database and --storage"))?;
    if !data.join(DATABASE_FILE).exists() {
        return Err(refusal(&format!("there is no registry in {}", data.display())));
    }
    let folder = DataFolder::open(data, &Settings::default())?;
    let (disk, bucket) =
        (Store::open(folder.path(), &Settings::default())?, Store::open(folder.path(), settings)?);
    let (source, target) = (Database::open(&folder).await?, Database::connect(url).await?);
    if !target.read(async |sql| sql.users().await).await?.is_empty() {
        return Err(refusal(
            "that database holds a registry already; if an earlier migration completed, there is nothing to do",
        ));
    }
    let signer = Signer::load(&source).await?;
    let [former, owner] = [Dialect::Sqlite, Dialect::Postgres].map(|kind| signer.registry_id(kind));
    bucket.claim(&owner, Some(&former), false).await?;

    let copy = async |digest: &Digest, size| {
        if bucket.is_intact(digest, size).await? {
            return Ok(false);
        } else if !disk.is_intact(digest, size).await? {
            return Err(refusal(&format!("{digest} is damaged here; run `admin scrub` first")));
        }
        bucket.copy_in(&folder.path().join(Store::relative_path(digest)), digest).await?;
        bucket.is_intact(digest, size).await?.then_some(true).ok_or_else(|| {
            refusal(&format!("the copy of {digest} in the bucket differs from the original"))
        })
    };
    let (mut report, mut batch) = (MigrationReport::default(), Vec::new());
    loop {
        batch = source.read(async |sql| sql.linked_blobs(batch.last()).await).await?;
        if batch.is_empty() {
            break;
        }
        report.damaged_blobs += batch.iter().filter(|blob| blob.damaged).count() as u64;
        let each = async |blob: &BlobRow| {
            copy(&blob.digest, blob.size).await.map(|is_copied| is_copied.then_some(blob.size))
        };
        let mut copies = stream::iter(batch.iter().filter(|blob| !blob.damaged))
            .map(each)
            .buffer_unordered(CONCURRENT_COPIES);
        while let Some(copied) = copies.try_next().await? {
            report.copied_blobs += u64::from(copied.is_some());
            report.skipped_blobs += u64::from(copied.is_none());
            report.copied_bytes += copied.unwrap_or(0);
        }
        progress(&report);
    }
    let fill = async |from: &mut Sql<'_>| {
        let fill = async |to: &mut Sql<'_>| {
            let rows = to.fill_from(from).await?;
            to.record_bucket_use().await.map(|()| rows)
        };
        target.write("(migration)", fill).await
    };
    report.rows = source.read(fill).await.map_err(|error: Error| refusal(&error.to_string()))?;
    source.close().await;
    Ok(report)
}
