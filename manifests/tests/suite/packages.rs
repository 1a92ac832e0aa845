//! Finding the packages in a layer, and the advisories that apply to them.

use mcpdepot_manifests::Limits;
use mcpdepot_manifests::advisory::{self, Advisory, Severity};
use mcpdepot_manifests::packages::{self, Ecosystem, Package, PackageQuery, Scan};
use mcpdepot_manifests::text::Diagnostic;
use serde_json::{Value, json};

use crate::raw_tar::{RawTar, tar};

fn scan(layer: RawTar) -> Scan {
    packages::scan(&*layer.gz(), &Limits::default()).unwrap()
}

#[test]
fn each_kind_of_metadata_gives_its_package_and_licences() {
    let cases = [
        (
            "node_modules/a/package.json",
            "\u{feff}{\"name\":\"a\",\"version\":\"1.0.0\",\"licenses\":[{\"type\":\"ISC\"}]}",
            "pkg:npm/a@1.0.0 ISC",
        ),
        (
            "node_modules/alias/package.json",
            r#"{"name":"@s/b","version":"1.0.0+x","license":7,"private":true}"#,
            "pkg:npm/%40s/b@1.0.0%2Bx",
        ),
        ("node_modules/a/esm/package.json", r#"{"type":"module"}"#, ""),
        ("package.json", r#"{"name":"fs","version":"1.0.0","private":true}"#, ""),
        (
            ".pydeps/A_b-1.dist-info/METADATA",
            "Name: A_b\r\nVersion: 1!2\r\nLicense-Expression: MIT OR ISC\r\n\r\nName: other",
            "pkg:pypi/a-b@1%212 MIT OR ISC",
        ),
        (
            ".pydeps/x/_vendor/c.egg-info/PKG-INFO",
            "Name: c\nVersion: 1\nLicense: Copyright\n  and more\nClassifier: License :: OSI :: BSD\n",
            "pkg:pypi/c@1 BSD",
        ),
    ];
    for (path, content, expected) in cases {
        let found = scan(tar().file(path, content));
        let shown: String = (found.packages.iter())
            .map(|one| format!("{} {}", one.package.purl(), one.licenses.join(",")))
            .collect();
        assert_eq!((shown.trim(), found.unreadable.len()), (expected, 0), "{path}");
    }
}

#[test]
fn an_installed_package_that_cannot_be_read_is_named_and_a_hard_link_is_a_second_copy() {
    let [first, second, broken] =
        ["a", "b", "c"].map(|name| format!("node_modules/{name}/package.json"));
    let layer = tar().file(&first, r#"{"name":"a","version":"1.0.0"}"#).hard_link(&second, &first);
    let found = scan(layer.file(&broken, "{"));
    assert_eq!(found.packages.iter().map(|one| &one.path).collect::<Vec<_>>(), [&first, &second]);
    assert_eq!(found.unreadable, [broken]);
}

/// Reads OSV records about the package `A.b`, each with the given fields added.
fn records(ecosystem: Ecosystem, entry: Value, fields: &[Value]) -> Vec<Advisory> {
    let (folder, mut all) = (tempfile::tempdir().unwrap(), Vec::new());
    for (number, fields) in fields.iter().enumerate() {
        let mut record =
            json!({ "id": "X-1", "modified": "2026-01-01T00:00:00Z", "affected": [entry] });
        record["affected"][0]["package"] = json!({ "ecosystem": ecosystem, "name": "A.b" });
        record.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        std::fs::write(folder.path().join(format!("{number}.json")), record.to_string()).unwrap();
    }
    let read = advisory::read_all(folder.path(), &Limits::default(), |record| {
        all.push(record);
        Ok::<_, Diagnostic>(())
    });
    read.unwrap().require_valid().unwrap();
    all
}

fn package(ecosystem: Ecosystem, version: &str) -> Package {
    let name = if ecosystem == Ecosystem::PyPI { "a_B" } else { "A.b" };
    Package { ecosystem, name: name.into(), version: version.into() }
}

#[test]
fn a_range_holds_the_versions_that_its_ecosystem_orders_inside_it() {
    use Ecosystem::{Npm, PyPI};
    // Each case has the events of a range, the affected versions, and the versions that are safe.
    let cases = [
        (Npm, "introduced:0 fixed:1.10.0", "0.0.0-a 1.9.0 1.10.0-rc.1 odd", "1.10.0 1.10.0+b"),
        (
            Npm,
            "fixed:3.1 introduced:3.0 fixed:2.0.0 introduced:1.0.0",
            "1.0.0 3.0.5",
            "0.9.0 2.5.0",
        ),
        (Npm, "introduced:1.0.0 last_affected:1.0.0", "1.0.0", "1.0.1"),
        (PyPI, "introduced:1.0 fixed:2.0", "1 1.0.post1 2.0rc1 2.0.dev1", "1.0a1 2.0.0 1!0.5"),
        (PyPI, "introduced:0 last_affected:2.3.1", "2.3.1", "2.3.1.post1"),
    ];
    for (ecosystem, events, affected, safe) in cases {
        let event = |text: &str| text.split_once(':').map(|(kind, at)| json!({ kind: at }));
        let range = json!({ "type": "ECOSYSTEM", "events": events.split(' ').map(event).collect::<Vec<_>>() });
        let records = records(ecosystem, json!({ "ranges": [range] }), &[json!({})]);
        for (versions, expected) in [(affected, 1), (safe, 0)] {
            for version in versions.split(' ') {
                let found = advisory::findings([&package(ecosystem, version)], &records);
                assert_eq!(found.len(), expected, "{version} in {events}");
            }
        }
    }
}

#[test]
fn aliases_make_one_finding_with_the_worst_rating_and_a_withdrawn_record_makes_none() {
    let score = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H";
    let fields = [
        json!({ "id": "GHSA-1", "aliases": ["CVE-1"], "database_specific": { "severity": "LOW" } }),
        json!({ "id": "PYSEC-1", "aliases": ["CVE-1"], "severity": [{ "score": score }] }),
        json!({ "id": "MAL-1", "withdrawn": "2026-01-01T00:00:00Z" }),
    ];
    let records = records(Ecosystem::PyPI, json!({ "versions": ["1.0.0"] }), &fields);
    let found = advisory::findings([&package(Ecosystem::PyPI, "1.0")], &records);
    let found: Vec<_> =
        found.iter().map(|one| (&*one.id, one.aliases.len(), one.severity)).collect();
    assert_eq!(found, [("GHSA-1", 2, Some(Severity::Critical))]);
}

#[test]
fn a_package_is_asked_for_as_its_own_tools_write_it() {
    let cases = [
        ("zod", 2, "zod", None),
        ("@s/a", 2, "@s/a", None),
        ("npm:@s/a@1.0.0", 1, "@s/a", Some("1.0.0")),
        ("requests==2.32", 2, "requests", Some("2.32")),
        ("pkg:pypi/a@1%212", 1, "a", Some("1!2")),
    ];
    for (text, ecosystems, name, version) in cases {
        let query: PackageQuery = text.parse().unwrap();
        let parsed = (query.ecosystems.len(), &*query.name, query.version.as_deref());
        assert_eq!(parsed, (ecosystems, name, version));
    }
    for wrong in ["", "zod@", "zod@^4", "requests>=2", "two words"] {
        assert!(wrong.parse::<PackageQuery>().is_err(), "{wrong}");
    }
}
