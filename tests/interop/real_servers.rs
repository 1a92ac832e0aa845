//! Real servers from npm and PyPI: published with at most flags, pulled into an empty home, and
//! driven with no network by the official TypeScript SDK, through the installed binary.

use crate::support::*;
use crate::{cut_off, prepared, tool, with_indexes};

/// A script that starts the command in its arguments as an editor does, with little more than a
/// minimal `PATH`, and prints the server's tools.
const HOST: &str = r#"
    import { Client } from "@modelcontextprotocol/sdk/client/index.js";
    import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
    const [command, ...args] = process.argv.slice(1);
    const { MCPDEPOT_HOME, MCPDEPOT_REGISTRY, BRAVE_API_KEY } = process.env;
    const env = { PATH: "/usr/bin:/bin", MCPDEPOT_HOME, MCPDEPOT_REGISTRY, BRAVE_API_KEY };
    const client = new Client({ name: "host", version: "1" });
    await client.connect(new StdioClientTransport({ command, args, env }));
    console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name).sort()));
    await client.close();
"#;

/// Publishes `source`, which is split at spaces. Returns the registry, and a user who has pulled
/// the connector and listed its tools.
pub fn published(source: &str, tools: usize) -> (Server, User) {
    let server = Server::start();
    let args: Vec<&str> =
        ["publish"].into_iter().chain(source.split(' ')).chain(["acme/real"]).collect();
    let recorded = with_indexes(server.admin()).json(&args)["variants"][0]["tools"].take();
    assert_eq!(recorded.as_array().unwrap().len(), tools);

    let user = server.visitor().with("BRAVE_API_KEY", "none");
    user.pull("acme/real");
    // `doctor` also lets mcpdepot find this machine's runtimes, which are outside the temporary
    // home.
    Outcome::of(cut_off(&user, &user.binary).arg("doctor"), "").ok().prints("ready");
    let mut host = cut_off(&user, "node");
    host.current_dir(prepared("npm")).args(["--input-type=module", "--eval", HOST]);
    host.arg(prepared("installed/path/bin/mcpdepot")).args(["run", "acme/real"]);
    assert_eq!(Outcome::of(&mut host, "").json(), recorded);
    user.run(&["cache", "verify"]).ok();
    (server, user)
}

pub fn call(user: &User, args: &[&str]) -> Outcome {
    Outcome::of(cut_off(user, &user.binary).arg("call").args(args), "")
}

#[test]
fn filesystem_reads_the_folder_that_its_user_names_and_confined_only_if_that_is_granted() {
    let (_server, user) = published("npm:@modelcontextprotocol/server-filesystem@2026.8.31", 14);
    let notes = Folder::with(&[("a.txt", "héllo")]);
    let path = json!({ "path": notes.join("a.txt") }).to_string();
    let read = |more: &[&str]| {
        call(&user, &[&["acme/real", "read_text_file", &path], more, &["--", notes.arg()]].concat())
    };
    read(&[]).ok().prints("héllo");
    read(&["--require-sandbox"]).fails("").prints("EACCES");
    read(&["--require-sandbox", "--allow-read", notes.arg()]).ok().prints("héllo");
}

#[test]
fn memory_is_confined_and_keeps_its_data_across_an_update() {
    let (package, file) = (
        "npm:@modelcontextprotocol/server-memory@2026.8.31",
        "MEMORY_FILE_PATH=${data}/memory.jsonl",
    );
    let (server, user) = published(&format!("{package} --env {file} --no-network"), 9);
    let entities =
        json!({ "entities": [{ "name": "Ada", "entityType": "person", "observations": [] }] });
    call(&user, &["acme/real", "create_entities", &entities.to_string()]).ok();

    let newer = ["publish", package, "acme/real:2027.0.0", "--env", file, "--allow-network"];
    with_indexes(server.admin()).run(&newer).ok();
    assert_eq!(user.json(&["pull", "acme/real"])["copied_blobs"], 1);
    user.run(&["cache", "prune"]).ok();
    call(&user, &["acme/real", "read_graph"]).ok().prints("Ada");
}

#[test]
fn time_is_labelled_for_its_python_and_compiled_outside_its_tree() {
    let (_server, user) = published("pypi:mcp-server-time==2026.10.19", 2);
    call(&user, &["acme/real", "get_current_time", r#"{"timezone":"Asia/Tokyo"}"#])
        .ok()
        .prints("+09:00");
    assert!(user.text(&["pull", "acme/real"], "platform").contains("/glibc/cp3"));
    let compiled = snapshot(user.state("cache")).into_keys().filter(|path| path.ends_with(".pyc"));
    let compiled: Vec<String> = compiled.collect();
    assert!(compiled.iter().any(|path| path.contains("mcp_server_time")));
    assert!(compiled.iter().all(|path| path.contains("/bytecode/")));
}

#[test]
fn sqlite_gets_the_versions_in_the_lockfile_of_its_source() {
    let (_server, user) = published("pypi:mcp-server-sqlite==2025.4.25", 6);
    call(&user, &["acme/real", "create_table", r#"{"query":"CREATE TABLE kept (a)"}"#]).ok();
    call(&user, &["acme/real", "list_tables"]).ok().prints("kept");
}

#[test]
fn git_commits_confined_in_the_repository_that_it_is_granted() {
    let (_server, user) =
        published("pypi:mcp-server-git==2026.10.19 --requires git --no-network", 12);
    user.home.write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com");
    user.home.write("project/a", "x");
    tool(&user, "git init project").ok();
    let about =
        json!({ "repo_path": user.home.join("project"), "files": ["a"], "message": "First" })
            .to_string();
    call(&user, &["acme/real", "git_status", &about]).fails("git_status failed");
    user.run(&["grant", "acme/real", "--allow-write", "project"]).ok();
    call(&user, &["acme/real", "git_add", &about, "--require-sandbox"]).ok();
    call(&user, &["acme/real", "git_commit", &about, "--allow-read", ".gitconfig"]).ok();
    tool(&user, "git -C project log").ok().prints("Ada").prints("First");
}

macro_rules! also {
    ($($name:ident, $tools:literal: $source:literal;)*) => {$(
        #[test]
        #[ignore = "slow: tests/interop/run real_servers --include-ignored"]
        fn $name() {
            published($source, $tools);
        }
    )*};
}

also! {
    everything, 13: "npm:@modelcontextprotocol/server-everything@2026.8.31";
    sequential_thinking, 1: "npm:@modelcontextprotocol/server-sequential-thinking@2026.8.31";
    context7, 2: "npm:@upstash/context7-mcp@4.7.1";
    playwright, 25: "npm:@playwright/mcp@0.0.86";
    notion, 24: "npm:@notionhq/notion-mcp-server@2.5.2";
    brave_search, 8: "npm:@brave/brave-search-mcp-server@2.1.4 --secret BRAVE_API_KEY";
    native_sqlite, 5: "npm:mcp-server-sqlite-npx@0.8.0 --allow-scripts sqlite3 --arg ${data}/db";
    fetch, 1: "pypi:mcp-server-fetch==2026.10.24 --no-lock";
}
