//! Finding out which files differ between two variants, by reading the layers that they do not
//! share.

use std::collections::{BTreeMap, HashMap};

use mcpdepot_manifests::archive::{self, Inventory, Item};
use mcpdepot_manifests::oci::Descriptor;
use mcpdepot_manifests::{Digest, Repository, artifact, diff};

use super::Catalogue;
use super::artifact::Artifact;
use crate::error::Result;

// Anyone may ask for a comparison, so these limit what it reads, in all layers together.
const MAX_LAYERS: usize = 64;
const MAX_FILES: u64 = 20_000;
const MAX_BYTES: u64 = 128 << 20;
const MAX_NAMES_SIZE: u64 = 2 << 20;

/// The layers that only the old variant has, those that only the new one has, and whether their
/// dependencies have the same versions.
type Question = ([Vec<Digest>; 2], bool);

/// The work on files for one comparison.
pub(super) struct FileComparison {
    /// A version's variants usually share the layer with its own files, which is read only once.
    answers: HashMap<Question, Option<Vec<String>>>,
    layers_left: usize,
    files_left: u64,
    bytes_left: u64,
    names_left: u64,
}

impl FileComparison {
    pub(super) fn new() -> Self {
        Self {
            answers: HashMap::new(),
            layers_left: MAX_LAYERS,
            files_left: MAX_FILES,
            bytes_left: MAX_BYTES,
            names_left: MAX_NAMES_SIZE,
        }
    }

    /// Returns a line for each file that differs. Returns `None` if a layer is too large, or is not
    /// stored here. `same_versions` is as for [`diff::files`].
    pub(super) async fn lines(
        &mut self,
        catalogue: &Catalogue,
        (before, after): (Option<&Artifact<'_>>, &Artifact<'_>),
        same_versions: bool,
    ) -> Result<Option<Vec<String>>> {
        let [old, new] = [before, Some(after)].map(|variant| layers(variant, same_versions));
        let unshared = [only_in(&old, &new), only_in(&new, &old)];
        let digests =
            unshared.each_ref().map(|all| all.iter().map(|it| it.digest.clone()).collect());
        if let Some(known) = self.answers.get(&(digests.clone(), same_versions)) {
            return Ok(known.clone());
        }
        let _slot = catalogue.inventories.acquire().await;
        let mut lines = None;
        if let Some(old) = self.list(catalogue, after.repository, &unshared[0]).await?
            && let Some(new) = self.list(catalogue, after.repository, &unshared[1]).await?
        {
            lines = Some(diff::lines(&diff::files(&old, &new, same_versions)));
        }
        self.answers.insert((digests, same_versions), lines.clone());
        Ok(lines)
    }

    async fn list(
        &mut self,
        catalogue: &Catalogue,
        repository: &Repository,
        layers: &[&Descriptor],
    ) -> Result<Option<Inventory>> {
        let Some(left) = self.layers_left.checked_sub(layers.len()) else { return Ok(None) };
        self.layers_left = left;
        let mut all = Inventory::new();
        for layer in layers {
            let Some(blob) = catalogue.blob(repository, layer, self.bytes_left).await? else {
                return Ok(None);
            };
            let limits = catalogue.depot.settings.limits;
            let limits = limits.lowered_to(self.files_left, self.bytes_left, self.names_left);
            let Ok(files) = blob.read_with(move |it| archive::list(it, &limits)).await? else {
                self.layers_left = 0;
                return Ok(None);
            };
            self.spend_on(layer, &files);
            all.extend(files);
        }
        Ok(Some(all))
    }

    fn spend_on(&mut self, layer: &Descriptor, files: &Inventory) {
        let (mut bytes, mut names) = (0, 0);
        for (path, item) in files {
            names += path.len() as u64;
            match item {
                Item::File { size, .. } => bytes += size,
                Item::Link { target } => names += target.len() as u64,
                Item::Folder => {}
            }
        }
        self.files_left = self.files_left.saturating_sub(files.len() as u64);
        self.bytes_left = self.bytes_left.saturating_sub(bytes.max(layer.size));
        self.names_left = self.names_left.saturating_sub(names);
    }
}

type Layers<'a> = BTreeMap<&'a Digest, &'a Descriptor>;

fn layers<'a>(variant: Option<&'a Artifact<'_>>, with_dependencies: bool) -> Layers<'a> {
    let Some(Artifact { manifest, .. }) = variant else { return Layers::new() };
    let dependencies = artifact::deps_layers(manifest).filter(|_| with_dependencies);
    artifact::code_layers(manifest).chain(dependencies).map(|it| (&it.digest, it)).collect()
}

fn only_in<'a>(these: &Layers<'a>, others: &Layers<'_>) -> Vec<&'a Descriptor> {
    these.values().copied().filter(|layer| !others.contains_key(&layer.digest)).collect()
}
