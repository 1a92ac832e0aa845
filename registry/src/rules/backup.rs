//! Backups: a consistent copy of the data folder, streamed as a tar while the server keeps running.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use mcpdepot_manifests::api::{BACKUP_MISSING, Time};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::verify::Verifier;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;
use tracing::Instrument;

use crate::access::Caller;
use crate::db::{Actor, BlobRow, Change, Database, Sql};
use crate::error::{Error, Result};
use crate::folder::{DATABASE_FILE, FORMAT, FORMAT_FILE, PRIVATE_FILE};
use crate::rules::Depot;
use crate::store::{Store, UploadId};

/// A backup places a hold that stops garbage collection from deleting blobs, and keeps renewing it.
/// If the server crashes, the hold expires after this long.
const HOLD_LIFETIME: Duration = Duration::from_mins(3);
const BLOCK: usize = 512;

/// Where the tar's bytes go.
struct Tar(mpsc::Sender<Result<Bytes>>);

impl Depot {
    /// Starts a backup for an administrator, and returns the bytes of its tar as they are written.
    pub(crate) fn start_backup(
        self: &Arc<Self>,
        caller: &Caller,
    ) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
        let admin = caller.admin()?.clone();
        if self.settings.database.is_some() {
            return Err(Error::Conflict(
                "this registry is in PostgreSQL, so back it up with pg_dump and a copy of its blobs"
                    .into(),
            ));
        }
        let (depot, (sender, mut receiver)) = (Arc::clone(self), mpsc::channel(4));
        // The backup runs on a task of its own, so that it cleans up even if the caller
        // disconnects.
        let back_up = async move {
            let tar = Tar(sender);
            if let Err(error) = depot.back_up(admin.actor(), &tar).await {
                tracing::error!(%error, "the backup failed");
                drop(tar.0.send(Err(error)).await);
            }
        };
        tokio::task::spawn_local(back_up.in_current_span());
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)))
    }

    /// Writes a snapshot of the database and every blob that it names. The format file comes last,
    /// so a backup without it is known to be incomplete.
    async fn back_up(&self, actor: Actor<'_>, tar: &Tar) -> Result<()> {
        let id = UploadId::random();
        let record = async |sql: &mut Sql<'_>| {
            sql.record(Change::new("registry.backup", id.as_str()));
            Ok(())
        };
        self.db.write(actor, record).await?;
        let scratch = self.store.lock_upload(&id).await?;
        let hold = async |until| {
            self.db.write(actor, async |sql| sql.hold(id.as_str(), until).await).await
        };
        hold(Time::now().plus(HOLD_LIFETIME)).await?;
        let renew = async {
            loop {
                tokio::time::sleep(HOLD_LIFETIME / 3).await;
                hold(Time::now().plus(HOLD_LIFETIME)).await?;
            }
        };
        let written = tokio::select! {
            written = self.write_backup(scratch.path(), tar) => written,
            failed = renew => failed,
        };
        scratch.delete().await?;
        hold(Time::now()).await?;
        written?;
        if self.settings.is_private() {
            let note =
                "While this file is here, `mcpdepot serve` treats the registry as private.\n";
            tar.text(PRIVATE_FILE, note.to_owned()).await?;
        }
        tar.text(FORMAT_FILE, FORMAT.to_owned()).await?;
        tar.send(vec![0; 2 * BLOCK].into()).await
    }

    async fn write_backup(&self, scratch: &Path, tar: &Tar) -> Result<()> {
        let snapshot = Database::snapshot(&self.folder.database(), scratch).await?;
        let blobs = self.write_blobs(&snapshot, tar).await;
        snapshot.close().await;
        blobs?;
        let file = fs_err::tokio::File::open(scratch).await?;
        let size = file.metadata().await?.len();
        let content = ReaderStream::with_capacity(file, 256 * 1024).err_into();
        tar.file(Path::new(DATABASE_FILE), size, content).await
    }

    /// Writes the blobs. A damaged blob is left out and listed in the backup, so that it does not
    /// prevent all the others from being backed up.
    async fn write_blobs(&self, snapshot: &Database, tar: &Tar) -> Result<()> {
        let (mut batch, mut missing) = (Vec::new(), String::new());
        loop {
            batch = snapshot.read(async |sql| sql.linked_blobs(batch.last()).await).await?;
            if batch.is_empty() {
                break;
            }
            for BlobRow { digest, size, .. } in &batch {
                if !self.store.is_intact(digest, *size).await? {
                    missing += &format!("{digest}\n");
                    continue;
                }
                let damaged = || Error::Conflict(format!("{digest} is damaged; run `admin scrub`"));
                let file = self.store.blob(digest, *size).await?.ok_or_else(damaged)?;
                let verifier = Verifier::new(&Descriptor::new("", digest.clone(), *size));
                let content = verifier.stream(Box::pin(file.stream(0..*size).err_into::<Error>()));
                tar.file(&Store::relative_path(digest), *size, content.map_err(|_| damaged()))
                    .await?;
            }
        }
        if missing.is_empty() { Ok(()) } else { tar.text(BACKUP_MISSING, missing).await }
    }
}

impl Tar {
    async fn text(&self, name: &str, text: String) -> Result<()> {
        self.file(Path::new(name), text.len() as u64, stream::iter([Ok(text.into())])).await
    }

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
        // Given no content, the builder writes only the header, preceded by a long-name entry if
        // the path needs one.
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
