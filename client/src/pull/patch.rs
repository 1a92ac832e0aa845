//! A unified diff of two connectors' own files. Their dependencies are left out.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use mcpdepot_manifests::Limit;
use mcpdepot_manifests::archive::{Inventory, Item};
use mcpdepot_manifests::artifact::is_in_dependencies;
use similar::TextDiff;

use super::Pulled;
use super::error::Result;
use crate::cache::Cache;

/// How long to search for the smallest diff. After this time, the remaining hunks are still correct
/// but may be longer than necessary.
const MINIMIZING_TIMEOUT: Duration = Duration::from_secs(5);

/// One side of a changed file.
enum Content {
    Absent,
    Text(String),
    Binary,
    TooLarge,
}

impl Content {
    fn read(root: &Path, path: &str, files: &Inventory, limit: Limit) -> io::Result<Self> {
        Ok(match files.get(path) {
            None | Some(Item::Folder) => Self::Absent,
            Some(Item::Link { target }) => Self::Text(format!("a link to {target}\n")),
            Some(Item::File { size, .. }) if limit.check(*size).is_err() => Self::TooLarge,
            Some(Item::File { .. }) => {
                let text = String::from_utf8(fs_err::read(root.join(path))?).ok();
                text.filter(|text| !text.contains('\0')).map_or(Self::Binary, Self::Text)
            }
        })
    }

    /// Returns the name to put in the diff's header, and the text if it can be shown.
    fn side(&self, name: String) -> (String, Option<&str>) {
        match self {
            Self::Absent => ("/dev/null".to_owned(), Some("")),
            Self::Text(text) => (name, Some(text)),
            Self::Binary | Self::TooLarge => (name, None),
        }
    }
}

/// With no `before`, every file counts as added.
pub(crate) fn unified_diff(
    cache: &Cache,
    limit: Limit,
    before: Option<&Pulled>,
    after: &Pulled,
) -> Result<String> {
    let (old_root, old_trees) =
        before.map_or((Path::new(""), &[][..]), |old| (&old.path, &old.trees));
    let (old, new) = (cache.merged_inventory(old_trees)?, cache.merged_inventory(&after.trees)?);
    let differs = |path: &&String| !is_in_dependencies(path) && old.get(*path) != new.get(*path);
    let (mut patch, deadline) = (String::new(), Instant::now() + MINIMIZING_TIMEOUT);
    for path in old.keys().chain(new.keys()).filter(differs).collect::<BTreeSet<_>>() {
        let sides = [
            Content::read(old_root, path, &old, limit)?,
            Content::read(&after.path, path, &new, limit)?,
        ];
        // Escape line breaks, so that part of a file name cannot look like the start of a hunk.
        let name = path.replace('\n', "\\n");
        patch += &match (sides[0].side(format!("a/{name}")), sides[1].side(format!("b/{name}"))) {
            ((a, Some(old)), (b, Some(new))) => TextDiff::configure()
                .deadline(deadline)
                .diff_lines(old, new)
                .unified_diff()
                .header(&a, &b)
                .to_string(),
            ((a, _), (b, _)) if sides.iter().any(|side| matches!(side, Content::TooLarge)) => {
                format!(
                    "Files {a} and {b} differ, and are {}\n",
                    mcpdepot_manifests::Exceeded(limit)
                )
            }
            ((a, _), (b, _)) => format!("Binary files {a} and {b} differ\n"),
        };
    }
    Ok(patch)
}
