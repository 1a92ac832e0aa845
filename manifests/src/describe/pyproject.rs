//! Python's `pyproject.toml`, in the standard form and in Poetry's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use semver::Version;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{CONNECTOR_TOML, Description, Folder, fill};
use crate::connector::Template;
use crate::text::{Mistake, TextFile};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pyproject {
    project: Option<Project>,
    tool: Tool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    poetry: Option<Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    license: Option<Value>,
    keywords: Vec<String>,
    requires_python: Option<String>,
    scripts: BTreeMap<String, Spanned<Value>>,
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    into: &mut Description,
) -> Result<(), Mistake> {
    let Pyproject { project, tool } = file.toml()?;
    for project in project.into_iter().chain(tool.poetry) {
        if into.lacks_start()
            && let Err(mistake) = start(folder, file, &project, into)
        {
            into.start_mistake.get_or_insert(mistake);
        }
        into.constrain_runtime("python", project.requires_python);

        let connector = &mut into.connector;
        fill(&mut connector.name, project.name);
        fill(&mut connector.description, project.description);
        fill(&mut connector.license, project.license.and_then(|l| l.as_str().map(str::to_owned)));
        if connector.tags.is_empty() {
            connector.tags = project.keywords;
        }
        if connector.version.is_none() {
            connector.version = project.version.as_deref().and_then(semantic);
        }
    }
    Ok(())
}

/// Starts the project's console script as an installer's wrapper would, but from `${root}`.
fn start(
    folder: &Folder<'_>,
    file: &TextFile,
    project: &Project,
    into: &mut Description,
) -> Result<(), Mistake> {
    static ENTRY_POINT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\s*(\w+(?:\.\w+)*)\s*:\s*(\w+)((?:\.\w+)*)\s*(?:\[.*\])?\s*$")
            .expect("the pattern is a constant")
    });
    let by_hand = format!("say how to start the server under [run] in {CONNECTOR_TOML}");
    let Some(first) = project.scripts.values().next() else { return Ok(()) };
    let script = match project.name.as_ref().and_then(|name| project.scripts.get(name)) {
        Some(named) => named,
        None if project.scripts.len() == 1 => first,
        None => {
            let doubt = "there are several scripts, none named after the project";
            return Err(file.mistake(first.span(), doubt).suggest(by_hand));
        }
    };
    let Some(parts) = script.get_ref().as_str().and_then(|text| ENTRY_POINT.captures(text)) else {
        let form = r#"write it as "package.module:function""#;
        return Err(file.mistake(script.span(), "this script names no function").suggest(form));
    };
    let (_, [module, object, attributes]) = parts.extract();

    let path = module.replace('.', "/");
    let places = ["", "src/"].into_iter().flat_map(|base| {
        [format!("{base}{path}.py"), format!("{base}{path}/__init__.py")].map(|file| (base, file))
    });
    let Some((base, source)) = places.into_iter().find(|(_, file)| folder.has_file(file)) else {
        let missing = format!("the module `{module}` is neither in this folder nor in src/");
        return Err(file.mistake(script.span(), missing).suggest(by_hand));
    };
    // `-c` puts the working directory first on the path; the connector's code takes its place.
    let code = format!(
        "import sys; sys.path[0] = sys.argv.pop(1); \
         from {module} import {object}; sys.exit({object}{attributes}())"
    );
    let base = Template::in_root(base.trim_end_matches('/'));
    into.start("python3", vec![Template::literal("-c"), Template::literal(&code), base]);
    into.essential.push(source);
    Ok(())
}

/// The semantic version that means the same as a Python one, where there is one.
fn semantic(version: &str) -> Option<Version> {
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
