//! Symbolic links on Windows, where an ordinary user cannot create them.
//!
//! There, a link is stored as a copy of the file or folder that it leads to, and a link that leads
//! to nothing is left out. Junctions are not used, because a junction holds an absolute path, and
//! would break when its tree is renamed into place or the cache is moved.

use std::collections::{BTreeMap, HashMap};
use std::io;

use cap_std::fs::Dir;

use super::error::failed;
use super::rules::Rules;
use super::{ArchiveError, Inventory, Item, Kind, System, Unportable};
use crate::{Limits, sys};

/// Lists the copies that replace the links among `entries`. Each is a pair of the copy's path and
/// the path of the original file or folder, and a folder comes before its contents.
///
/// The copies count against `limits` together with the entries. That also stops a link to a folder
/// that contains the link itself.
pub(super) fn copies<'a>(
    entries: &BTreeMap<&'a str, Kind>,
    limits: &Limits,
) -> Result<Vec<(String, &'a str)>, ArchiveError> {
    let is_link = |kind: &Kind| matches!(kind, Kind::Link { .. });
    if !entries.values().any(is_link) {
        return Ok(Vec::new());
    }
    let (mut tree, mut stored) = (Rules::new(limits), Rules::new(limits));
    let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
    for (path, kind) in entries {
        tree.admit(path, kind).map_err(|violation| violation.in_entry(path))?;
        if !is_link(kind) {
            stored.admit(path, kind).map_err(|violation| violation.in_entry(path))?;
        }
        children
            .entry(path.rsplit_once('/').map_or("", |(parent, _)| parent))
            .or_default()
            .push(path);
    }
    let (targets, mut copies) = (tree.link_targets()?, Vec::new());
    for link in targets.keys() {
        let endless = || Unportable::LinkCopy.in_entry(link, System::Windows);
        let mut pending = vec![(link.clone(), link.as_str())];
        while let Some((copy, source)) = pending.pop() {
            let source = match targets.get(source) {
                Some(None) => continue,
                Some(Some(target)) => target,
                None => source,
            };
            // Only the root folder has no entry, and it contains every link.
            let (original, kind) = entries.get_key_value(source).ok_or_else(endless)?;
            if copy.strip_prefix(source).is_some_and(|rest| rest.starts_with('/')) {
                return Err(endless());
            }
            stored.admit(&copy, kind).map_err(|_| endless())?;
            let inside = children.get(source).into_iter().flatten();
            pending
                .extend(inside.map(|child| (format!("{copy}{}", &child[source.len()..]), *child)));
            copies.push((copy, *original));
        }
    }
    Ok(copies)
}

fn kinds(inventory: &Inventory) -> BTreeMap<&str, Kind> {
    inventory.iter().map(|(path, item)| (path.as_str(), item.kind())).collect()
}

/// Returns what `system` stores on disk for the tree that `inventory` lists.
pub fn as_stored(
    mut inventory: Inventory,
    system: System,
    limits: &Limits,
) -> Result<Inventory, ArchiveError> {
    if system == System::Windows {
        let copies = copies(&kinds(&inventory), limits)?.into_iter();
        let copies: Vec<_> = copies.map(|(copy, from)| (copy, inventory[from].clone())).collect();
        inventory.retain(|_, item| !matches!(item, Item::Link { .. }));
        inventory.extend(copies);
    }
    Ok(inventory)
}

/// Creates the links of `inventory` in the folder `into`, which already has its files and folders.
/// On Windows, this makes those copies that do not exist yet.
pub fn create_links(
    into: &Dir,
    inventory: &Inventory,
    limits: &Limits,
) -> Result<(), ArchiveError> {
    if sys::HAS_UNIX_FILES {
        return inventory.iter().try_for_each(|(path, item)| match item {
            Item::Link { target } => {
                sys::symlink_in(into, target, path).map_err(failed("link", path))
            }
            _ => Ok(()),
        });
    }
    let mut copies = copies(&kinds(inventory), limits)?;
    copies.retain(|(copy, _)| !into.exists(copy));
    copies.iter().try_for_each(|(copy, original)| {
        let copy_file = || io::copy(&mut into.open(original)?, &mut into.create(copy)?);
        let made = match inventory[*original] {
            Item::Folder => into.create_dir(copy),
            _ => copy_file().map(drop),
        };
        made.map_err(failed("copy", copy))
    })
}
