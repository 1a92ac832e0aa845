//! npm's `package.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{CONNECTOR_TOML, Description, Folder, fill, fill_version, plain_path};
use crate::text::{Mistake, TextFile};

/// Fields that real packages give in several shapes are taken as they come.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Package {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    homepage: Option<String>,
    license: Value,
    keywords: Value,
    engines: Value,
    bin: Value,
    main: Value,
    files: Vec<String>,
    dependencies: BTreeMap<String, Value>,
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    into: &mut Description,
) -> Result<(), Mistake> {
    let package: Package = file.json()?;
    if into.lacks_start() {
        match entry_point(folder, file, &package) {
            Ok(Some(path)) => into.start_script(&path),
            Ok(None) => {}
            Err(mistake) => into.start_mistake = Some(mistake),
        }
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    if !into.lacks_start() {
        into.constrain_runtime("node", text(&package.engines["node"]));
    }
    // Node reads `type` and `imports` from it at run time.
    into.essential.push("package.json".to_owned());
    into.listed = package.files;
    into.has_node_dependencies = !package.dependencies.is_empty();

    let connector = &mut into.connector;
    fill(&mut connector.name, package.name);
    fill(&mut connector.description, package.description);
    fill(&mut connector.homepage, package.homepage);
    fill(&mut connector.license, text(&package.license));
    if connector.tags.is_empty() {
        connector.tags =
            package.keywords.as_array().into_iter().flatten().filter_map(text).collect();
    }
    fill_version(connector, file, package.version)
}

/// `bin` comes first, since `main` often names a library or nothing at all.
fn entry_point(
    folder: &Folder<'_>,
    file: &TextFile,
    package: &Package,
) -> Result<Option<String>, Mistake> {
    if let Some(bin) = bin(file, package)? {
        if folder.has_file(&bin) {
            return Ok(Some(bin));
        }
        let missing = format!("`bin` names {bin:?}, which is not a file in this folder");
        return Err(file.mistake_near("\"bin\"", missing).suggest("build the project first"));
    }
    let main = package.main.as_str().map(plain_path);
    let spellings = main.iter().flat_map(|main| [main.clone(), format!("{main}.js")]);
    Ok(spellings.into_iter().find(|path| folder.has_file(path)))
}

/// The only program, or the one that is named after the package, as `npx` chooses.
fn bin(file: &TextFile, package: &Package) -> Result<Option<String>, Mistake> {
    let programs = match &package.bin {
        Value::String(path) => return Ok(Some(plain_path(path))),
        Value::Object(programs) if !programs.is_empty() => programs,
        _ => return Ok(None),
    };
    let own_name = package.name.as_deref().and_then(|name| name.rsplit('/').next());
    let first = programs.values().next();
    let only = first.filter(|first| programs.values().all(|other| other == *first));
    match only.or_else(|| programs.get(own_name?)).and_then(Value::as_str) {
        Some(path) => Ok(Some(plain_path(path))),
        None => Err(file
            .mistake_near("\"bin\"", "`bin` lists several programs, none named after the package")
            .suggest(format!("say which is the server under [run] in {CONNECTOR_TOML}"))),
    }
}
