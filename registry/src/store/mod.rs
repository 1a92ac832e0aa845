//! The blob store: the only code that knows where the bytes of blobs and uploads are.
//!
//! They are in the data folder, or under the same names in a bucket. With a bucket, each request to
//! an upload is first written to a temporary file in the data folder, so that the rules work with a
//! file in both cases.

mod batches;
mod blob;
mod bucket;
mod pipeline;
mod reserve;
mod upload;

use std::collections::HashSet;
use std::fs::TryLockError;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::TryStreamExt;
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::verify::Verifier;

pub(crate) use self::batches::Batches;
pub(crate) use self::blob::StoredBlob;
use self::bucket::Bucket;
pub(crate) use self::pipeline::stage;
pub(crate) use self::reserve::RESERVE_SIZE;
use self::upload::SyncedFile;
pub(crate) use self::upload::{GrowingBlob, UploadFile};
use crate::error::{Error, Result, StartError};
use crate::settings::Settings;
use crate::sys::{
    blocking, create_private_folder, is_same_file, random_hex, rename, sync_folder, try_lock_writer,
};

const BLOBS: &str = "blobs";
const UPLOADS: &str = "uploads";
const DAMAGED: &str = "damaged";
/// The object that records which registry owns the bucket.
const OWNER: &str = "registry";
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
    bucket: Option<Bucket>,
    /// The blob folders whose own directory entries are known to have been synced.
    durable: Arc<Mutex<HashSet<PathBuf>>>,
}

impl Store {
    pub(crate) fn open(root: &Path, settings: &Settings) -> Result<Self, StartError> {
        let bucket =
            settings.storage.as_deref().map(|url| Bucket::open(url, settings)).transpose()?;
        for folder in [BLOBS, UPLOADS] {
            create_private_folder(&root.join(folder))?;
        }
        sync_folder(root)?;
        Ok(Self { root: root.into(), bucket, durable: Arc::default() })
    }

