//! The packages of a whole connector, gathered from the scans of its layers.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Ecosystem, Installed, Package, Scan};
use crate::oci::{Descriptor, Manifest};
use crate::{Digest, artifact};

/// What a connector's variants contain.
#[derive(Default)]
pub struct PackageInventory {
    /// Each package, with every copy of it.
    pub packages: BTreeMap<Package, Vec<Installed>>,
    /// What is known to be missing from the list.
    pub gaps: BTreeSet<String>,
    layers: HashSet<Digest>,
}

impl PackageInventory {
    /// The layers of a variant that may contain packages.
    pub fn layers_of(variant: &Manifest) -> impl Iterator<Item = &Descriptor> {
        artifact::archives(variant).filter(|layer| layer.media_type != artifact::DOCS)
    }

    /// Adds a variant, given the scan of each of [its layers](Self::layers_of).
    pub fn add_variant(&mut self, scans: Vec<(Digest, Scan)>) {
        let any = |has: fn(&Scan) -> bool| scans.iter().any(|(_, scan)| has(scan));
        if any(|scan| scan.declares_dependencies) && !any(|scan| scan.has_dependencies) {
            let later =
                "its dependencies are installed when it is pulled, so they are not in its layers";
            self.gaps.insert(later.to_owned());
        }
        for (layer, Scan { packages, unreadable, .. }) in scans {
            if !self.layers.insert(layer) {
                continue;
            }
            self.gaps.extend(
                unreadable.iter().map(|path| format!("{path} gives no name or no version")),
            );
            for installed in packages {
                self.packages.entry(installed.package.clone()).or_default().push(installed);
            }
        }
    }
}

/// Says which of `packages` cannot be checked, if there are advisories only for `covered`.
pub fn without_advisories<'a>(
    packages: impl IntoIterator<Item = &'a Package>,
    covered: &BTreeSet<Ecosystem>,
) -> Vec<String> {
    let used = BTreeSet::from_iter(packages.into_iter().map(|package| package.ecosystem));
    let uncovered = used.difference(covered);
    uncovered.map(|name| format!("there are no advisories for its {name} packages")).collect()
}
