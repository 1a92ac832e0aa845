//! Packed blobs and manifests, which a graph copy can use as its source. The blobs are kept in
//! temporary files.

use std::collections::HashMap;
use std::io::{self, SeekFrom, Write};

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::Digest;
use mcpdepot_manifests::graph::{Chunks, Source};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use tempfile::{NamedTempFile, TempPath};
use tokio::io::AsyncSeekExt;
use tokio_util::io::ReaderStream;

use super::error::Result;
use crate::cache::Cache;

pub(crate) struct Packed {
    /// The open cache holds a lock, which keeps the temporary files from being pruned.
    pub(super) cache: Cache,
    files: HashMap<Digest, TempPath>,
    manifests: HashMap<Digest, Manifest>,
}

impl Packed {
    pub(crate) fn new(cache: Cache) -> Self {
        Self { cache, files: HashMap::new(), manifests: HashMap::new() }
    }

    pub(super) fn add_file(
        &mut self,
        media_type: &str,
        (digest, size, file): (Digest, u64, TempPath),
    ) -> Descriptor {
        self.files.insert(digest.clone(), file);
        Descriptor::new(media_type, digest, size)
    }

    pub(crate) fn add_bytes(&mut self, media_type: &str, bytes: &[u8]) -> Result<Descriptor> {
        let mut file = NamedTempFile::new_in(self.cache.tmp()?)?;
        file.write_all(bytes)?;
        Ok(self
            .add_file(media_type, (Digest::of(bytes), bytes.len() as u64, file.into_temp_path())))
    }

    pub(super) fn add_manifest(&mut self, manifest: &Manifest) {
        self.manifests.insert(manifest.digest().clone(), manifest.clone());
    }
}

fn not_packed(digest: &Digest) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("{digest} is not part of this package"))
}

#[async_trait]
impl<E: From<io::Error> + Send + 'static> Source<E> for Packed {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest, E> {
        Ok(self.manifests.get(digest).cloned().ok_or_else(|| not_packed(digest))?)
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<E>, E> {
        let path = self.files.get(&blob.digest).ok_or_else(|| not_packed(&blob.digest))?;
        let mut file = fs_err::tokio::File::open(path.to_path_buf()).await?;
        file.seek(SeekFrom::Start(offset)).await?;
        Ok(ReaderStream::with_capacity(file, 256 * 1024).err_into().boxed())
    }
}
