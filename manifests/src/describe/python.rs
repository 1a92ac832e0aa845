//! Code shared by the readers of Python's formats: console scripts and versions.

use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use super::{CONNECTOR_TOML, Description, Folder};
use crate::connector::Template;
use crate::text::Diagnostic;

/// How the code that calls a console script begins. `python3 -c` puts the working directory first in
/// `sys.path`, and this replaces it with the folder that holds the connector's code.
pub const SCRIPT_PRELUDE: &str = "import sys; sys.path[0] = sys.argv.pop(1); ";

pub(super) const SEVERAL_SCRIPTS: &str = "there are several scripts, none named after the project";

/// Sets a start command that calls the console script `module:function`. It does what an
/// installer's wrapper script would do, but imports the module from `${root}`.
pub(super) fn start_script(
    folder: &Folder<'_>,
    script: &str,
    diagnostic: impl Fn(&str) -> Diagnostic,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    static ENTRY_POINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*(\w+(?:\.\w+)*)\s*:\s*(\w+)((?:\.\w+)*)\s*(?:\[.*\])?\s*$")
            .expect("the pattern is a constant")
    });
    let Some(parts) = ENTRY_POINT.captures(script) else {
        let form = r#"write it as "package.module:function""#;
        return Err(diagnostic("this script names no function").suggest(form));
    };
    let (_, [module, object, attributes]) = parts.extract();

    let path = module.replace('.', "/");
    let mut places = ["", "src/"].into_iter().flat_map(|base| {
        [format!("{base}{path}.py"), format!("{base}{path}/__init__.py")].map(|file| (base, file))
    });
    let found = places.find(|(_, file)| folder.has_file(file));
    // In an installed wheel the module may be compiled, or belong to a dependency.
    if found.is_none() && folder.has_file("pyproject.toml") {
        let missing = format!("the module `{module}` is neither in this folder nor in src/");
        let suggestion = format!("say how to start the server under [run] in {CONNECTOR_TOML}");
        return Err(diagnostic(&missing).suggest(suggestion));
    }
    let (base, source) = found.unzip();
    let code =
        format!("{SCRIPT_PRELUDE}from {module} import {object}; sys.exit({object}{attributes}())");
    let base = Template::in_root(base.unwrap_or_default().trim_end_matches('/'));
    into.start("python3", vec![Template::literal("-c"), Template::literal(&code), base]);
    into.required_files.extend(source);
    Ok(())
}

/// The `requires-python` value in a script's inline metadata (PEP 723).
pub(super) fn versions_in_script(folder: &Folder<'_>, path: &str) -> Option<String> {
    let script = folder.read(path).ok()??.text;
    let block = script.lines().skip_while(|line| *line != "# /// script").skip(1);
    let block = block.take_while(|line| *line != "# ///").map(|line| line.trim_start_matches('#'));
    let metadata: toml::Table = block.collect::<Vec<_>>().join("\n").parse().ok()?;
    metadata.get("requires-python")?.as_str().map(str::to_owned)
}

/// Converts a Python version to the equivalent semantic version, if there is one. For example,
/// `1.2rc1` becomes `1.2.0-rc.1`.
pub(super) fn to_semver(version: &str) -> Option<Version> {
    static PEP_440: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?(?:[.-]?(a|b|rc|dev)\.?([0-9]+))?$")
            .expect("the pattern is a constant")
    });
    let Some(parts) = PEP_440.captures(version.trim()) else { return version.parse().ok() };
    let number = |group| parts.get(group).map_or(Some(0), |part| part.as_str().parse::<u64>().ok());
    let mut semantic = Version::new(number(1)?, number(2)?, number(3)?);
    if let Some(stage) = parts.get(4) {
        semantic.pre = format!("{}.{}", stage.as_str(), number(5)?).parse().ok()?;
    }
    Some(semantic)
}
