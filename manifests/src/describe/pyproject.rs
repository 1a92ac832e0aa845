//! Python's `pyproject.toml`, in the standard form and in Poetry's.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Description, Folder, fill, python};
use crate::text::{Diagnostic, TextFile};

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
) -> Result<(), Diagnostic> {
    let Pyproject { project, tool } = file.toml()?;
    for project in project.into_iter().chain(tool.poetry) {
        if into.lacks_start()
            && let Err(diagnostic) = start(folder, file, &project, into)
        {
            into.start_error.get_or_insert(diagnostic);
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
            connector.version = project.version.as_deref().and_then(python::to_semver);
        }
    }
    Ok(())
}

fn start(
    folder: &Folder<'_>,
    file: &TextFile,
    project: &Project,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let name = project.name.as_deref().unwrap_or_default();
    let script = into.select_program(folder, name, &project.scripts).map_err(|suggestion| {
        let first = project.scripts.values().next().map(Spanned::span).unwrap_or_default();
        file.diagnostic(first, python::SEVERAL_SCRIPTS).suggest(suggestion)
    })?;
    let Some(script) = script else { return Ok(()) };
    let diagnostic = |message: &str| file.diagnostic(script.span(), message);
    python::start_script(folder, script.get_ref().as_str().unwrap_or_default(), diagnostic, into)
}
