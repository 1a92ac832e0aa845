//! The page with a version's packages, their licences and their advisories.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use mcpdepot_manifests::packages::{Installed, PackageInventory};

use super::{Frame, display};
use crate::catalogue::{Audit, Catalogue};
use crate::db::Release;
use crate::error::Result;

const MAX_PACKAGES_SHOWN: usize = 2000;
const MAX_LICENCES_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "dependencies.html")]
struct Page<'a> {
    frame: &'a Frame,
    release: &'a Release,
    inventory: &'a PackageInventory,
    audit: Audit,
}

pub(super) async fn render(
    catalogue: &Catalogue,
    frame: &Frame,
    release: &Release,
) -> Result<String> {
    let render = |inventory: &_, audit| Page { frame, release, inventory, audit }.to_string();
    catalogue.with_dependencies(release, render).await
}

/// The licences that the copies of one package declare.
fn licence(copies: &[Installed]) -> String {
    let declared =
        BTreeSet::from_iter(copies.iter().flat_map(|copy| &copy.licenses).map(|it| &**it));
    match declared.is_empty() {
        true => "none declared".to_owned(),
        false => display::shortened(&Vec::from_iter(declared).join(", "), 100),
    }
}

impl Page<'_> {
    /// Each licence with its number of packages, the most common first.
    fn licences(&self) -> Vec<(String, usize)> {
        let mut counts = BTreeMap::new();
        for copies in self.inventory.packages.values() {
            *counts.entry(licence(copies)).or_default() += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        counts
    }
}
