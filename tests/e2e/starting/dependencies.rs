//! Dependency layers, and installing dependencies during a pull. These tests use a script as a fake
//! npm. The interop tests use the real npm and uv.

use std::fs;

use crate::support::*;

/// Gives `user` a fake `node` that runs shell scripts, and a fake `npm` that installs one package
/// and then runs the shell code in `more`.
fn with_npm(user: User, more: &str) -> User {
    let answer = r#"printf '%s\n20.0.0\nnode115\n' "$0""#;
    user.home
        .script("bin/node", &format!(r#"if [ "$1" = -p ]; then {answer}; else exec sh "$@"; fi"#));
    let install = r#"echo "$1" >> "$HOME/npm.log"; cd "$3"; mkdir -p node_modules/x
        echo dependency > node_modules/x/index.js
        echo "{\"from\":\"$PWD\",\"packages\":{\"node_modules/x\":{\"hasInstallScript\":true}}}" > node_modules/.package-lock.json"#;
    user.home.script("bin/npm", &format!("{install}\n{more}"));
    user.with_own_bin()
}

fn npm_log(user: &User) -> String {
    fs::read_to_string(user.home.join("npm.log")).unwrap_or_default()
}

fn project(version: &str) -> Folder {
    let package = json!({ "version": version, "dependencies": { "x": "1" } }).to_string();
    Folder::with(&[
        ("package.json", &package),
        ("index.js", r#"cat "${0%/*}/node_modules/x/index.js""#),
    ])
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn dependencies_travel_in_a_layer_that_the_next_version_shares() {
    let server = Server::start();
    let (author, user) = (with_npm(server.admin(), ""), with_npm(server.visitor(), "exit 1"));
    let first = project("1.0.0");
    first.write("package-lock.json", r#"{"resolved":"https://me:pw@index.example"}"#);
    first.write("node_modules/stale/a", "");
    author.run(&["publish", first.arg(), "acme/a"]).ok().says("--allow-scripts x");
    assert_eq!(user.run(&["run", "acme/a"]).ok().stdout, "dependency\n");
    let modules = || user.pull("acme/a").join("node_modules").canonicalize().unwrap();
    let (shared, unpacked_at) = (modules(), modules().metadata().unwrap().modified().unwrap());

    author.publish(&project("2.0.0"), "acme/a");
    assert_eq!(npm_log(&author), "ci\ninstall\n");
    assert_eq!(user.json(&["pull", "acme/a"])["copied_blobs"], 2);
    user.run(&["cache", "prune"]).ok();
    assert_eq!(
        (modules(), modules().metadata().unwrap().modified().unwrap()),
        (shared, unpacked_at)
    );

    user.run(&["pull", "acme/a:1.0.0", "--into", "copy"]).ok();
    let copied: Vec<String> = snapshot(user.home.join("copy")).into_keys().skip(1).collect();
    assert_eq!(
        copied,
        ["index.js", "node_modules", "node_modules/x", "node_modules/x/index.js", "package.json"]
    );

    fs::remove_file(modules().join("x/index.js")).unwrap();
    user.run(&["cache", "verify"]).fails("damaged").prints("acme/mcp/a:latest");
    assert_eq!(user.run(&["run", "acme/a", "--offline"]).ok().stdout, "dependency\n");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_install_that_fails_or_hangs_shows_its_last_words_and_leaves_no_process() {
    let publish = |user: &User| user.run(&["publish", project("1.0.0").arg(), "a/b", "--dry-run"]);
    publish(&with_npm(User::new(), "echo no such version >&2; exit 9"))
        .fails("npm install failed")
        .says("| no such version");

    let user = with_npm(User::new(), r#"echo fetching; sleep 60 & echo $! > "$HOME/child"; wait"#);
    user.home.write("state/settings.toml", "install_timeout = '1s'");
    publish(&user).fails("timed out after 1s").says("| fetching").says("install_timeout");
    ends(&user.home.join("child"));
    assert!(user.cached("tmp").is_empty());
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn what_cannot_be_honoured_or_must_not_ship_is_refused() {
    let (user, folder) = (with_npm(User::new(), ""), project("1.0.0"));
    let publish =
        |more: &[&str]| user.run(&[&["publish", folder.arg(), "a/b", "--dry-run"], more].concat());
    folder.write("yarn.lock", "\nhttps://me:pw@index.example/x");
    user.home.script("bin/yarn", "[ $1 = --version ] && echo 1.22.22");
    publish(&[]).fails("yarn install failed").says("--no-lock");
    publish(&["--no-lock"]).ok();
    publish(&["--no-deps"]).fails("yarn.lock:2: this URL contains a password");
    publish(&["--no-lock", "--offline"]).fails("--offline");
    publish(&["--no-lock", "--allow-scripts", "x", "--platform", "windows/386"]).fails("--join");
    for line in [
        "--extra-index-url https://me:pw@index.example",
        "x @ git+https://ghp_0123456789abcdefghij@host/x",
    ] {
        let python = Folder::with(&[
            ("server.py", ""),
            ("lists/dev.in", line),
            ("a.txt", "as in https://user:pw@host"),
        ]);
        user.run(&["publish", python.arg(), "a/b:1", "--dry-run"])
            .fails("lists/dev.in:1: this URL");
    }
    for package in ["npm:../folder", "npm:a@git+ssh://host/a", "npm:--global", "pypi:a @ file:///a"]
    {
        user.run(&["publish", package, "a/b"]).fails("not a valid package name");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn without_a_deps_layer_they_are_installed_at_pull_once_and_again_after_a_failure() {
    let server = Server::start();
    let folder = project("1.0.0");
    server.admin().run(&["publish", folder.arg(), "acme/a", "--no-deps"]).ok();
    server.admin().run(&["publish", folder.arg(), "acme/b", "--no-deps"]).ok();

    let user = with_npm(server.visitor(), r#"test -e "$HOME/works""#);
    user.run(&["pull", "acme/a"]).fails("npm install failed");
    assert_eq!(user.json(&["list"]), json!([]));
    user.home.write("works", "");
    for name in ["acme/a", "acme/a", "acme/b"] {
        assert_eq!(user.run(&["run", name]).ok().stdout, "dependency\n");
        user.run(&["cache", "prune"]).ok();
    }
    user.run(&["cache", "verify"]).ok();
    assert_eq!(npm_log(&user), "install\ninstall\n");

    user.run(&["pull", "acme/a", "--into", "box", "--platform", "windows/386"]).ok();
    assert!(user.home.join("box/node_modules/x/index.js").exists());
    assert_eq!(npm_log(&user).lines().count(), 3);
}

#[test]
fn a_deps_layer_that_is_not_one_folder_of_dependencies_is_refused() {
    for (code, deps) in [
        (tar().file("a", ""), tar().file("node_modules/x", "").file("other", "")),
        (tar().file("a", ""), tar().file("node_modules", "")),
        (tar().file("node_modules/y", ""), tar().file("node_modules/x", "")),
    ] {
        let (mut image, deps) = (Image::with_code(code.gz()), deps.gz());
        let layer = descriptor("application/vnd.mcpdepot.deps.v1.mcp", &deps);
        image.manifest["layers"].as_array_mut().unwrap().push(layer);
        image.blobs.push(deps);
        User::of(&Front::serving(&image).host)
            .run(&["pull", "a/b"])
            .fails("a deps layer must hold only");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn two_connectors_with_the_same_package_json_never_share_a_local_dependency() {
    let server = Server::start();
    let user = with_npm(server.visitor(), "cp lib/index.js node_modules/x/");
    for name in ["acme/first", "acme/second"] {
        let folder = project("1.0.0");
        folder.write("package.json", r#"{"version":"1.0.0","dependencies":{"x":"./lib"}}"#);
        folder.write("lib/index.js", name);
        server.admin().run(&["publish", folder.arg(), name, "--no-deps"]).ok();
        assert_eq!(user.run(&["run", name]).ok().stdout, name);
        folder.write("lib/index.js", "edited");
        assert_eq!(user.run(&["run", folder.arg()]).ok().stdout, "edited");
    }
}
