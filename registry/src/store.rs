//! The blob store: the only code that knows where a blob's or an upload's bytes are.

use std::fs::TryLockError;
use std::io::{self, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, stream};
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

use crate::error::{Error, Result};
use crate::folder::{create_private, sync_folder};
use crate::{blocking, random_hex};

const BLOBS: &str = "blobs";
const UPLOADS: &str = "uploads";
const DAMAGED: &str = "damaged";
const RESERVE: &str = "reserve";
const RESERVE_SIZE: usize = 1 << 20;
const READ_SIZE: u64 = 256 * 1024;

/// Names an upload. It is random, and safe as a file's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UploadId(String);

impl UploadId {
    pub(crate) fn random() -> Self {
        Self(random_hex::<16>())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let valid = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        valid.then(|| Self(text.to_owned()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone)]
pub(crate) struct Store {
    root: Arc<Path>,
}

impl Store {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
        for folder in [BLOBS, UPLOADS] {
            create_private(&root.join(folder))?;
        }
        sync_folder(root)?;
        Ok(Self { root: root.into() })
    }

    /// Whether the folder `root` has ever held a blob.
    pub(crate) fn was_used(root: &Path) -> bool {
        root.join(BLOBS).read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }

    /// Where a blob is, from the data folder.
    pub(crate) fn relative_path(digest: &Digest) -> PathBuf {
        [BLOBS, digest.algorithm().as_str(), &digest.hex()[..2], digest.hex()].iter().collect()
    }

    fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.root.join(Self::relative_path(digest))
    }

    fn upload_path(&self, id: &UploadId) -> PathBuf {
        self.root.join(UPLOADS).join(id.as_str())
    }

    /// Opens a blob, unless its file is missing or is not `size` bytes long.
    pub(crate) async fn blob(&self, digest: &Digest, size: u64) -> io::Result<Option<StoredBlob>> {
        let path = self.blob_path(digest);
        blocking(move || {
            let Some(file) = unless_missing(fs_err::File::open(path))? else { return Ok(None) };
            Ok((file.metadata()?.len() == size).then(|| StoredBlob(file.into_parts().0)))
        })
        .await
    }

    pub(crate) async fn delete_blob(&self, digest: &Digest) -> io::Result<()> {
        remove(self.blob_path(digest)).await
    }

    /// Moves a blob's file to where it is kept for the operator, and not served.
    pub(crate) async fn set_aside(&self, digest: &Digest) -> io::Result<()> {
        let (from, folder) = (self.blob_path(digest), self.root.join(DAMAGED));
        let name = format!("{}-{}", digest.algorithm().as_str(), digest.hex());
        blocking(move || {
            create_private(&folder)?;
            unless_missing(fs_err::rename(from, folder.join(name))).map(drop)
        })
        .await
    }

    /// Opens an upload's file for this request alone, and makes it if need be. Only the holder of
    /// the lock moves or removes the file, so its path names the bytes that the holder has seen.
    pub(crate) async fn lock_upload(&self, id: &UploadId) -> Result<UploadFile> {
        let path = self.upload_path(id);
        blocking(move || {
            let file = fs_err::File::options().read(true).write(true).create(true).open(&path)?;
            match file.file().try_lock() {
                Err(TryLockError::WouldBlock) => return Err(Error::UploadBusy),
                locked => locked.map_err(io::Error::from)?,
            }
            // The last holder may have moved or removed it just before letting go.
            let named = unless_missing(fs_err::metadata(path))?.map(|named| named.ino());
            if named != Some(file.metadata()?.ino()) {
                return Err(Error::UploadBusy);
            }
            Ok(UploadFile(Arc::new(file)))
        })
        .await
    }

    /// Opens an upload's file, to read it while its writer fills it.
    pub(crate) async fn watch_upload(&self, id: &UploadId) -> Result<GrowingBlob> {
        let path = self.upload_path(id);
        let open = move || fs_err::File::options().read(true).write(true).create(true).open(path);
        Ok(GrowingBlob(Arc::new(blocking(open).await?.into_parts().0)))
    }

    /// Makes a verified upload the blob `digest`, durably: file, rename, folders.
    pub(crate) async fn commit(&self, upload: UploadFile, digest: &Digest) -> io::Result<()> {
        let to = self.blob_path(digest);
        blocking(move || {
            upload.0.sync_all()?;
            let folders = || to.ancestors().skip(1).take(3);
            folders().take(1).try_for_each(fs_err::create_dir_all)?;
            fs_err::rename(upload.0.path(), &to)?;
            // The upper folders may be new, made by a request that has not yet synced them.
            folders().try_for_each(sync_folder)
        })
        .await
    }

