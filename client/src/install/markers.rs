//! Works out which systems and Python versions a set of installed packages supports.
//!
//! Even packages with no native code may not be portable, because an environment marker may have
//! excluded a package that another system or Python version needs.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::connector::{Connector, Runtime};

/// Narrows the Python versions that `connector` accepts to those that the packages in `stage`
/// support. Returns true if the packages are specific to one system.
///
/// `listed` is the requirements text that they were installed from. `python` is the minor version
/// that they were installed for, such as `3.12`.
pub(crate) fn narrow(
    stage: &Path,
    listed: &str,
    python: &str,
    connector: &mut Connector,
) -> io::Result<bool> {
    let mut ranges: BTreeSet<String> =
        connector.runtime.iter().filter_map(|r| r.version.clone()).collect();
    let mut marker_lines: Vec<String> =
        listed.lines().filter(|line| line.contains([';', '='])).map(Into::into).collect();
    for entry in fs_err::read_dir(stage)?.chain(fs_err::read_dir(stage.join(PYDEPS))?) {
        let metadata = std::fs::read(entry?.path().join("METADATA")).unwrap_or_default();
        for line in String::from_utf8_lossy(&metadata).lines().take_while(|line| !line.is_empty()) {
            ranges
                .extend(line.strip_prefix("Requires-Python:").map(|range| range.replace(' ', "")));
            marker_lines.extend(
                (line.starts_with("Requires-Dist:") && !line.contains("extra"))
                    .then(|| line.into()),
            );
        }
    }
    let markers_mention = |words: &[&str]| {
        marker_lines.iter().any(|line| words.iter().any(|word| line.contains(word)))
    };
    if markers_mention(&["python_version", "python_full_version"]) {
        ranges = [format!("=={python}.*")].into();
    }
    let parts = ranges.iter().flat_map(|range| range.split(',')).map(str::trim);
    let parts: BTreeSet<&str> =
        parts.filter(|part| part.parse::<pep440_rs::VersionSpecifier>().is_ok()).collect();
    if !parts.is_empty() {
        connector.runtime = Some(Runtime::new("python", Some(Vec::from_iter(parts).join(","))));
    }
    Ok(markers_mention(&["sys_platform", "platform_system", "platform_machine", "os_name"]))
}
