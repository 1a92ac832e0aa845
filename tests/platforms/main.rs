//! Starts connectors with the system's real Node and Python. These tests need no Unix shell, so the
//! same ones run on Linux, macOS and Windows.
//!
//! `MCPDEPOT_FILESYSTEM_SERVER` must name a folder in which npm has installed
//! `@modelcontextprotocol/server-filesystem`.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;

use support::*;

/// A Node connector whose tool evaluates JavaScript, with `settings` as its `connector.toml`.
fn node_server(settings: &str) -> Folder {
    let tools = r#"[{"name":"js","inputSchema":{"type":"object"}}]"#;
    Folder::with(&[("server.js", NODE_SERVER), ("tools.json", tools), ("connector.toml", settings)])
}

/// Evaluates `code` inside a [`node_server`], and returns its value.
#[track_caller]
fn evaluate(user: &User, connector: &str, code: &str, more: &[&str]) -> Value {
    let arguments = json!({ "run": code }).to_string();
    let called =
        user.run(&[&["call", connector, "js", &arguments, "--json"], more].concat()).json();
    serde_json::from_str(called["text"].as_str().unwrap()).unwrap()
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.file_name() {
            name if name == ".bin" => {}
            name if entry.path().is_dir() => copy_folder(&entry.path(), &to.join(name)),
            name => fs::copy(entry.path(), to.join(name)).map(drop).unwrap(),
        }
    }
}

#[test]
fn the_filesystem_server_is_published_added_to_an_editor_and_started_from_its_entry() {
    let installed = std::env::var("MCPDEPOT_FILESYSTEM_SERVER").unwrap();
    let folder = Folder::with(&[(
        "connector.toml",
        "env.KEY = { secret = true, required = true }
        run.command = 'node'
        run.args = ['${root}/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js']",
    )]);
    copy_folder(&Path::new(&installed).join("node_modules"), &folder.join("node_modules"));
    let server = Server::start();
    server.admin().probing().publish(&folder, "acme/files:1.0.0");

    let user = server.visitor().working_in("project");
    user.home.write("project/notes/é.txt", "a note");
    user.run(&["add", "acme/files", "--accept-changes", "--", "./notes"]).ok();
    let project = fs::read_to_string(user.home.join("project/mcpdepot.toml")).unwrap();
    assert!(project.contains("${project}/notes"), "{project}");
    user.set_secret("acme/files", "KEY", "hunter2");
    assert_private(user.state("vault.json"));
    user.run(&["sync", "--host", "claude-desktop", "--accept-changes"]).ok();
    drop(server);

    let mut editor = Host::of(user.entry(HOSTS[0].1, "files"));
    let path = user.home.join("project/notes/é.txt");
    let read = json!({ "name": "read_text_file", "arguments": { "path": path } });
    assert_eq!(editor.ask("tools/call", read)["result"]["content"][0]["text"], "a note");
}

#[test]
fn a_connector_gets_its_secret_and_what_the_system_needs_but_no_other_variable() {
    let user = User::new().with("OTHER", "x").with("Mixed_Case", "kept");
    let folder = node_server("env.KEY.secret = true\nenv.Mixed_Case = {}");
    user.set_secret(folder.arg(), "KEY", "hunter2");
    let code = "({ ...process.env, KEY: process.env.KEY.length, home: require('os').homedir() })";
    let found = evaluate(&user, folder.arg(), code, &[]);
    assert_eq!(
        [
            &found["KEY"],
            &found["Mixed_Case"],
            &found["home"],
            &found["OTHER"],
            &found["MCPDEPOT_HOME"]
        ],
        [&json!(7), &json!("kept"), &json!(user.home.arg()), &Value::Null, &Value::Null]
    );
    let has = |name| evaluate(&user, folder.arg(), &format!("'{name}' in process.env"), &[]);
    assert_eq!([has("SYSTEMROOT"), has("APPDATA")], [cfg!(windows); 2]);
}

