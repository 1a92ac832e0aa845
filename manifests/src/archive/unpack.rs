//! Writing layers into an empty folder.

use std::io::{self, Read};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::error::failed;
use super::read::{Admitted, walk};
use super::rules::Rules;
use super::{ArchiveError, Inventory, Item, Kind};
use crate::{Hasher, Limits};

/// Unpacks `layers`, as one tree, into the empty folder `into`. Files are made read-only.
///
/// After an error the folder holds a part of the tree, and should be thrown away.
pub fn unpack(
    layers: impl IntoIterator<Item = impl Read>,
    into: &Dir,
    limits: &Limits,
) -> Result<Inventory, ArchiveError> {
    let mut rules = Rules::new(limits);
    let mut inventory = Inventory::new();
    for layer in layers {
        walk(layer, limits, &mut rules, |entry| {
            let path = entry.path.clone();
            write(entry, into, &mut inventory).map_err(failed("write", &path))
        })?;
    }
    rules.finish()?;

    // Links come last, so nothing is ever written while one exists, whatever the file system
    // makes of names that differ only in case.
    for (path, item) in &inventory {
        if let Item::Link { target } = item {
            into.symlink(target, path).map_err(failed("link", path))?;
        }
    }
    Ok(inventory)
}

fn write(entry: Admitted<'_>, into: &Dir, inventory: &mut Inventory) -> io::Result<()> {
    let Admitted { path, kind, same_as, content } = entry;
    let parents = path.rmatch_indices('/').map(|(at, _)| &path[..at]);
    let missing: Vec<&str> =
        parents.take_while(|parent| !inventory.contains_key(*parent)).collect();
    for folder in missing.into_iter().rev() {
        into.create_dir(folder)?;
        inventory.insert(folder.to_owned(), Item::Folder);
    }

    let item = match kind {
        Kind::Folder if inventory.contains_key(&path) => return Ok(()),
        Kind::Folder => into.create_dir(&path).map(|()| Item::Folder)?,
        Kind::Link { target } => Item::Link { target },
        Kind::File { executable, .. } => {
            let mode = if executable { 0o555 } else { 0o444 };
            let file =
                into.open_with(&path, OpenOptions::new().write(true).create_new(true).mode(mode))?;
            let (digest, size) = match same_as {
                Some(earlier) => Hasher::copy(into.open(earlier)?, file)?,
                None => Hasher::copy(content, file)?,
            };
            Item::File { size, executable, digest }
        }
    };
    inventory.insert(path, item);
    Ok(())
}
