//! `sbom`, `audit`, and the advisories that a registry holds.

use super::*;

pub fn record(id: &str, package: &str, fixed: &str, severity: &str) -> String {
    let range = json!({ "type": "SEMVER", "events": [{ "introduced": "0" }, { "fixed": fixed }] });
    let affected = json!({ "package": { "ecosystem": "npm", "name": package }, "ranges": [range] });
    json!({
        "id": id,
        "modified": "2026-01-02T03:04:05Z",
        "summary": "It has a hole",
        "affected": [affected],
        "database_specific": { "severity": severity },
    })
    .to_string()
}

/// A connector that contains each package, which is written as `PATH@VERSION`.
pub fn containing(packages: &[&str]) -> Image {
    let add = |layer: RawTar, package: &&str| {
        let (path, version) = package.rsplit_once('@').unwrap();
        let name = path.rsplit("node_modules/").next().unwrap();
        let metadata = json!({ "name": name, "version": version, "license": "MIT" });
        layer.file(&format!("node_modules/{path}/package.json"), &metadata.to_string())
    };
    Image::with_code(packages.iter().fold(tar(), add).gz())
}

pub fn import(server: &Server, record: &str) {
    let folder = Folder::with(&[("record.json", record)]);
    server.admin().run(&["admin", "advisories", "import", folder.arg()]).ok();
}

fn with_packages() -> Server {
    let server = Server::start();
    let packages = ["zod@4.1.12", "@acme/sdk@1.0.0", "@acme/sdk/node_modules/zod@3.0.0"];
    server.api().push(NAME, "1.0.0", &containing(&packages)).is(201);
    server
}

#[test]
fn the_bill_of_materials_lists_nested_packages_and_is_the_same_offline() {
    let server = with_packages();
    let user = server.visitor();
    user.pull("acme/a");
    let sbom = user.run(&["sbom", "acme/a"]).json();
    let purls: Vec<_> = sbom["components"].as_array().unwrap().iter().map(|c| &c["purl"]).collect();
    assert_eq!(purls, ["pkg:npm/%40acme/sdk@1.0.0", "pkg:npm/zod@3.0.0", "pkg:npm/zod@4.1.12"]);
    assert_eq!(sbom["components"][0]["licenses"], json!([{ "license": { "id": "MIT" } }]));
    assert_eq!(user.run(&["sbom", "acme/a", "--offline"]).json(), sbom);

    let bare = Image::with_code(tar().file("requirements.txt", "httpx").gz());
    server.api().push(NAME, "2.0.0", &bare).is(201);
    user.run(&["sbom", "acme/a:2.0.0"]).ok().says("the list is incomplete");
}

#[test]
fn with_no_advisories_an_audit_says_so_and_does_not_pass() {
    let server = with_packages();
    let (user, empty) = (server.visitor(), Folder::empty());
    for more in [&[][..], &["--advisories", empty.arg()]] {
        let audit = user.run(&[&["audit", "acme/a"], more].concat());
        audit.fails("there are no advisories").prints("not checked against advisories");
    }
    let python =
        Folder::with(&[("a.json", &record("A-1", "zod", "9", "LOW").replace("npm", "PyPI"))]);
    let audit = user.run(&["audit", "acme/a", "--advisories", python.arg()]);
    audit.fails("did not pass").prints("no advisories for its npm packages");
    let broken =
        Folder::with(&[("a.json", &record("A-1", "left-pad", "9.0.0", "LOW")), ("b.json", "{")]);
    user.run(&["audit", "acme/a", "--advisories", broken.arg()]).fails("b.json");
}

#[test]
fn a_finding_fails_from_the_threshold_up_unless_accepted_and_malware_always_fails() {
    let server = with_packages();
    let user = server.visitor().working_in("project");
    let audit = |more: &[&str]| user.run(&[&["audit"], more].concat());
    user.run(&["add", "acme/a"]).ok();
    import(&server, &record("GHSA-0", "zod", "1.0.0", "CRITICAL"));
    audit(&[]).ok().prints("no finding in 3 packages");

    import(&server, &record("GHSA-1", "zod", "3.5.0", "MODERATE"));
    audit(&[]).fails("did not pass").prints("GHSA-1 (medium) in zod@3.0.0, fixed in 3.5.0");
    audit(&["--fail-on", "medium"]).fails("did not pass");
    let passed = audit(&["--fail-on", "high", "--json"]).json();
    assert_eq!(passed["connectors"][0]["findings"][0]["fails"], false);

    let project = std::fs::read_to_string(user.home.join("project/mcpdepot.toml")).unwrap();
    let accept = |id: &str, expires: &str| {
        let entry =
            format!("[accepted_findings.{id}]\nreason = 'not reachable'\nexpires = {expires}");
        user.home.write("project/mcpdepot.toml", format!("{project}\n{entry}"));
    };
    accept("GHSA-1", "2999-01-01");
    audit(&[]).ok().prints("accepted until 2999-01-01: not reachable");
    accept("GHSA-1", "'2020-01-01'");
    audit(&[]).fails("did not pass").prints("its acceptance expired on 2020-01-01");
    accept("GHSA-1", "'soon'");
    audit(&[]).fails("write the date as");

    import(&server, &record("MAL-1", "@acme/sdk", "2.0.0", "LOW"));
    accept("MAL-1", "2999-01-01");
    audit(&["--fail-on", "critical"]).fails("did not pass").prints("malware cannot be accepted");
}