    /// The uploads that have a file.
    pub(crate) async fn uploads(&self) -> io::Result<Vec<UploadId>> {
        let folder = self.root.join(UPLOADS);
        blocking(move || {
            let names = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
            let names = names.collect::<io::Result<Vec<_>>>()?;
            Ok(names.iter().filter_map(|name| UploadId::parse(name.to_str()?)).collect())
        })
        .await
    }

    /// Takes back the room that is kept for the database to record a deletion on a full disk.
    pub(crate) async fn fill_reserve(&self) {
        let path = self.root.join(RESERVE);
        if !path.metadata().is_ok_and(|file| file.len() == RESERVE_SIZE as u64) {
            // Random, so that a file system which compresses keeps all of it.
            let mut filler = vec![0; RESERVE_SIZE];
            getrandom::fill(&mut filler).expect("the operating system gives random bytes");
            if let Err(error) = fs_err::tokio::write(path, filler).await {
                tracing::warn!(%error, "cannot keep room in reserve");
            }
        }
    }

    pub(crate) async fn release_reserve(&self) -> io::Result<()> {
        remove(self.root.join(RESERVE)).await
    }

    /// Fails if the store's folder is gone.
    pub(crate) async fn ping(&self) -> io::Result<()> {
        fs_err::tokio::metadata(self.root.join(BLOBS)).await.map(drop)
    }
}

/// A blob that is open for reading. It stays readable even if it is collected meanwhile.
pub(crate) struct StoredBlob(std::fs::File);

impl StoredBlob {
    /// For reading on a blocking thread.
    pub(crate) fn into_reader(self) -> impl io::Read + Send {
        self.0
    }

    pub(crate) fn stream(self, range: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> {
        stream::try_unfold((self.0, range), |(file, range)| async move {
            if range.is_empty() {
                return Ok(None);
            }
            let length = READ_SIZE.min(range.end - range.start);
            blocking(move || {
                let mut chunk = vec![0; length as usize];
                file.read_exact_at(&mut chunk, range.start)?;
                Ok(Some((chunk.into(), (file, range.start + length..range.end))))
            })
            .await
        })
    }
}

/// A blob that is still being written. It stays readable once it has been committed.
#[derive(Clone)]
pub(crate) struct GrowingBlob(Arc<std::fs::File>);

impl GrowingBlob {
    /// Some of what has been written past `offset`, which may be nothing yet.
    pub(crate) async fn read_from(&self, offset: u64) -> io::Result<Bytes> {
        let file = Arc::clone(&self.0);
        blocking(move || {
            let mut chunk =
                vec![0; READ_SIZE.min(file.metadata()?.len().saturating_sub(offset)) as usize];
            file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
        })
        .await
    }
}

/// An upload's file, locked against other requests.
pub(crate) struct UploadFile(Arc<fs_err::File>);

impl UploadFile {
    /// For use as a temporary file, which collection clears if a crash leaves it behind.
    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) async fn delete(self) -> io::Result<()> {
        self.with(|file| fs_err::remove_file(file.path())).await
    }

    /// Cuts off whatever lies past `size`, and returns false if the file is shorter than that.
    pub(crate) async fn rewind_to(&self, size: u64) -> io::Result<bool> {
        self.with(move |mut file| {
            if file.metadata()?.len() < size {
                return Ok(false);
            }
            file.set_len(size)?;
            file.seek(io::SeekFrom::End(0)).map(|_| true)
        })
        .await
    }

    /// A verifier for `digest` that has seen all that the file holds.
    pub(crate) async fn verifier(&self, digest: &Digest) -> io::Result<Verifier> {
        let mut verifier = Verifier::of_any_size(digest);
        self.with(move |mut file| {
            file.rewind()?;
            verifier.absorb(file).map(|()| verifier)
        })
        .await
    }

    pub(crate) async fn append(&self, chunks: Vec<Bytes>) -> io::Result<()> {
        self.with(move |mut file| chunks.iter().try_for_each(|chunk| file.write_all(chunk))).await
    }

    /// Makes what was appended survive a crash.
    pub(crate) async fn sync(&self) -> io::Result<()> {
        self.with(|file| {
            file.sync_all()?;
            file.path().parent().map_or(Ok(()), sync_folder)
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&fs_err::File) -> T + Send + 'static,
    ) -> T {
        let file = Arc::clone(&self.0);
        blocking(move || work(&file)).await
    }
}

async fn remove(path: PathBuf) -> io::Result<()> {
    unless_missing(fs_err::tokio::remove_file(path).await).map(drop)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
