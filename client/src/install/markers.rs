//! What installed Python packages are good for, even with no native code among them: a marker may
//! have left out a package that another system or version needs.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use mcpdepot_manifests::artifact::PYDEPS;
use mcpdepot_manifests::connector::{Connector, Runtime};

/// Narrows the versions of Python that `connector` accepts to those that the packages in `stage`
/// do, and returns whether they are for one system only. `listed` is what asked for them.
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
