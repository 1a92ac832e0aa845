//! One repository of a layout.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use mcpdepot_manifests::api::Contents;
use mcpdepot_manifests::graph::{Blob, Chunks, Source, Target};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::status::Status;
use mcpdepot_manifests::verify::Verifier;
use mcpdepot_manifests::{Digest, Repository, Selector, Tag};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::files::blob_name;
use super::{Layout, NAME, REPOSITORY, YANKED, name_of};
use crate::mirror::error::{MirrorError, Result};
use crate::mirror::repository::MirrorRepository;
use crate::sys::{atomic, blocking, rename_temporary};

pub(in crate::mirror) struct LayoutRepository {
    pub layout: Arc<Layout>,
    pub repository: Repository,
}

impl LayoutRepository {
    fn with_entries<T>(&self, work: impl FnOnce(&mut Vec<Descriptor>) -> T) -> T {
        let (mut all, key) = (self.layout.entries(), Some(self.repository.clone()));
        let mut entries = all.remove(&key).unwrap_or_default();
        let outcome = work(&mut entries);
        all.extend((!entries.is_empty()).then_some((key, entries)));
        outcome
    }

    fn add_to_index(&self, manifest: &Manifest, tag: Option<&Tag>) {
        let mut entry = manifest.descriptor();
        entry.annotations = [(REPOSITORY.to_owned(), self.repository.to_string())].into();
        entry
            .annotations
            .extend(tag.map(|tag| (NAME.to_owned(), format!("{}:{tag}", self.repository))));
        self.with_entries(|entries| {
            let is_match = |other: &Descriptor| {
                other.digest == entry.digest && name_of(other).1.as_ref() == tag
            };
            if !entries.iter().any(is_match) {
                entries.retain(|other| tag.is_none() || name_of(other).1.as_ref() != tag);
                entries.push(entry);
            }
        });
    }
}

#[async_trait]
impl Source<MirrorError> for LayoutRepository {
    async fn manifest(&self, digest: &Digest) -> Result<Manifest> {
        self.layout.manifest(digest)
    }

    async fn blob(&self, blob: &Descriptor, offset: u64) -> Result<Chunks<MirrorError>> {
        let file = self.layout.files.read(&blob_name(&blob.digest), offset)?;
        let file = file.ok_or_else(|| MirrorError::MissingBlob(blob.digest.clone()))?;
        let length = file.limit();
        let bytes = tokio::fs::File::from_std(file.into_inner()).take(length);
        Ok(ReaderStream::with_capacity(bytes, 256 * 1024).err_into().boxed())
    }
}

#[async_trait]
impl Target<MirrorError> for LayoutRepository {
    async fn has_blob(&self, blob: &Descriptor) -> Result<bool> {
        let Some(file) = self.layout.files.read(&blob_name(&blob.digest), 0)? else {
            return Ok(false);
        };
        let mut verifier = Verifier::new(blob);
        blocking(move || Ok(verifier.update_from(file).map(|()| verifier.finish().is_ok())?)).await
    }

    async fn put_blob(&self, blob: &Blob<'_, MirrorError>) -> Result<()> {
        let (folder, name) = (&self.layout.files.folder, blob_name(&blob.descriptor.digest));
        // Use a fixed temporary name. If this run is killed, the next run overwrites the partial
        // file, so it is not left behind forever.
        let (partial, destination) = (folder.join(name.replace('/', "-")), folder.join(name));
        let partial = tempfile::TempPath::try_from_path(partial)?;
        let (mut file, mut position) = (fs_err::tokio::File::create(&*partial).await?, 0);
        let mut chunks = blob.open(Verifier::new(blob.descriptor)).await?;
        while let Some(chunk) = chunks.try_next().await? {
            file.write_all(&chunk).await?;
            position += chunk.len() as u64;
            blob.advance_to(position);
        }
        file.flush().await?;
        file.sync_all().await?;
        destination.parent().map_or(Ok(()), fs_err::create_dir_all)?;
        Ok(rename_temporary(partial, destination)?)
    }

    async fn put_manifest(&self, manifest: &Manifest, tag: Option<&Tag>) -> Result<()> {
        if self.layout.manifest(manifest.digest()).is_err() {
            let path = self.layout.files.folder.join(blob_name(manifest.digest()));
            atomic::write_shared(&path, manifest.as_str().as_bytes())?;
        }
        if tag.is_some() || manifest.subject().is_some() {
            self.add_to_index(manifest, tag);
        }
        Ok(())
    }
}

#[async_trait]
impl MirrorRepository for LayoutRepository {
    async fn contents(&self, _: &(dyn for<'t> Fn(&'t Tag) -> bool + Sync)) -> Result<Contents> {
        let mut contents = Contents::default();
        for entry in self.with_entries(|entries| entries.clone()) {
            let digest = entry.digest.clone();
            if let Some(tag) = name_of(&entry).1 {
                contents.yanked.extend(
                    entry.annotations.get(YANKED).map(|reason| (tag.clone(), reason.clone())),
                );
                contents.tags.insert(tag, digest);
            } else if let Some(subject) = self.layout.manifest(&digest)?.subject() {
                contents.referrers.entry(subject.digest.clone()).or_default().insert(digest);
            } else if entry.annotations.contains_key(REPOSITORY) {
                contents.untagged.insert(digest);
            }
        }
        Ok(contents)
    }

    fn lists_everything(&self) -> bool {
        true
    }

    async fn status(&self) -> Result<Option<Status>> {
        Ok(self.layout.statuses().get(&self.repository).cloned())
    }

    async fn merge_status(&self, source: &Status) -> Result<bool> {
        self.layout.statuses().entry(self.repository.clone()).or_default().merge(source);
        Ok(true)
    }

    async fn set_yank(&self, tag: &Tag, reason: Option<&str>) -> Result<()> {
        self.with_entries(|entries| {
            for entry in entries.iter_mut().filter(|entry| name_of(entry).1.as_ref() == Some(tag)) {
                entry.annotations.remove(YANKED);
                entry
                    .annotations
                    .extend(reason.map(|reason| (YANKED.to_owned(), reason.to_owned())));
            }
        });
        Ok(())
    }

    async fn remove(&self, selector: &Selector) -> Result<()> {
        let is_selected = |entry: &Descriptor| match selector {
            Selector::Tag(tag) => name_of(entry).1.as_ref() == Some(tag),
            Selector::Digest(digest) => entry.digest == *digest,
        };
        self.with_entries(|entries| entries.retain(|entry| !is_selected(entry)));
        Ok(())
    }

    async fn mount_blob(&self, _: &Digest, _: &Repository) -> bool {
        true
    }

    async fn keep(&self, manifest: &Manifest) {
        self.add_to_index(manifest, None);
    }
}
