//! npm's `package.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Description, Folder, fill, fill_version, normalize_path};
use crate::connector::Template;
use crate::text::{Diagnostic, TextFile};

/// The fields of `package.json` that are used. Those whose type varies between real packages are
/// kept as untyped JSON.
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
}

pub(super) fn read(
    folder: &Folder<'_>,
    file: &TextFile,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let package: Package = file.json()?;
    if into.lacks_start() {
        into.start_error = start(folder, file, &package, into).err();
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    into.constrain_runtime("node", text(&package.engines["node"]));
    // Always publish `package.json`, because Node reads its `type` and `imports` at run time.
    into.required_files.push("package.json".to_owned());
    // Always publish the `main` file, because a launcher in `bin/` usually loads it.
    into.required_files
        .extend(package.main.as_str().map(normalize_path).filter(|main| folder.has_file(main)));
    into.files_patterns = package.files;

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

impl Package {
    /// The name and path of each program in `bin`. If `bin` is a single path, the program is named
    /// after the package.
    fn programs(&self) -> BTreeMap<String, String> {
        let named = match &self.bin {
            Value::Object(programs) => {
                programs.iter().map(|(name, path)| (&**name, path)).collect()
            }
            path => vec![(self.short_name(), path)],
        };
        let program =
            |(name, path): (&str, &Value)| Some((name.into(), normalize_path(path.as_str()?)));
        named.into_iter().filter_map(program).collect()
    }

    fn short_name(&self) -> &str {
        self.name.as_deref().and_then(|name| name.rsplit('/').next()).unwrap_or_default()
    }
}

/// Sets the start command from `bin`, or else from `main`. `bin` is preferred because `main` often
/// points to a library or to a file that does not exist.
fn start(
    folder: &Folder<'_>,
    file: &TextFile,
    package: &Package,
    into: &mut Description,
) -> Result<(), Diagnostic> {
    let diagnostic = |message: &str| file.diagnostic_near("\"bin\"", message);
    match into.select_program(folder, package.short_name(), &package.programs()) {
        Ok(Some(bin)) if folder.has_file(bin) => into.start_file(folder, bin),
        Ok(Some(bin)) => {
            let missing = format!("`bin` names {bin:?}, which is not a file in this folder");
            return Err(diagnostic(&missing).suggest("build the project first"));
        }
        Ok(None) => {
            let main = package.main.as_str().map(normalize_path).filter(|_| folder.bin.is_none());
            let mut spellings = main.iter().flat_map(|main| [main.clone(), format!("{main}.js")]);
            if let Some(path) = spellings.find(|path| folder.has_file(path)) {
                into.start("node", vec![Template::in_root(&path)]);
            }
        }
        Err(suggestion) => {
            let ambiguous = "`bin` lists several programs, none named after the package";
            return Err(diagnostic(ambiguous).suggest(suggestion));
        }
    }
    Ok(())
}