#[test]
fn a_yanked_or_revoked_version_fails_an_audit() {
    let (server, _) = stage();
    import(&server, &record("GHSA-1", "zod", "1.0.0", "LOW"));
    let user = server.visitor().working_in("project");
    user.run(&["add", "acme/a"]).ok();
    user.run(&["audit"]).ok();
    server.admin().run(&["yank", "acme/a:1.1.0", "--reason", "loses edits"]).ok();
    user.run(&["audit"]).fails("did not pass").prints("yanked: loses edits");
    revoke(&server);
    user.run(&["audit"]).fails("did not pass").prints(REFUSAL);
    server.visitor().run(&["audit", "acme/a:1.1.0"]).fails("did not pass").prints(REFUSAL);
}

#[test]
fn a_search_finds_the_connectors_that_contain_a_package_among_those_the_user_may_see() {
    let server = with_packages();
    server.api().put("/api/v1/namespaces/hidden", json!({ "private": true })).is(200);
    server.api().push("hidden/mcp/b", "1.0.0", &containing(&["zod@4.1.12"])).is(201);
    let found = |user: User, package: &str| {
        let results = user.json(&["search", "--depends-on", package]);
        let name = |one: &Value| format!("{} {}", one["repository"], one["package"]["version"]);
        results.as_array().unwrap().iter().map(|one| name(one).replace('"', "")).collect::<Vec<_>>()
    };
    assert_eq!(found(server.admin(), "zod@4.1.12"), ["acme/mcp/a 4.1.12", "hidden/mcp/b 4.1.12"]);
    assert_eq!(found(server.visitor(), "zod"), ["acme/mcp/a 3.0.0", "acme/mcp/a 4.1.12"]);
    assert_eq!(found(server.visitor(), "pkg:npm/%40acme/sdk@1.0.0"), ["acme/mcp/a 1.0.0"]);
    assert_eq!(found(server.visitor(), "zod@4.1.13"), [""; 0]);
    assert_eq!(server.visitor().run(&["search", "--depends-on", "zod@^4"]).code, Some(2));
}

#[test]
fn a_registry_fetches_advisories_from_its_setting_and_then_refuses_new_malware() {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("MAL-1.json", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut zip, record("MAL-1", "evil", "2.0.0", "").as_bytes()).unwrap();
    let zip = zip.finish().unwrap().into_inner();
    let source = Front::new(Box::new(move |_| Reply::new(200, zip.clone())));
    let settings =
        format!("refuse_malware = true\nadvisory_urls = ['http://{}/all.zip']", source.host);
    let server = Server::with(&settings, &[]);
    let known = || server.api().post("/api/v1/advisories/query", json!({})).is(200).json();
    eventually("the advisories are imported", || known()["ecosystems"] == json!(["npm"]));

    let why =
        server.api().push(NAME, "1.0.0", &containing(&["evil@1.0.0"])).refused(403, "MALWARE");
    assert!(why.ends_with("MAL-1 (malware) in evil@1.0.0"), "{why}");
    server.api().manifest(NAME, "1.0.0").is(404);
    server.api().push(NAME, "1.0.0", &containing(&["evil@2.0.0"])).is(201);
}

#[test]
fn a_review_says_which_findings_are_new() {
    let server = with_packages();
    import(&server, &record("GHSA-1", "zod", "3.5.0", "HIGH"));
    import(&server, &record("GHSA-2", "extra", "2.0.0", "LOW"));
    server.admin().run(&["namespace", "set", "acme", "--require-approval"]).ok();
    server.api().push(NAME, "1.1.0", &containing(&["zod@3.0.0", "extra@1.0.0"])).is(201);
    server.admin().run(&["review"]).ok().prints("new: GHSA-2").prints("as before: GHSA-1");
}

#[test]
fn a_cache_still_knows_the_packages_of_a_layer_that_it_has_evicted() {
    let upstream = Server::start();
    let layer = tar().file("node_modules/zod/package.json", r#"{"name":"zod","version":"3.0.0"}"#);
    let image =
        Image::with_code(layer.entry(tar::EntryType::Regular, 0o644, "a", &noise(1, 50_000)).gz());
    upstream.api().push(NAME, "1.0.0", &image).is(201);
    let cache = Server::with("upstream_cache_size = 1", &["--upstream", &upstream.host]);
    let is_found = || cache.admin().json(&["search", "--depends-on", "zod"]) != json!([]);
    cache.visitor().pull("acme/a:1.0.0");
    eventually("the layer has been examined", is_found);
    let log = || cache.api().get("/api/v1/admin/audit").json().to_string();
    eventually("the layer has been evicted", || log().contains("blob.collect"));
    assert!(is_found());
    assert_eq!(cache.collect()["blobs"], 0);
    cache.anonymous().has_intact(NAME, "1.0.0", &image);
}
