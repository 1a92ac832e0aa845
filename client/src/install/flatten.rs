//! Copies one project's dependencies out of an installed workspace, into a `node_modules` folder that
//! has no links and needs nothing around it.
//!
//! Each package manager lays out its files differently. This follows Node's own rules for finding a
//! package, so it works with all of them, and reads none of their lockfiles.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use mcpdepot_manifests::artifact::NODE_MODULES;
use mcpdepot_manifests::connector::Platform;
use mcpdepot_manifests::describe::stays_inside;
use mcpdepot_manifests::text::TextFile;
use serde_json::Value;

use super::error::{InstallError, Result};
use super::npm::{PACKAGE, has_install_hook, node_platform};
use crate::sys::{canonicalize, tree};

/// How deep packages may be nested. Only a circle of conflicting versions goes deeper.
const MAX_DEPTH: usize = 32;

/// The author's own packages, which a manager installs from the workspace.
pub(super) struct LocalPackages<'a> {
    /// The workspace, of which the manager was given only a skeleton.
    pub root: &'a Path,
    /// The folder of each package, keyed by its name.
    pub by_name: BTreeMap<String, PathBuf>,
}

#[derive(Default)]
pub(crate) struct Flattened {
    /// The folder of each of the author's own packages that is needed, and the folder into which
    /// the caller must copy its files.
    pub local: Vec<(PathBuf, PathBuf)>,
    /// The names of the packages that have an install script.
    pub scripted: BTreeSet<String>,
}

/// Copies the dependencies of the project `member` of the installed `skeleton` into `stage`.
pub(super) fn flatten(
    skeleton: &Path,
    member: &Path,
    local: &LocalPackages<'_>,
    target: &Platform,
    stage: &Path,
) -> Result<Flattened> {
    // The installed package that each folder in `stage` is a copy of.
    let mut placed = BTreeMap::<PathBuf, PathBuf>::new();
    let mut pending = VecDeque::from([(skeleton.join(member), stage.to_owned(), 0)]);
    let mut flattened = Flattened::default();
    while let Some((installed, copy, depth)) = pending.pop_front() {
        for (name, is_required) in dependencies(&read(&installed)?) {
            let Some(found) = resolve(&name, &installed, skeleton) else {
                match is_required {
                    true => return Err(InstallError::NotInstalled(name)),
                    false => continue,
                }
            };
            let package = read(&found)?;
            let within = |folder: &Path| folder.join(NODE_MODULES).join(&name);
            let visible = copy.ancestors().find_map(|folder| placed.get(&within(folder)));
            let (to, depth) = match visible {
                _ if !is_required && !supports(&package, target) => continue,
                Some(same) if *same == found => continue,
                Some(_) if depth == MAX_DEPTH => {
                    return Err(
                        io::Error::other(format!("{name} depends on itself endlessly")).into()
                    );
                }
                Some(_) => (within(&copy), depth + 1),
                None => (within(stage), 1),
            };
            match local.original(&found, &package, skeleton)? {
                Some(original) => flattened.local.push((original, to.clone())),
                None => {
                    let mut entries = tree::entries(&found)?;
                    entries.retain(|entry| entry.path.split('/').next() != Some(NODE_MODULES));
                    tree::copy(&found, &entries, &to)?;
                }
            }
            if has_install_hook(&package["scripts"]) || found.join("binding.gyp").exists() {
                flattened.scripted.insert(name);
            }
            placed.insert(to.clone(), found.clone());
            pending.push_back((found, to, depth));
        }
    }
    Ok(flattened)
}

impl LocalPackages<'_> {
    /// Returns the author's folder that `installed` stands for, if it is a local package. A manager
    /// either links to such a package, or copies the little that the skeleton has of it.
    fn original(
        &self,
        installed: &Path,
        package: &Value,
        skeleton: &Path,
    ) -> Result<Option<PathBuf>> {
        let name = package["name"].as_str().unwrap_or_default();
        let path =
            installed.strip_prefix(skeleton).map_err(|_| InstallError::Outside(name.to_owned()))?;
        if path.iter().all(|part| part != NODE_MODULES) {
            return Ok(Some(self.root.join(path)));
        }
        let mut names = fs_err::read_dir(installed)?.flatten().map(|entry| entry.file_name());
        let is_bare = names.all(|name| name == PACKAGE || name == NODE_MODULES);
        Ok(self.by_name.get(name).filter(|_| is_bare).cloned())
    }
}

fn read(package: &Path) -> Result<Value> {
    Ok(TextFile::required(&package.join(PACKAGE))?.json()?)
}

/// Returns the name of each package that `package` loads when it runs, and whether it is required.
/// An optional peer is left out, because it is needed only if something else depends on it too.
fn dependencies(package: &Value) -> BTreeMap<String, bool> {
    let names = |list: &str| package[list].as_object().into_iter().flat_map(|list| list.keys());
    let peers = names("peerDependencies")
        .filter(|name| package["peerDependenciesMeta"][name]["optional"] != true);
    let all = peers
        .map(|name| (name.clone(), false))
        .chain(names("dependencies").map(|name| (name.clone(), true)))
        .chain(names("optionalDependencies").map(|name| (name.clone(), false)));
    all.filter(|(name, _)| stays_inside(name)).collect()
}

/// Returns the folder in which Node would find the package `name`, from a file in `from`.
fn resolve(name: &str, from: &Path, skeleton: &Path) -> Option<PathBuf> {
    let folders = from.ancestors().take_while(|folder| folder.starts_with(skeleton));
    folders
        .map(|folder| folder.join(NODE_MODULES).join(name))
        .find_map(|path| canonicalize(path).ok())
}

/// Whether the `os`, `cpu` and `libc` of `package` include `target`.
fn supports(package: &Value, target: &Platform) -> bool {
    ["os", "cpu", "libc"].into_iter().zip(node_platform(target)).all(|(key, ours)| {
        let listed = package[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let (excluded, included): (Vec<_>, Vec<_>) = listed.partition(|name| name.starts_with('!'));
        excluded.iter().all(|name| name[1..] != ours)
            && (included.is_empty() || included.contains(&&*ours))
    })
}
