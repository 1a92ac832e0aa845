//! Finds the packages in a layer, by the metadata files that installers leave.

use std::collections::HashMap;
use std::io::Read;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Ecosystem, Package, is_field};
use crate::Limits;
use crate::archive::{self, Admitted, ArchiveError, Kind};
use crate::artifact::{DEPENDENCY_FOLDERS, NODE_MODULES};
use crate::describe::CoreMetadata;

/// What one layer contains.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Scan {
    /// The packages, in the order of the archive.
    pub packages: Vec<Installed>,
    /// The metadata files of installed packages whose name or version could not be read.
    pub unreadable: Vec<String>,
    /// Whether a file at the top, such as `package.json`, lists dependencies.
    pub declares_dependencies: bool,
    /// Whether the layer has `node_modules` or `.pydeps` at the top.
    pub has_dependencies: bool,
}

/// One copy of a package.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Installed {
    /// Its name and version.
    #[serde(flatten)]
    pub package: Package,
    /// The path of its metadata file.
    pub path: String,
    /// The licences that it declares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub licenses: Vec<String>,
}

/// The kinds of file that say something about packages.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// `node_modules/NAME/package.json`.
    NpmInstalled,
    /// Any other `package.json`: the connector's own, or that of a vendored package.
    NpmOther,
    Python,
    Requirements,
    Pyproject,
}

impl Source {
    fn of(path: &str) -> Option<Self> {
        let parts: Vec<&str> = path.rsplitn(5, '/').collect();
        Some(match parts[..] {
            ["package.json", name, NODE_MODULES, ..] if !name.starts_with(['.', '@']) => {
                Self::NpmInstalled
            }
            ["package.json", _, scope, NODE_MODULES, ..] if scope.starts_with('@') => {
                Self::NpmInstalled
            }
            ["package.json", ..] => Self::NpmOther,
            ["METADATA", folder, ..] if folder.ends_with(".dist-info") => Self::Python,
            ["PKG-INFO", folder, ..] if folder.ends_with(".egg-info") => Self::Python,
            [file, ..] if file.ends_with(".egg-info") => Self::Python,
            ["requirements.txt"] => Self::Requirements,
            ["pyproject.toml"] => Self::Pyproject,
            _ => return None,
        })
    }
}

/// Checks a layer against the archive rules, and lists the packages in it.
pub fn scan(layer: impl Read, limits: &Limits) -> Result<Scan, ArchiveError> {
    let (mut found, mut positions) = (Scan::default(), HashMap::<String, usize>::new());
    archive::check_and_visit(layer, limits, |Admitted { path, kind, hard_link_to, content }| {
        let top = path.split('/').next().unwrap_or_default();
        found.has_dependencies |= DEPENDENCY_FOLDERS.contains(&top);
        let Some(source) = Source::of(&path).filter(|_| kind != Kind::Folder) else {
            return Ok(());
        };
        let mut bytes = Vec::new();
        let read = content.take(limits.document_size().max()).read_to_end(&mut bytes);
        read.map_err(ArchiveError::Malformed)?;
        let linked = hard_link_to.and_then(|original| positions.get(&original));
        let installed = match linked {
            Some(at) => Some(Installed { path: path.clone(), ..found.packages[*at].clone() }),
            None => found.read(source, &path, &encoding_rs::UTF_8.decode(&bytes).0),
        };
        match installed {
            Some(installed) => {
                positions.insert(path, found.packages.len());
                found.packages.push(installed);
            }
            None if matches!(source, Source::NpmInstalled | Source::Python) => {
                found.unreadable.push(path);
            }
            None => {}
        }
        Ok(())
    })?;
    Ok(found)
}

impl Scan {
    /// Returns the package that a file describes, and notes whether it declares dependencies.
    fn read(&mut self, source: Source, path: &str, text: &str) -> Option<Installed> {
        let (ecosystem, name, version, mut licenses) = match source {
            Source::NpmInstalled | Source::NpmOther => {
                let file: PackageJson<'_> = serde_json::from_str(text).ok()?;
                self.declares_dependencies |= path == "package.json" && file.has_dependencies();
                // A private package is not the one that has its name on npm.
                if source == Source::NpmOther && file.private.is_some_and(|is| is.get() == "true") {
                    return None;
                }
                let licenses = file.licenses();
                (Ecosystem::Npm, file.name?, file.version?, licenses)
            }
            Source::Python => {
                let file = CoreMetadata::new(text);
                (Ecosystem::PyPI, file.field("Name")?, file.field("Version")?, licenses_of(&file))
            }
            Source::Requirements => {
                let is_entry = |line: &str| !line.is_empty() && !line.starts_with('#');
                self.declares_dependencies |= text.lines().map(str::trim).any(is_entry);
                return None;
            }
            Source::Pyproject => {
                let file: Pyproject = toml::from_str(text).ok()?;
                self.declares_dependencies |= !file.project.dependencies.is_empty();
                return None;
            }
        };
        licenses.retain(|license| is_field(license));
        let installed = Installed {
            package: Package { ecosystem, name, version },
            path: path.to_owned(),
            licenses,
        };
        (is_field(&installed.package.name) && is_field(&installed.package.version))
            .then_some(installed)
    }
}

/// The fields that may have any type stay raw, so that an odd one does not hide the package.
#[derive(Deserialize)]
struct PackageJson<'a> {
    name: Option<String>,
    version: Option<String>,
    #[serde(borrow)]
    private: Option<&'a RawValue>,
    #[serde(borrow)]
    dependencies: Option<&'a RawValue>,
    #[serde(borrow)]
    license: Option<&'a RawValue>,
    #[serde(borrow)]
    licenses: Option<&'a RawValue>,
}

impl PackageJson<'_> {
    fn has_dependencies(&self) -> bool {
        self.dependencies.is_some_and(|table| table.get().contains(':'))
    }

    /// Reads `"MIT"`, and the older forms `{"type": "MIT"}` and a list of either.
    fn licenses(&self) -> Vec<String> {
        let raw = self.license.or(self.licenses).filter(|raw| raw.get().len() <= 4096);
        let list = match raw.and_then(|raw| serde_json::from_str(raw.get()).ok()) {
            Some(Value::Array(list)) => list,
            one => Vec::from_iter(one),
        };
        let name = |item: &Value| item.as_str().or(item["type"].as_str()).map(str::to_owned);
        list.iter().filter_map(name).collect()
    }
}

#[derive(Deserialize)]
struct Pyproject {
    project: Project,
}

#[derive(Deserialize)]
struct Project {
    dependencies: Vec<IgnoredAny>,
}

/// Prefers the licence expression, then a `License` of one line, and then the classifiers.
fn licenses_of(file: &CoreMetadata) -> Vec<String> {
    let is_name = |text: &String| is_field(text) && text != "UNKNOWN" && !file.is_folded("License");
    match file.field("License-Expression").or_else(|| file.field("License").filter(is_name)) {
        Some(license) => vec![license],
        None => (file.fields("Classifier").filter(|text| text.starts_with("License ::")))
            .filter_map(|classifier| classifier.rsplit(" :: ").next().map(str::to_owned))
            .collect(),
    }
}
