//! Native code, and variants for several platforms.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use crate::support::*;

fn here() -> &'static str {
    if cfg!(target_arch = "aarch64") { "linux/arm64" } else { "linux/amd64" }
}

fn compile(folder: &Folder, name: &str, flags: &[&str], source: &str) {
    let mut cc = isolated("cc", folder.path());
    Outcome::of(cc.args(["-x", "c", "-o", name, "-"]).args(flags), source).ok();
}

/// A folder with a program for macOS on arm64. The file contains only the executable's header.
fn for_mac() -> Folder {
    let folder = Folder::empty();
    folder.write(
        "server",
        [0xfeed_facf_u32, 0x0100_000c, 0, 2, 0, 0, 0, 0].map(u32::to_le_bytes).concat(),
    );
    folder
}

fn label(folder: &Folder, more: &[&str]) -> Value {
    let args = [&["publish", folder.arg(), "a/b:1", "--dry-run"], more].concat();
    User::new().json(&args)["variants"][0]["platform"].take()
}

#[test]
fn compiled_servers_from_two_machines_are_joined_and_each_machine_gets_its_own() {
    let (server, folder) = (Server::start(), Folder::empty());
    let source = r#"#include <stdio.h>
        #include <string.h>
        int main(void) {
          char line[4096];
          while (fgets(line, sizeof line, stdin)) {
            int id; char *at = strstr(line, "\"id\":");
            if (!at || sscanf(at + 5, "%d", &id) != 1) continue;
            printf("{\"jsonrpc\":\"2.0\",\"id\":%d,\"result\":{%s}}\n", id, strstr(line, "initialize")
              ? "\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},\"serverInfo\":{\"name\":\"c\",\"version\":\"1\"}"
              : "\"tools\":[{\"name\":\"hi\"}],\"content\":[{\"type\":\"text\",\"text\":\"from C\"}]");
            fflush(stdout);
          }
        }"#;
    compile(&folder, "server", &[], source);
    let (author, user, mac) = (server.admin().probing(), server.visitor(), for_mac());
    let ours = author.text(&["publish", folder.arg(), "acme/a", "--no-tag"], "digest");
    let theirs =
        author.run(&["publish", &format!("{}/server", mac.arg()), "acme/a", "--no-tag", "--json"]);
    let theirs = theirs.says("darwin/arm64 cannot start here").json();
    assert_eq!(theirs["variants"][0]["probed"], false);
    let theirs = theirs["digest"].as_str().unwrap();
    assert_eq!(server.api().get("/v2/acme/mcp/a/tags/list").json()["tags"], json!([]));
    let alone = user.run(&["pull", &format!("acme/a@{theirs}")]);
    alone.fails(&format!(
        "this machine, which is {}/glibc; the available variants are: darwin/arm64",
        here()
    ));

    let joined = author.text(&["publish", "acme/a:1.0.0", "--join", &ours, theirs], "digest");
    assert_eq!(
        author.text(&["publish", "--join", theirs, &ours, "acme/a:1.0.0"], "digest"),
        joined
    );
    assert_eq!(
        author.text(&["publish", folder.arg(), "acme/a:1.0.0", "--join", theirs], "digest"),
        joined
    );
    assert_eq!(user.run(&["call", "acme/a", "hi"]).ok().stdout, "from C\n");
    assert_eq!(
        user.json(&["show", "acme/a"])["platforms"],
        json!(["darwin/arm64", format!("{}/glibc", here())])
    );
    let index = server.api().manifest("acme/mcp/a", "latest").json();
    assert_eq!(
        index["manifests"][0]["platform"],
        json!({ "os": "darwin", "architecture": "arm64" })
    );

    user.run(&["pull", "acme/a", "--platform", "macos/aarch64", "--into", "mac"]).ok();
    assert_eq!(std::fs::read(user.home.join("mac/server")).unwrap().len(), 32);
    user.run(&["pull", "acme/a", "--platform", &format!("{}/musl", here())]).fails("no variant");
    assert_eq!(user.run(&["call", "acme/a", "hi", "--offline"]).ok().stdout, "from C\n");

    folder.write("notes", "");
    author
        .run(&["publish", folder.arg(), "acme/a:2.0.0", "--join", &ours])
        .fails("are both for linux");
    author
        .run(&["publish", folder.arg(), "acme/a:2.0.0", "--platform", "darwin/arm64"])
        .fails("not for darwin/arm64");
}

#[test]
fn a_module_is_labelled_with_its_abi_and_a_helper_for_another_system_is_not() {
    let library = ["-shared", "-nostdlib"];
    for (name, source, abi) in [
        ("a.cpython-312-x86_64-linux-gnu.so", "int a;", "/cp312"),
        ("a.abi3.so", "int a;", ""),
        ("a.node", "int node_register_module_v127;", "/node127"),
        ("a.node", "int napi_register_module_v1;", ""),
    ] {
        let folder = Folder::connector("");
        compile(&folder, name, &library, source);
        assert_eq!(label(&folder, &[]), format!("{}{abi}", here()), "{name}");
    }
    let with_helper = for_mac();
    with_helper.write("server.py", "");
    assert_eq!(label(&with_helper, &[]), Value::Null);
    assert_eq!(label(&with_helper, &["--platform", "darwin/arm64"]), "darwin/arm64");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn among_variants_for_this_machine_the_one_whose_runtime_is_here_is_taken() {
    let (server, folder) = (Server::start(), Folder::with(&[("index.js", "")]));
    let platforms = format!("{0}/node1,{0}/node2,windows/amd64", here());
    server.admin().run(&["publish", folder.arg(), "acme/a:1.0.0", "--platform", &platforms]).ok();
    server.visitor().run(&["run", "acme/a"]).fails("needs node with the ABI node1");

    let user = server.visitor().with_own_bin();
    user.home.script("bin/node", r#"printf '%s\n1.0.0\nnode2\n' "$0""#);
    assert_eq!(user.json(&["pull", "acme/a"])["platform"], format!("{}/node2", here()));
}

#[test]
fn a_tie_to_one_platform_is_a_warning_for_the_author_and_for_the_team() {
    let (server, folder) = (Server::start(), Folder::empty());
    compile(&folder, "server", &[], "int main(void) {}");
    let user = server.admin().working_in("project");
    let publish =
        |more: &[&str]| user.run(&[&["publish", folder.arg(), "acme/a:1.0.0"], more].concat());
    publish(&["--strict"]).fails(&format!("runs only on {}", here()));
    publish(&["--strict", "--platform", "desktop"]).fails("there is no variant for darwin/arm64");
    publish(&["--platform", "desktop"]).ok();
    let digest = |more: &[&str]| {
        let portable = Folder::connector("a");
        user.text(
            &[&["publish", portable.arg(), "acme/b:1.0.0", "--dry-run"], more].concat(),
            "digest",
        )
    };
    assert_eq!(digest(&["--platform", "desktop"]), digest(&[]));
    let lacks = "darwin/arm64, darwin/amd64, windows/amd64; its author";
    user.run(&["add", "acme/a"]).ok().says(lacks);
    user.run(&["sync", "--locked", "--host", "claude-code"]).ok().says(lacks);
}
