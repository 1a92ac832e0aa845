//! MCPB bundles, in and out.

mod export;
mod manifest;
mod read;
mod write;

use std::path::Path;

pub(crate) use self::read::unzip;

pub(crate) const MANIFEST: &str = "manifest.json";

/// By its name, as people and other tools tell.
pub(crate) fn is_bundle(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("mcpb") || end.eq_ignore_ascii_case("dxt"))
}
