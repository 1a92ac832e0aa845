//! Tests the two compatibility promises: data stored by an earlier release still opens, and the
//! same input keeps its digest. `tests/releases/capture` made the archive, using the binary of that
//! release.

use std::fs;

use crate::support::*;

const FIRST_RELEASE: &[u8] = include_bytes!("../releases/db41b15.tar.gz");

/// Returns a user whose home contains the earlier release's files, and who works in its project.
fn upgraded() -> User {
    // The files name a registry that does not exist. The proxy keeps requests to it on loopback.
    let nowhere = format!("http://{}", free_address());
    let user = User::new().probing().working_in("project").with("HTTPS_PROXY", &nowhere);
    let archive = flate2::read::GzDecoder::new(FIRST_RELEASE);
    ::tar::Archive::new(archive).unpack(user.home.path()).unwrap();
    let projects = read(&user, "state/projects.json").replace("@HOME@", user.home.arg());
    user.home.write("state/projects.json", projects);
    user
}

fn read(user: &User, path: &str) -> String {
    fs::read_to_string(user.home.join(path)).unwrap()
}

fn locked_digest(user: &User, name: &str) -> String {
    let lock: Value = toml::from_str(&read(user, "project/mcpdepot.lock")).unwrap();
    lock["connectors"][name]["digest"].as_str().unwrap().to_owned()
}

#[test]
fn the_same_input_publishes_to_the_same_digest() {
    let user = upgraded();
    for name in ["local", "remote"] {
        let publish = ["publish", &format!("../{name}"), "acme/a", "--dry-run"];
        assert_eq!(user.text(&publish, "digest"), locked_digest(&user, name));
    }
}

#[test]
fn a_home_and_a_project_open_whole_with_no_registry() {
    let user = upgraded();
    let project = snapshot(user.home.join("project"));
    user.run(&["cache", "verify"]).ok();
    let synced = user.json(&["sync", "--locked", "--offline", "--host", "claude-code"]);
    let needs = [0, 1].map(|connector| &synced["connectors"][connector]["needs"]);
    assert_eq!(needs, [&json!([]); 2], "each connector finds its secret");
    assert_eq!(snapshot(user.home.join("project")), project);

    let mut host = Host::of(user.entry("project/.mcp.json", "local"));
    let command = json!({ "run": "ls /var >/dev/null && echo $KEY $LEVEL" });
    let answer = host.ask("tools/call", json!({ "name": "sh", "arguments": command }));
    assert_eq!(answer["result"]["content"][0]["text"], "secret-of-local debug");
    assert_eq!(user.json(&["verify", "acme/local", "--offline"])["version"], "1.0.0");

    user.run(&["secret", "rotate-key"]).ok();
    assert_eq!(user.json(&["secret", "list", "acme/remote"])[0]["origin"], "https://tracker.test");
    let logins: Value = serde_json::from_str(&read(&user, "state/credentials.json")).unwrap();
    let registry = logins["registries"].as_object().unwrap().keys().next().unwrap();
    assert_eq!(user.json(&["logout", registry])["removed"], true);
}

#[test]
fn a_data_folder_opens_whole_and_pull_still_compares_with_what_was_cached() {
    let server = Server::by(upgraded().working_in(""), "", &["--data", "data"]);
    let (admin, user) = (server.admin(), &server.operator);
    assert_eq!(admin.json(&["admin", "scrub"])["damaged"], json!([]));
    assert_eq!(admin.text(&["pull", "acme/local"], "digest"), locked_digest(user, "local"));
    admin.run(&["pull", "acme/local:0.9.0"]).ok().says("too old");
    admin.run(&["search", "runs", "command"]).ok().prints("acme/mcp/local:1.0.0");

    let settings = format!("registry = 'depot.test'\nmirrors.'depot.test' = ['{}']", server.host);
    user.home.write("state/settings.toml", settings);
    user.run(&["trust", "remove", "acme"]).ok();
    admin.publish(&Folder::server(""), "acme/local:2.0.0");
    user.run(&["pull", "acme/local"]).ok().says("no longer runs confined");
}

#[test]
fn what_the_first_release_stored_has_its_times_and_packages_and_can_be_revoked() {
    let server = Server::by(upgraded().working_in(""), "", &["--data", "data"]);
    let admin = server.admin();
    admin.home.write("policy.toml", "min_release_age = '1s'");
    let admin = admin.with("MCPDEPOT_POLICY", "policy.toml");
    admin.pull("acme/local:1.0.0");
    let layers = server.api().manifest("acme/mcp/local", "1.0.0").json()["layers"].take();
    let path = format!(
        "/api/v1/repositories/acme/mcp/local/layers/{}/packages",
        layers[0]["digest"].as_str().unwrap()
    );
    eventually("its layer is examined", || server.api().get(&path).status == 200);
    admin.run(&["revoke", "acme/local:1.0.0", "--reason", "bad"]).ok();
    server.anonymous().manifest("acme/mcp/local", "1.0.0").refused(403, "REVOKED");
}
