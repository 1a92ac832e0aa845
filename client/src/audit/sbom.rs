//! Writes a connector's packages as a CycloneDX 1.6 document. The document has no time and no
//! serial number, so the same connector always gives the same text.

use std::collections::{BTreeMap, BTreeSet};

use mcpdepot_manifests::packages::{Installed, Package};
use serde_json::{Value, json};

use crate::pull::PackageList;

pub(crate) fn cyclonedx(
    PackageList { reference, digest, variants, packages, gaps }: &PackageList,
) -> Value {
    let label =
        |key: &str| variants.first()?.annotations().get(&format!("org.opencontainers.image.{key}"));
    let mut connector = json!({
        "type": "application",
        "bom-ref": digest,
        "name": reference.repository,
        "licenses": licenses(label("licenses").into_iter().collect()),
        "properties": [{ "name": "mcpdepot:digest", "value": digest }],
    });
    let tagged =
        reference.tag.as_ref().and_then(|tag| tag.version()).map(|version| version.to_string());
    if let Some(version) = tagged.as_ref().or(label("version")) {
        connector["version"] = json!(version);
    }

    // Two spellings of a Python package's name have one package URL, which must be unique.
    let mut by_purl: BTreeMap<String, (&Package, Vec<&Installed>)> = BTreeMap::new();
    for (package, copies) in packages {
        by_purl.entry(package.purl()).or_insert((package, Vec::new())).1.extend(copies);
    }
    let components =
        by_purl.iter().map(|(purl, (package, copies))| component(purl, package, copies));
    json!({
        "$schema": "http://cyclonedx.org/schema/bom-1.6.schema.json",
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [{ "type": "application", "name": "mcpdepot", "version": env!("CARGO_PKG_VERSION") }] },
            "component": connector,
            "properties": gaps.iter().map(|gap| json!({ "name": "mcpdepot:not-listed", "value": gap })).collect::<Value>(),
        },
        "components": components.collect::<Value>(),
    })
}

fn component(purl: &str, package: &Package, copies: &[&Installed]) -> Value {
    let paths: BTreeSet<_> = copies.iter().map(|copy| &copy.path).collect();
    json!({
        "type": "library",
        "bom-ref": purl,
        "name": package.name,
        "version": package.version,
        "purl": purl,
        "licenses": licenses(copies.iter().flat_map(|copy| &copy.licenses).collect()),
        "evidence": { "occurrences": paths.iter().map(|path| json!({ "location": path })).collect::<Value>() },
    })
}

/// The schema allows either one SPDX expression, or a list of licences that each have an id or a
/// name.
fn licenses(declared: BTreeSet<&String>) -> Value {
    let is_only = declared.len() == 1;
    let entry = |text: &String| match spdx::license_id(text).filter(|id| id.name == text) {
        Some(_) => json!({ "license": { "id": text } }),
        None if is_only && spdx::Expression::parse(text).is_ok() => json!({ "expression": text }),
        None => json!({ "license": { "name": text } }),
    };
    declared.into_iter().map(entry).collect()
}
