//! Notices when a project's sources have changed since it was last built.

use std::path::Path;
use std::time::{Duration, SystemTime};

use mcpdepot_manifests::archive::Entry;

use crate::sys::tree;

const SOURCE_FOLDER: &str = "src";
const OUTPUT_FOLDERS: [&str; 4] = ["dist", "build", "lib", "out"];
const SOURCE_EXTENSIONS: [&str; 7] = ["ts", "tsx", "mts", "cts", "js", "jsx", "mjs"];
/// A checkout writes the sources and a committed build one after the other, in any order.
const TOLERANCE: Duration = Duration::from_secs(2);

/// Returns a warning if a source file in `folder` is newer than all the build output among `entries`.
pub(super) fn warning(folder: &Path, entries: &[Entry]) -> Option<String> {
    let modified = |path: &str| folder.join(path).metadata().and_then(|file| file.modified()).ok();
    let is_output = |path: &&String| {
        path.split_once('/').is_some_and(|(top, _)| OUTPUT_FOLDERS.contains(&top))
            && [".js", ".mjs", ".cjs"].iter().any(|end| path.ends_with(end))
    };
    let outputs = entries.iter().map(|entry| &entry.path).filter(is_output);
    let (built_at, output) = outputs.filter_map(|path| Some((modified(path)?, path))).max()?;

    let is_source = |path: &String| {
        path.rsplit_once('.').is_some_and(|(_, extension)| SOURCE_EXTENSIONS.contains(&extension))
            && ![".test.", ".spec.", "__tests__/"].iter().any(|mark| path.contains(mark))
    };
    let sources = tree::entries(&folder.join(SOURCE_FOLDER)).ok()?.into_iter();
    let sources = sources.map(|entry| format!("{SOURCE_FOLDER}/{}", entry.path)).filter(is_source);
    let (changed_at, source): (SystemTime, _) =
        sources.filter_map(|path| Some((modified(&path)?, path))).max()?;
    (changed_at > built_at + TOLERANCE).then(|| {
        let (source, top) = (folder.join(source), output.split('/').next().unwrap_or_default());
        format!(
            "{} is newer than the build output in {top}/, so old code would be published; build \
             the project first",
            source.display()
        )
    })
}
