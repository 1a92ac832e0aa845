//! Finding out which files differ between two variants, by reading the layers that they do not
//! share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use mcpdepot_manifests::archive::{self, Inventory};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::{Digest, Limits, Repository, artifact, diff};
use tokio::sync::OwnedSemaphorePermit;

use super::Catalogue;
use super::artifact::Artifact;
use crate::error::Result;

/// How many comparisons read layers at once.
pub(super) const CONCURRENT_FILE_COMPARISONS: usize = 2;

// Anyone may ask for a comparison, so these limit what it reads, in all layers together.
const MAX_LAYERS: usize = 64;
const MAX_ENTRIES: u64 = 20_000;
const MAX_BYTES: u64 = 128 << 20;
const MAX_NAMES_SIZE: u64 = 2 << 20;
/// A layer that several variants share counts for each of them here.
const MAX_COMPARED_FILES: usize = 200_000;

/// Compares the files of the variants of two versions, which are in one repository.
pub(super) struct FileComparison<'a> {
    catalogue: &'a Catalogue,
    repository: &'a Repository,
    /// The layers that have been read. Variants usually share some.
    inventories: HashMap<Digest, Inventory>,
    /// What is left for further layers. This is `None` once a layer has exceeded it.
    limits: Option<Limits>,
    compressed_bytes_left: u64,
    compared_files: usize,
    slot: Option<Arc<OwnedSemaphorePermit>>,
}

/// The files that differ.
pub(super) struct FileChanges {
    pub changes: Vec<diff::Change>,
    /// This is false if a layer is too large, or is not stored here.
    pub is_whole: bool,
}

impl<'a> FileComparison<'a> {
    pub(super) fn new(catalogue: &'a Catalogue, repository: &'a Repository) -> Self {
        let limits = catalogue.depot.settings.limits;
        Self {
            catalogue,
            repository,
            inventories: HashMap::new(),
            limits: Some(limits.lowered_to(MAX_ENTRIES, MAX_BYTES, MAX_NAMES_SIZE)),
            compressed_bytes_left: MAX_BYTES,
            compared_files: 0,
            slot: None,
        }
    }

    /// Compares an old variant, if there is one, with a new one. `same_versions` is as for
    /// [`diff::files`].
    pub(super) async fn compare(
        &mut self,
        variants: [Option<&Artifact<'_>>; 2],
        same_versions: bool,
    ) -> Result<FileChanges> {
        let Some([old, new]) = self.unshared_files(variants, false).await? else {
            return Ok(FileChanges { changes: Vec::new(), is_whole: false });
        };
        if same_versions && let Some([old, new]) = self.unshared_files(variants, true).await? {
            return Ok(FileChanges { changes: diff::files(&old, &new, true), is_whole: true });
        }
        Ok(FileChanges { changes: diff::files(&old, &new, false), is_whole: !same_versions })
    }

    /// For each variant, the files in the layers that the other does not have.
    async fn unshared_files(
        &mut self,
        variants: [Option<&Artifact<'_>>; 2],
        with_dependencies: bool,
    ) -> Result<Option<[Inventory; 2]>> {
        if self.compared_files >= MAX_COMPARED_FILES {
            return Ok(None);
        }
        let [old, new] = variants.map(|variant| layers(variant, with_dependencies));
        let mut files = [Inventory::new(), Inventory::new()];
        for (files, (own, other)) in files.iter_mut().zip([(&old, &new), (&new, &old)]) {
            for layer in own.values().filter(|layer| !other.contains_key(&layer.digest)) {
                let Some(inventory) = self.inventory(layer).await? else { return Ok(None) };
                files.extend(inventory.clone());
            }
        }
        self.compared_files += files.iter().map(Inventory::len).sum::<usize>();
        Ok(Some(files))
    }

    async fn inventory(&mut self, layer: &Descriptor) -> Result<Option<&Inventory>> {
        if !self.inventories.contains_key(&layer.digest)
            && self.inventories.len() < MAX_LAYERS
            && let Some(limits) = self.limits
        {
            self.read(layer, limits).await?;
        }
        Ok(self.inventories.get(&layer.digest))
    }

    async fn read(&mut self, layer: &Descriptor, limits: Limits) -> Result<()> {
        if self.slot.is_none() {
            let slots = Arc::clone(&self.catalogue.file_comparisons);
            self.slot = slots.acquire_owned().await.ok().map(Arc::new);
        }
        let blob = self.catalogue.blob(self.repository, layer, self.compressed_bytes_left).await?;
        let Some(blob) = blob else { return Ok(()) };
        self.compressed_bytes_left = self.compressed_bytes_left.saturating_sub(layer.size);
        let slot = self.slot.clone();
        let list = move |layer: &mut dyn std::io::Read| {
            // The thread keeps the slot, since it goes on even if the request is cancelled.
            let _slot = slot;
            archive::list(layer, &limits)
        };
        let (inventory, left) = blob.read_with(list).await?.ok().unzip();
        self.limits = left;
        self.inventories.extend(inventory.map(|files| (layer.digest.clone(), files)));
        Ok(())
    }
}

fn layers<'a>(
    variant: Option<&'a Artifact<'_>>,
    with_dependencies: bool,
) -> BTreeMap<&'a Digest, &'a Descriptor> {
    let Some(Artifact { manifest, .. }) = variant else { return BTreeMap::new() };
    let dependencies = artifact::deps_layers(manifest).filter(|_| with_dependencies);
    artifact::code_layers(manifest).chain(dependencies).map(|it| (&it.digest, it)).collect()
}