    /// Makes sure that the bucket belongs to the registry `owner`. Two registries must not share
    /// one, because garbage collection in each would delete the other's blobs.
    ///
    /// A bucket that belongs to `former` is taken over. So is a bucket with no owner, unless the
    /// registry already `has_blobs`, which must then be somewhere else.
    pub(crate) async fn claim(
        &self,
        owner: &str,
        former: Option<&str>,
        has_blobs: bool,
    ) -> Result<(), StartError> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        let mark = |owner| format!("format 1, of {owner}\n");
        let failed = |why: io::Error| {
            StartError::Storage(format!(
                "check the address, the keys, and that the bucket exists ({why})"
            ))
        };
        let found = match bucket.object(OWNER).await.map_err(failed)? {
            Some(object) => {
                let read = StoredBlob::Object(object).read_with(|text| io::read_to_string(text));
                Some(read.await.map_err(failed)?.unwrap_or_default())
            }
            None => None,
        };
        match found {
            Some(found) if found == mark(owner) => Ok(()),
            Some(found) if former.is_none_or(|former| found != mark(former)) => {
                Err(StartError::ForeignBucket)
            }
            None if has_blobs => Err(StartError::BlobsElsewhere),
            _ => bucket.put_bytes(OWNER, mark(owner).into()).await.map_err(failed),
        }
    }

    /// Whether the folder `root` has ever held a blob.
    pub(crate) fn has_held_blobs(root: &Path) -> bool {
        root.join(BLOBS).read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }

    /// A blob's path, relative to the data folder.
    pub(crate) fn relative_path(digest: &Digest) -> PathBuf {
        Self::blob_name(digest).into()
    }

    fn blob_name(digest: &Digest) -> String {
        format!("{BLOBS}/{}/{}/{}", digest.algorithm().as_str(), &digest.hex()[..2], digest.hex())
    }

    fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.root.join(Self::relative_path(digest))
    }

    fn upload_path(&self, id: &UploadId) -> PathBuf {
        self.root.join(UPLOADS).join(id.as_str())
    }

    /// Opens a blob, unless its file is missing or is not `size` bytes long.
    pub(crate) async fn blob(&self, digest: &Digest, size: u64) -> io::Result<Option<StoredBlob>> {
        if let Some(bucket) = &self.bucket {
            let object = bucket.object(&Self::blob_name(digest)).await?;
            return Ok(object.filter(|object| object.size == size).map(StoredBlob::Object));
        }
        let path = self.blob_path(digest);
        blocking(move || {
            let Some(file) = unless_missing(fs_err::File::open(path))? else { return Ok(None) };
            Ok((file.metadata()?.len() == size).then(|| StoredBlob::File(file.into_parts().0)))
        })
        .await
    }

    /// Whether a blob exists and matches its digest.
    pub(crate) async fn is_intact(&self, digest: &Digest, size: u64) -> io::Result<bool> {
        let Some(blob) = self.blob(digest, size).await? else { return Ok(false) };
        let mut verifier = Verifier::for_digest(digest);
        // A sector that cannot be read is damage too.
        blob.read_with(move |bytes| {
            verifier.update_from(bytes).is_ok() && verifier.finish().is_ok()
        })
        .await
    }

    pub(crate) async fn delete_blob(&self, digest: &Digest) -> io::Result<()> {
        match &self.bucket {
            Some(bucket) => bucket.delete(&Self::blob_name(digest)).await,
            None => {
                unless_missing(fs_err::tokio::remove_file(self.blob_path(digest)).await).map(drop)
            }
        }
    }

    /// Moves a damaged blob's file to the folder `damaged`, where the operator can inspect it and
    /// it is not served. In a bucket, the object stays in place until a push replaces it.
    pub(crate) async fn quarantine(&self, digest: &Digest) -> io::Result<()> {
        if self.bucket.is_some() {
            return Ok(());
        }
        let (from, folder) = (self.blob_path(digest), self.root.join(DAMAGED));
        let name = format!("{}-{}", digest.algorithm().as_str(), digest.hex());
        blocking(move || {
            create_private_folder(&folder)?;
            unless_missing(rename(from, folder.join(name))).map(drop)
        })
        .await
    }

    /// Opens and locks an upload's file, and creates it if necessary. Only the holder of the lock
    /// may move or remove the file, so the path always refers to the bytes that the holder has
    /// seen.
    pub(crate) async fn lock_upload(&self, id: &UploadId) -> Result<UploadFile> {
        let (path, is_temporary) = (self.upload_path(id), self.bucket.is_some());
        blocking(move || {
            let file = fs_err::File::options().read(true).write(true).create(true).open(&path)?;
            match try_lock_writer(file.file()) {
                Err(TryLockError::WouldBlock) => return Err(Error::UploadBusy),
                locked => locked.map_err(io::Error::from)?,
            }
            // The previous holder may have moved or removed the file just before releasing the
            // lock.
            if unless_missing(is_same_file(file.file(), &path))? != Some(true) {
                return Err(Error::UploadBusy);
            }
            let was_empty = file.metadata()?.len() == 0;
            Ok(UploadFile { file: Arc::new(file), is_temporary, was_empty })
        })
        .await
    }

    /// Opens an upload's file, to read it while its writer fills it.
    pub(crate) async fn watch_upload(&self, id: &UploadId) -> Result<GrowingBlob> {
        let path = self.upload_path(id);
        let open = move || fs_err::File::options().read(true).write(true).create(true).open(path);
        Ok(GrowingBlob(Arc::new(blocking(open).await?.into_parts().0)))
    }

    /// Prepares `file` for the bytes that follow the acknowledged `size`. With a bucket, passing
    /// `parts` also downloads those earlier bytes into the file. Returns false if some of the
    /// earlier bytes are lost.
    pub(crate) async fn resume(
        &self,
        file: &UploadFile,
        size: u64,
        parts: Option<Vec<String>>,
    ) -> io::Result<bool> {
        let Some(bucket) = &self.bucket else { return file.rewind_to(size).await };
        file.rewind_to(0).await?;
        let Some(parts) = parts else { return Ok(true) };
        for name in parts {
            let Some(part) = bucket.object(&name).await? else { return Ok(false) };
            let whole = 0..part.size;
            part.stream(whole).try_for_each(|bytes| file.append(bytes)).await?;
        }
        file.rewind_to(size).await
    }

    /// Makes what was appended to `file` survive a crash. With a bucket, this stores it as a part,
    /// and returns that part's name.
    pub(crate) async fn persist_chunk(
        &self,
        id: &UploadId,
        file: &UploadFile,
    ) -> io::Result<Option<String>> {
        let Some(bucket) = &self.bucket else { return file.sync().await.map(|()| None) };
        let name = format!("{UPLOADS}/{}/{}", id.as_str(), random_hex::<8>());
        bucket.put_file(&name, file.path()).await.map(|()| Some(name))
    }

    /// Deletes the parts of an upload, if there are any.
    pub(crate) async fn delete_parts(&self, id: &UploadId) -> io::Result<()> {
        let (Some(bucket), folder) = (&self.bucket, format!("{UPLOADS}/{}", id.as_str())) else {
            return Ok(());
        };
        for name in bucket.list(&folder).await? {
            bucket.delete(&format!("{folder}/{name}")).await?;
        }
        Ok(())
    }

    /// Puts a verified `file` in the bucket as the blob `digest`.
    pub(crate) async fn copy_in(&self, file: &Path, digest: &Digest) -> io::Result<()> {
        self.bucket
            .as_ref()
            .ok_or(io::ErrorKind::Unsupported)?
            .put_file(&Self::blob_name(digest), file)
            .await
    }

    /// Durably stores a verified upload as the blob `digest`. On disk, this renames the file and
    /// syncs its folders.
    pub(crate) async fn commit(
        &self,
        SyncedFile(upload): SyncedFile,
        digest: &Digest,
    ) -> io::Result<()> {
        if self.bucket.is_some() {
            return self.copy_in(upload.path(), digest).await;
        }
        let (to, durable) = (self.blob_path(digest), Arc::clone(&self.durable));
        blocking(move || {
            let (folder, durable) = (to.parent().unwrap_or(&to), || {
                durable.lock().unwrap_or_else(PoisonError::into_inner)
            });
            if !(folder.exists() && durable().contains(folder)) {
                fs_err::create_dir_all(folder)?;
                folder.ancestors().skip(1).take(2).try_for_each(sync_folder)?;
                durable().insert(folder.to_owned());
            }
            rename(upload.file.path(), &to)?;
            sync_folder(folder)
        })
        .await
    }

    /// The uploads that have a file in the data folder, or parts in the bucket.
    pub(crate) async fn uploads(&self) -> io::Result<Vec<UploadId>> {
        let in_parts = match &self.bucket {
            Some(bucket) => bucket.list(UPLOADS).await?,
            None => Vec::new(),
        };
        let folder = self.root.join(UPLOADS);
        blocking(move || {
            let names = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.file_name()));
            let names = names.collect::<io::Result<Vec<_>>>()?;
            let names = names
                .iter()
                .filter_map(|name| name.to_str())
                .chain(in_parts.iter().map(String::as_str));
            Ok(names.filter_map(UploadId::parse).collect())
        })
        .await
    }

    /// Fails if the store's folder or bucket is gone.
    pub(crate) async fn ping(&self) -> io::Result<()> {
        if let Some(bucket) = &self.bucket {
            bucket.object(OWNER).await?.ok_or(io::ErrorKind::NotFound)?;
        }
        fs_err::tokio::metadata(self.root.join(BLOBS)).await.map(drop)
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
