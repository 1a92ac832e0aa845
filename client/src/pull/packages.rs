//! Lists the packages in every variant of a connector, without unpacking it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::graph::{self, Copier};
use mcpdepot_manifests::oci::{Descriptor, Manifest};
use mcpdepot_manifests::packages::{Installed, Package, PackageInventory, Scan};
use mcpdepot_manifests::{Digest, Reference, artifact};

use super::error::{PullError, Result};
use super::origin::PullSource;
use super::{PullOptions, Puller};

/// Where the list of a layer's packages may come from, if the cache has none.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PackageSource {
    /// The layer is downloaded, verified and read.
    Layers,
    /// The registry is asked first, which is much faster.
    Registry,
}

/// What a connector contains.
pub(crate) struct PackageList {
    /// The reference, with its registry filled in.
    pub reference: Reference,
    pub digest: Digest,
    /// The manifest of each variant.
    pub variants: Vec<Manifest>,
    /// Each package, with every copy of it.
    pub packages: BTreeMap<Package, Vec<Installed>>,
    /// What is known to be missing from the list.
    pub gaps: BTreeSet<String>,
}

impl Puller {
    pub(crate) async fn packages(
        &self,
        reference: &Reference,
        from: PackageSource,
    ) -> Result<PackageList> {
        self.via_mirrors(reference, |origin| async move {
            let (digest, variants, mut gaps) = origin.variants().await?;
            let variants: Vec<_> = variants.into_iter().map(|(_, variant)| variant).collect();
            let mut inventory = PackageInventory::default();
            for variant in &variants {
                let mut scans = Vec::new();
                for layer in PackageInventory::layers_of(variant) {
                    scans.push((layer.digest.clone(), origin.scan(variant, layer, from).await?));
                }
                inventory.add_variant(scans);
            }
            gaps.extend(inventory.gaps);
            let (reference, packages) = (origin.reference.clone(), inventory.packages);
            Ok(PackageList { reference, digest, variants, packages, gaps })
        })
        .await
    }

    /// Returns the platform and the digest of each of a connector's variants.
    pub(crate) async fn variants(
        &self,
        reference: &Reference,
    ) -> Result<Vec<(Option<Platform>, Digest)>> {
        let label = |(platform, variant): Labelled| (platform, variant.digest().clone());
        self.via_mirrors(reference, |origin| async move {
            Ok(origin.variants().await?.1.into_iter().map(label).collect())
        })
        .await
    }
}

/// A variant, with the platform that its index gives it.
type Labelled = (Option<Platform>, Manifest);

impl PullSource<'_> {
    /// Returns the reference's digest and all its variants. Offline, a variant that is not cached
    /// is left out, and named in the last value.
    async fn variants(&self) -> Result<(Digest, Vec<Labelled>, BTreeSet<String>)> {
        let root =
            self.root(&PullOptions { hide_warnings: true, ..PullOptions::default() }).await?;
        let (digest, limits) = (root.digest().clone(), &self.puller.config.settings.limits);
        let (mut variants, mut gaps, mut seen) = (Vec::new(), BTreeSet::new(), HashSet::new());
        let mut pending = vec![(artifact::platform(&root.descriptor()), root, 1)];
        while let Some((platform, manifest, depth)) = pending.pop() {
            for child in
                manifest.children().iter().rev().filter(|child| seen.insert(child.digest.clone()))
            {
                match graph::child(self, child, depth, limits).await {
                    Err(PullError::NotCached(_)) => {
                        let name = artifact::platform(child)
                            .map_or(child.digest.to_string(), |p| p.to_string());
                        gaps.insert(format!("its variant {name} is not in the cache"));
                    }
                    found => pending.push((artifact::platform(child), found?, depth + 1)),
                }
            }
            variants.extend(artifact::is_connector(&manifest).then_some((platform, manifest)));
        }
        if variants.is_empty() {
            return Err(PullError::NotConnector(digest));
        }
        Ok((digest, variants, gaps))
    }

    async fn scan(
        &self,
        variant: &Manifest,
        layer: &Descriptor,
        from: PackageSource,
    ) -> Result<Scan> {
        if let Some(known) = self.cache.known_packages(&layer.digest) {
            return Ok(known);
        }
        let config = &self.puller.config;
        if from == PackageSource::Registry && !config.offline {
            let asked = async {
                Result::<_>::Ok(self.remote().await?.known_packages(&layer.digest).await?)
            };
            match asked.await {
                Ok(Some(listed)) => return Ok(listed),
                Err(error) if !self.cache.holds(layer) => return Err(error),
                _ => {}
            }
        }
        let progress = &|blob: &Descriptor, position| config.reporter.transfer(blob, position);
        let copier =
            Copier { source: self, target: &self.cache, limits: &config.settings.limits, progress };
        copier.copy(variant, None).await?;
        let layer = layer.digest.clone();
        Ok(self.cache.with(move |cache| cache.list_packages(&layer)).await?)
    }
}