#[test]
fn a_git_checkout_with_an_execute_bit_and_a_link_has_the_same_digest_on_every_system() {
    let (user, folder) = (User::new(), Folder::empty());
    let git = |args: &[&str], input: &str| {
        Outcome::of(user.program("git").current_dir(folder.path()).args(args), input).ok().stdout
    };
    git(&["init"], "");
    for (mode, path, content) in [
        ("100644", "server.py", "#!/usr/bin/env python3"),
        ("100755", "bin/tool", "no shebang"),
        ("120000", "link", "bin/tool"),
    ] {
        let hash = git(&["hash-object", "-w", "--stdin"], content);
        git(&["update-index", "--add", "--cacheinfo", mode, hash.trim(), path], "");
    }
    git(&["checkout-index", "--all"], "");
    assert_eq!(
        user.text(&["publish", folder.arg(), "a/b:1", "--dry-run"], "digest"),
        "sha256:21c786d7f863441842f0d06c367f2304433a6eb08d3e72e458ffc96ba3a0910b"
    );
}

#[test]
fn run_passes_on_the_exit_code() {
    let folder = Folder::with(&[("server.js", "process.exit(42)")]);
    assert_eq!(User::new().run(&["run", folder.arg()]).code, Some(42));
}

#[test]
fn killing_run_ends_the_connector_and_on_windows_its_children_too() {
    let (user, folder) = (User::new(), node_server(""));
    let mut editor = Host::of(user.command(&["run", folder.arg()]));
    // Neither process would end by itself when its input is closed.
    let child = if cfg!(windows) { START_CHILD } else { "process.pid" };
    let code = format!("setTimeout(() => {{}}, 60000); [process.pid, {child}]");
    let answer = editor.ask("tools/call", json!({ "name": "js", "arguments": { "run": code } }));
    let ids: [u32; 2] =
        serde_json::from_str(answer["result"]["content"][0]["text"].as_str().unwrap()).unwrap();
    assert!(!ids.into_iter().any(has_ended));
    drop(editor);
    eventually("they have ended", || ids.into_iter().all(has_ended));
}

/// Starts a child that Node itself would not end, and evaluates to its process ID.
const START_CHILD: &str = "require('child_process').spawn(process.execPath, \
    ['-e', 'setTimeout(() => {}, 60000)'], { stdio: 'ignore', detached: process.platform == 'win32' }).pid";

#[test]
fn a_call_leaves_no_child_of_the_connector_running() {
    let id = evaluate(&User::new(), node_server("").arg(), START_CHILD, &[]).as_u64().unwrap();
    eventually("the child has ended", || has_ended(id as u32));
}

