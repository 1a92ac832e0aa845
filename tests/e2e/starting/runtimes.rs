//! Runtimes that come from the registry. A script stands in for Node here, in archives that have the
//! layout of nodejs.org. The interop tests use a real Node and a real Python.

use crate::support::*;

/// Returns the archive of a Node that runs shell scripts, and tells them its version.
fn archive(version: &str, platform: &str) -> Vec<u8> {
    let node = format!("#!/bin/sh\ntouch \"$MARK\" 2>&-\nRUNTIME={version} exec sh \"$@\"");
    let path = format!("node-v{version}-{platform}/bin/node");
    tar().entry(tar::EntryType::Regular, 0o755, &path, node.as_bytes()).gz()
}

const PLATFORMS: [&str; 4] = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];

/// A download site that has the versions 98.0.0, 99.0.0 and 99.1.0.
fn site() -> Front {
    Front::new(Box::new(|request| {
        let (version, file) = request.path[2..].split_once('/').unwrap_or_default();
        let name = |platform| format!("node-v{version}-{platform}.tar.gz");
        let checksum = |platform| {
            format!("{}  {}\n", &digest(archive(version, platform))[7..], name(platform))
        };
        match PLATFORMS.into_iter().find(|platform| file == name(platform)) {
            Some(platform) => Reply::new(200, archive(version, platform)),
            None if file == "SHASUMS256.txt" => Reply::new(200, PLATFORMS.map(checksum).concat()),
            None => Reply::new(
                200,
                r#"[{"version":"v99.1.0"},{"version":"v99.0.0"},{"version":"v98.0.0"}]"#,
            ),
        }
    }))
}

/// Starts a registry that has `acme/a:1.0.0`, a confined connector that needs Node 99.
fn stage(site: &Front) -> (Server, User) {
    let (server, folder) = (Server::start(), Folder::server("permissions = {}"));
    let user = server.admin().working_in("project");
    user.home
        .write("state/settings.toml", format!("runtime_sources.node = 'http://{}/'", site.host));
    folder.write(
        "connector.toml",
        "permissions = {}\nrun = { command = 'node', args = ['${root}/mcp.sh'] }",
    );
    user.run(&["publish", folder.arg(), "acme/a:1.0.0", "--runtime", ">=99"]).ok();
    (server, user)
}

fn runtime_of(entry: std::process::Command) -> Value {
    let call = json!({ "name": "sh", "arguments": { "run": "echo $RUNTIME" } });
    Host::of(entry).ask("tools/call", call)["result"]["content"][0]["text"].take()
}

#[test]
fn a_machine_with_no_fitting_runtime_pulls_one_and_then_needs_no_registry() {
    let (server, admin) = stage(&site());
    let outside = Folder::empty();
    let user = server.visitor().with("MARK", outside.join("ran").to_str().unwrap());
    admin
        .run(&["runtime", "publish", "node@98"])
        .ok()
        .says("no build of node@98 for windows/amd64");
    user.run(&["run", "acme/a"]).fails("mcpdepot runtime publish node@");

    let published = admin.json(&["runtime", "publish", "node@99"]);
    assert!(published["reference"].as_str().unwrap().ends_with("/library/runtime/node:99.1.0"));
    assert_eq!(user.inside("acme/a", "echo $RUNTIME"), "99.1.0");
    assert!(!outside.join("ran").exists(), "the runtime ran outside the sandbox");
    assert_eq!(user.json(&["search", "node"]), json!([]));
    drop(server);
    user.run(&["cache", "prune"]).ok();
    assert_eq!(runtime_of(user.command(&["run", "acme/a"])), "99.1.0");
    assert_eq!(user.json(&["doctor"]).as_array().unwrap().len(), 1);
}

