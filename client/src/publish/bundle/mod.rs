//! Importing and exporting MCPB bundles.

mod export;
mod manifest;
mod read;
mod write;

use std::path::Path;

pub(crate) use self::read::unzip;

pub(crate) const MANIFEST: &str = "manifest.json";

/// Whether `path` is a bundle. Like other tools, this looks only at the file's extension.
pub(crate) fn is_bundle(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("mcpb") || end.eq_ignore_ascii_case("dxt"))
}