#[test]
fn npm_installs_without_scripts_at_publish_or_at_pull_and_a_damaged_copy_is_repaired() {
    let (server, folder) = (Server::start(), node_server(""));
    folder.write("package.json", r#"{"main":"server.js","dependencies":{"lib":"file:lib"}}"#);
    let scripts = json!({ "prepare": "echo throw 1 > index.js" });
    folder.write(
        "lib/package.json",
        json!({ "name": "lib", "version": "1.0.0", "scripts": scripts }).to_string(),
    );
    folder.write("lib/index.js", "module.exports = 'from lib'");
    // npm links to a local dependency with a junction. Wine has none, so there it must make a copy.
    let copies = std::env::var_os("WINELOADER").is_some().to_string();
    let [author, user] = [server.admin().probing(), server.visitor()]
        .map(|user| user.with("npm_config_install_links", &copies));
    author.publish(&folder, "acme/with:1.0.0");
    author.run(&["publish", folder.arg(), "acme/without:1.0.0", "--no-deps", "--no-probe"]).ok();
    for name in ["acme/with", "acme/without"] {
        assert_eq!(evaluate(&user, name, "require('lib')", &[]), "from lib");
    }
    user.run(&["cache", "verify"]).ok();

    let file = user.pull("acme/with").join("node_modules/lib/index.js");
    fs::remove_file(&file).unwrap();
    user.run(&["cache", "verify"]).fails("damaged");
    user.pull("acme/with");
    assert_eq!(evaluate(&user, "acme/with", "require('lib')", &[]), "from lib");
}

#[test]
fn python_starts_in_an_environment_that_finds_the_connectors_dependencies() {
    let script = "import sys, lib; print(lib.VALUE, sys.prefix != sys.base_prefix, sys.argv[1:])";
    let folder = Folder::with(&[("server.py", script), (".pydeps/lib.py", "VALUE = 7")]);
    let user = User::new();
    user.run(&["run", folder.arg(), "--", "a Á世"]).ok().prints("7 True ['a Á世']");
    assert!(snapshot(user.state("cache")).keys().any(|path| path.contains("/lib.cpython-")));
}

#[test]
fn confinement_is_enforced_or_each_start_says_that_it_is_not() {
    let (user, folder) = (User::new(), node_server("permissions = {}"));
    user.home.write("diary", "x");
    let code = "try { require('fs').readFileSync(require('os').homedir() + '/diary', 'utf8') } catch { 'denied' }";
    let strict = user.run(&["run", folder.arg(), "--require-sandbox"]);
    if cfg!(windows) {
        assert_eq!(evaluate(&user, folder.arg(), code, &[]), "x");
        user.run(&["run", folder.arg()]).ok().says("reading and writing any file");
        strict.fails("has a sandbox only on Linux and macOS");
        user.run(&["doctor"]).ok().says("This system has no sandbox");
    } else {
        assert_eq!(evaluate(&user, folder.arg(), code, &[]), "denied");
        strict.ok();
        user.run(&["doctor"]).ok().says("The sandbox works");
    }
}

#[test]
fn python_reaches_only_its_listed_host_through_the_proxy() {
    let [listed, other] = [(); 2].map(|()| Front::new(Box::new(|_| Reply::new(200, ""))));
    let script = "import sys, urllib.request as web
for host in sys.argv[1:]:
    try: print(web.urlopen('http://' + host).status, end=' ')
    except web.HTTPError as error: print(error.code, end=' ')
sys.exit(7)";
    let settings = format!("permissions.network = ['{}']", listed.host);
    let folder = Folder::with(&[("server.py", script), ("connector.toml", &settings)]);
    let ran = User::new().run(&["run", folder.arg(), "--", &listed.host, &other.host]);
    assert_eq!(ran.stderr.contains("reaching any host"), cfg!(windows), "{ran:?}");
    assert_eq!(
        ran.prints("200 403").says(&format!("--allow-network={}", other.host)).code,
        Some(7)
    );
}

#[test]
#[cfg(windows)]
fn a_batch_file_is_found_without_its_extension_and_its_arguments_stay_text() {
    let folder = node_server("run.command = '${root}/start'");
    folder.write("start", "#!/bin/sh");
    folder.write("start.cmd", "@node \"%~dp0server.js\" %*\r\n");
    let tricks = ["a b", "& echo x > injected", "a|b", "^<", "(1)"];
    let found = evaluate(
        &User::new(),
        folder.arg(),
        "process.argv.slice(2)",
        &[&["--"], &tricks[..]].concat(),
    );
    assert_eq!(found, json!(tricks));
}

#[test]
#[cfg(windows)]
fn the_default_home_is_in_local_app_data_and_a_packaged_claude_gets_its_own_file() {
    let server = Server::start();
    server.admin().publish(&node_server(""), "acme/a:1.0.0");
    let user = server.visitor().with("MCPDEPOT_HOME", "").working_in("project");
    assert!(user.pull("acme/a").starts_with(user.home.join("AppData/Local/mcpdepot/cache")));
    let file = "AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    user.home.write(file, "{}");
    user.run(&["add", "acme/a", "--accept-changes"]).ok();
    user.run(&["sync", "--accept-changes"]).ok();
    assert_eq!(Host::of(user.entry(file, "a")).tools(), ["js"]);
}
