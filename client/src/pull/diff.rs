//! Compares two unpacked connectors, including their dependencies and files.

use std::path::Path;

use mcpdepot_manifests::archive::Inventory;
use mcpdepot_manifests::artifact::is_in_dependencies;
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
        let installed = files.keys().filter(|path| is_in_dependencies(path));
        let dependencies = versions_by_name(installed.filter_map(|path| package_at(root, path)));
        Self { files, dependencies }
    }
}

/// Returns the name and version of an installed package, if `path` is that package's `.dist-info`
/// folder or its top-level `package.json`.
fn package_at(root: &Path, path: &str) -> Option<(String, String)> {
    #[derive(serde::Deserialize)]
    struct Package {
        version: String,
    }
    if let Some(info) = path.strip_suffix(".dist-info") {
        let (name, version) = info.rsplit('/').next()?.rsplit_once('-')?;
        return Some((name.replace('_', "-"), version.to_owned()));
    }
    let name = path.strip_suffix("/package.json")?.rsplit_once("node_modules/")?.1;
    let is_top = name.matches('/').count() == usize::from(name.starts_with('@'));
    let file = std::fs::File::open(root.join(path)).ok().filter(|_| is_top)?;
    let Package { version } = serde_json::from_reader(std::io::BufReader::new(file)).ok()?;
    Some((name.to_owned(), version))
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
