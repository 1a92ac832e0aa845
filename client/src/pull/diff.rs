//! Compares two unpacked connectors, including their dependencies and files.

use std::path::Path;

use mcpdepot_manifests::archive::Inventory;
use mcpdepot_manifests::diff::{self, Change, Named, additions, connectors, versions_by_name};

use super::Pulled;
use super::error::Result;
use crate::cache::Cache;

/// The parts of a connector that are compared, besides its config.
#[derive(Default)]
struct Contents {
    files: Inventory,
    dependencies: Named,
}

impl Contents {
    fn of(root: &Path, files: Inventory) -> Self {
        let dependency = |path: &String| diff::dependency_at(path, || version_in(&root.join(path)));
        let dependencies = versions_by_name(files.keys().filter_map(dependency));
        Self { files, dependencies }
    }
}

fn version_in(package_json: &Path) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Package {
        version: String,
    }
    let file = std::io::BufReader::new(std::fs::File::open(package_json).ok()?);
    serde_json::from_reader(file).ok().map(|Package { version }| version)
}

/// Returns every difference between two unpacked connectors. With no `before`, all that `after` has
/// counts as added.
pub(crate) fn compare_unpacked(
    cache: &Cache,
    before: Option<&Pulled>,
    after: &Pulled,
) -> Result<Vec<Change>> {
    let contents = |pulled: &Pulled| {
        cache.merged_inventory(&pulled.trees).map(|all| Contents::of(&pulled.path, all))
    };
    let (old, new) = (before.map(contents).transpose()?.unwrap_or_default(), contents(after)?);
    let mut changes = match before {
        Some(before) => connectors(&before.connector, &after.connector),
        None => additions(&after.connector),
    };
    changes.extend(diff::compare("dependency", &old.dependencies, &new.dependencies));
    changes.extend(diff::files(&old.files, &new.files, old.dependencies == new.dependencies));
    Ok(changes)
}
