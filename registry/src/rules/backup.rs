//! A consistent copy of the data folder, as a tar stream, made while serving.

use std::io;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use mcpdepot_manifests::api::Time;
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::verify::Verifier;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;

use crate::Depot;
use crate::db::{BlobRow, Database};
use crate::error::{Error, Result};
use crate::folder::{DATABASE_FILE, FORMAT, FORMAT_FILE};
use crate::store::{Store, UploadId};

/// How long a hold outlasts a server that crashed during a backup.
const HOLD: Duration = Duration::from_mins(3);
const BLOCK: usize = 512;

/// Where the tar's bytes go.
pub(crate) struct Tar(pub mpsc::Sender<Result<Bytes>>);

impl Depot {
    /// Writes a snapshot of the database, every blob that it names, and last the format file, so
    /// that a backup which was cut short can be told from a whole one.
    pub(crate) async fn back_up(&self, actor: &str, tar: &Tar) -> Result<()> {
        let id = UploadId::random();
        let hold = async |until| {
            self.db.write(actor, async |sql| sql.hold(id.as_str(), until).await).await
        };
        hold(Time::now().plus(HOLD)).await?;
        let renew = async {
            loop {
                tokio::time::sleep(HOLD / 3).await;
                hold(Time::now().plus(HOLD)).await?;
            }
        };
        let written = tokio::select! {
            written = self.write_backup(&id, tar) => written,
            failed = renew => failed,
        };
        self.store.delete_upload(&id).await?;
        hold(Time::now()).await?;
        written?;
        let format = stream::iter([Ok(Bytes::from(FORMAT))]);
        tar.file(Path::new(FORMAT_FILE), FORMAT.len() as u64, format).await?;
        tar.send(vec![0; 2 * BLOCK].into()).await
    }

    async fn write_backup(&self, id: &UploadId, tar: &Tar) -> Result<()> {
        let (_lock, path) = (self.store.lock_upload(id).await?, self.store.scratch_path(id));
        let snapshot = Database::snapshot(&self.folder.database(), &path).await?;
        let blobs = self.write_blobs(&snapshot, tar).await;
        snapshot.close().await;
        blobs?;
        let file = fs_err::tokio::File::open(&path).await?;
        let size = file.metadata().await?.len();
        let content = ReaderStream::with_capacity(file, 256 * 1024).err_into();
        tar.file(Path::new(DATABASE_FILE), size, content).await
    }

    async fn write_blobs(&self, snapshot: &Database, tar: &Tar) -> Result<()> {
        let mut batch = Vec::new();
        loop {
            batch = snapshot.read(async |sql| sql.linked_blobs(batch.last()).await).await?;
            if batch.is_empty() {
                return Ok(());
            }
            for BlobRow { digest, size, .. } in batch.iter().filter(|blob| !blob.damaged) {
                let damaged = || Error::Conflict(format!("{digest} is damaged; run `admin scrub`"));
                let file = self.store.blob(digest, *size).await?.ok_or_else(damaged)?;
                let verifier = Verifier::new(&Descriptor::new("", digest.clone(), *size));
                let content = verifier.stream(Box::pin(file.stream(0..*size).err_into::<Error>()));
                tar.file(&Store::relative_path(digest), *size, content.map_err(|_| damaged()))
                    .await?;
            }
        }
    }
}

impl Tar {
    async fn file(
        &self,
        path: &Path,
        size: u64,
        content: impl Stream<Item = Result<Bytes>>,
    ) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        header.set_mtime(Time::now().millis().unsigned_abs() / 1000);
        // With no content, this writes just the header, and before it a long name if need be.
        let mut headers = tar::Builder::new(Vec::new());
        headers.append_data(&mut header, path, io::empty())?;
        self.send(headers.get_ref().clone().into()).await?;

        let mut content = std::pin::pin!(content);
        while let Some(bytes) = content.try_next().await? {
            self.send(bytes).await?;
        }
        self.send(vec![0; (size.next_multiple_of(BLOCK as u64) - size) as usize].into()).await
    }

    async fn send(&self, bytes: Bytes) -> Result<()> {
        self.0.send(Ok(bytes)).await.map_err(|_| Error::BodyBroken)
    }
}