#[test]
fn only_an_administrator_publishes_a_runtime_and_only_with_the_right_checksum() {
    let site = site();
    let (server, admin) = stage(&site);
    let name = "node-v99.0.0-linux-x64.tar.gz";
    admin.home.write(&format!("project/{name}"), archive("99.0.0", "linux-x64"));
    let local = ["runtime", "publish", "node@99", "--from", name];
    admin.run(&local).ok().says("is not checked");
    admin
        .run(&["runtime", "publish", "node@24", "--from", name])
        .fails("is not the name of an official");
    admin.home.write("project/SHASUMS256.txt", format!("{}  {name}\r\n", "0".repeat(64)));
    admin.run(&local).fails("does not have the checksum");

    let member = server.user_with(&server.add_user("ada"));
    member
        .run(&["publish", Folder::connector("a").arg(), "wiki:1.0.0"])
        .fails("as in acme/mcp/wiki");
    admin.run(&["namespace", "share", "library", "ada", "--role", "owner"]).ok();
    let from = format!("http://{}", site.host);
    member.run(&["runtime", "publish", "node@99", "--from", &from]).fails("only administrators");

    site.inject(|request, reply| reply.body.extend(request.path.ends_with(".gz").then_some(0)));
    admin.run(&["runtime", "publish", "node@99"]).fails("does not have the checksum");
}

#[test]
fn a_connector_that_must_be_signed_needs_a_runtime_that_is_signed_or_pinned() {
    let (server, admin) = stage(&site());
    let ([key, public], user) = (admin.keygen("corp"), server.visitor());
    admin.run(&["sign", "acme/a:1.0.0", "--key", &key]).ok();
    let published = admin.text(&["runtime", "publish", "node@99"], "digest");
    user.run(&["trust", "add", "acme", "--key", &public]).ok();
    user.run(&["run", "acme/a"]).fails("signed too, or pinned");
    let pin = format!("library/runtime/node@{published}");
    assert_eq!(runtime_of(user.command(&["run", "acme/a", "--runtime", &pin])), "99.1.0");
    user.run(&["run", "acme/a"]).fails("signed too, or pinned");

    // A project's pin must not loosen the user's own rule without asking.
    admin.run(&["add", "acme/a"]).ok();
    admin.run(&["runtime", "pin", "node@99"]).ok();
    admin.run(&["trust", "add", "acme", "--key", &public]).ok();
    admin.run(&["doctor", "acme/a"]).fails("cannot be used");
    admin.run(&["sync", "--host", "claude-code"]).fails("whose signature is not checked");
    admin.run(&["sync", "--host", "claude-code", "--accept-changes"]).ok();
    admin.run(&["doctor", "acme/a"]).ok();

    admin.run(&["runtime", "publish", "node@99", "--sign", &key]).ok();
    assert_eq!(user.inside("acme/a", "echo $RUNTIME"), "99.1.0");
}

#[test]
fn a_pin_reaches_the_editors_entry_and_crosses_an_air_gap() {
    let (server, admin) = stage(&site());
    admin.run(&["add", "acme/a"]).ok();
    admin.run(&["runtime", "pin", "node@99"]).fails("mcpdepot runtime publish node@99");
    admin.run(&["runtime", "publish", "node@99.0"]).ok();
    admin.run(&["runtime", "pin", "node@99"]).ok().says("node@99 will not start on windows/amd64");
    admin.run(&["runtime", "publish", "node@99"]).ok();
    admin.run(&["mirror", "--locked", "oci:../gap.tar"]).ok();

    let inside = Server::start();
    let tar = format!("oci:{}", admin.home.join("gap.tar").display());
    inside.admin().run(&["mirror", &tar, &inside.host, "--public"]).ok();
    let user = User::new().working_in("project");
    for file in ["project/mcpdepot.toml", "project/mcpdepot.lock"] {
        user.home.write(file, std::fs::read(admin.home.join(file)).unwrap());
    }
    user.home
        .write("state/settings.toml", format!("mirrors.'{}' = ['{}']", server.host, inside.host));
    admin.run(&["update"]).ok().says("node:99.1.0");
    drop(server);
    user.run(&["sync", "--locked", "--host", "claude-code"]).ok();
    drop(inside);
    user.run(&["cache", "prune", "--all"]).ok();
    assert_eq!(runtime_of(user.entry("project/.mcp.json", "a")), "99.0.0");
}
