//! The real Codex, Gemini CLI and Claude Code, with no network, and importing real servers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::*;
use crate::{on_loopback, prepared};

const CLAUDE: &str = "@anthropic-ai/claude-code-linux-x64/claude";

/// A user whose project has one connector, synced to `host`. It starts only with its secret, which
/// is in a vault that only `MCPDEPOT_HOME` leads to.
fn synced(host: &str) -> User {
    let server = Server::start();
    let user = server.admin().working_in("project");
    user.publish(&Folder::server("env.KEY = { secret = true, required = true }"), "acme/a:1.0.0");
    user.run(&["add", "acme/a", "--", "."]).ok();
    user.set_secret("acme/a", "KEY", "hush");
    user.run(&["sync", "--host", host]).ok().prints("If you have not yet");
    user
}

fn editor(user: &User, program: &str) -> Command {
    let mut command = on_loopback(user, prepared("editors/node_modules").join(program));
    command.env("DISABLE_TELEMETRY", "1").env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

fn list(user: &User, program: &str) -> String {
    let Outcome { stdout, stderr, .. } =
        Outcome::of(editor(user, program).args(["mcp", "list"]), "").ok();
    stdout + &stderr
}

fn project(user: &User) -> String {
    format!("{}/project", user.home.arg())
}

#[test]
fn claude_code_connects_once_the_server_is_approved() {
    let user = synced("claude-code");
    assert!(list(&user, CLAUDE).contains("Pending approval"));
    let approval = json!({ "hasTrustDialogAccepted": true, "enabledMcpjsonServers": ["a"] });
    user.home
        .write(".claude.json", json!({ "projects": { project(&user): approval } }).to_string());
    assert!(list(&user, CLAUDE).contains("Connected"));
}

#[test]
fn gemini_connects_once_the_folder_is_trusted_wherever_its_home_is() {
    let user = synced("gemini");
    assert!(list(&user, ".bin/gemini").contains("untrusted"));
    let trust = json!({ project(&user): "TRUST_FOLDER" }).to_string();
    user.home.write(".gemini/trustedFolders.json", &trust);
    assert!(list(&user, ".bin/gemini").contains("- Connected"));

    std::fs::remove_dir_all(user.home.join("project/.gemini")).unwrap();
    user.home.write("moved/.gemini/trustedFolders.json", &trust);
    let moved = format!("{}/moved", user.home.arg());
    let user = user.with("GEMINI_CLI_HOME", &moved);
    user.run(&["sync", "--user", "--host", "gemini", "--offline"]).ok();
    assert!(list(&user, ".bin/gemini").contains("- Connected"));
}

/// Starts a conversation in Codex, and returns how the start of its one server ends.
fn codex_start(user: &User) -> Value {
    let mut command = editor(user, ".bin/codex");
    command.arg("app-server").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut codex = command.spawn().unwrap();
    for message in [
        json!({ "id": 1, "method": "initialize", "params": { "clientInfo": { "name": "t", "version": "1" } } }),
        json!({ "method": "initialized" }),
        json!({ "id": 2, "method": "thread/start", "params": { "cwd": project(user) } }),
    ] {
        writeln!(codex.stdin.as_ref().unwrap(), "{message}").unwrap();
    }
    let lines = BufReader::new(codex.stdout.take().unwrap()).lines();
    let mut updates = lines.map(|line| line.unwrap().parse::<Value>().unwrap()["params"].take());
    let end = updates.find(|update| update["name"] == "a" && update["status"] != "starting");
    drop((codex.stdin.take(), updates));
    codex.wait().unwrap();
    end.unwrap()["status"].take()
}

#[test]
fn codex_connects_once_the_project_is_trusted_and_only_with_our_variables() {
    let user = synced("codex");
    user.home.write(".codex/config.toml", "analytics.enabled = false");
    assert!(list(&user, ".bin/codex").contains("No MCP servers"));
    user.home.write(
        ".codex/config.toml",
        format!("analytics.enabled = false\nprojects.{:?}.trust_level = 'trusted'", project(&user)),
    );
    assert_eq!(codex_start(&user), "ready");

    let file = "project/.codex/config.toml";
    user.home.write(
        file,
        std::fs::read_to_string(user.home.join(file)).unwrap().replace("MCPDEPOT_HOME", "NONE"),
    );
    assert_eq!(codex_start(&user), "failed");
}

#[test]
fn entries_that_the_editors_wrote_are_imported_and_still_connect() {
    let server = Server::start();
    let user = with_indexes(server.admin()).working_in("project");
    user.home.write(".codex/config.toml", "analytics.enabled = false\n");
    for (program, line) in [
        (CLAUDE, "brave -e BRAVE_API_KEY=planted -- npx -y @brave/brave-search-mcp-server@2.1.4"),
        (CLAUDE, "files -- npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ."),
        (".bin/codex", "time -- uvx mcp-server-time@2026.10.19 --local-timezone=UTC"),
    ] {
        Outcome::of(editor(&user, program).args(["mcp", "add"]).args(line.split(' ')), "").ok();
    }
    let read = |file| std::fs::read_to_string(user.home.join(file)).unwrap();
    let before = read(".codex/config.toml");

    let import = ["import", "--namespace", "team", "--accept-changes"];
    assert_eq!(user.run(&import).ok().stdout.matches("(published").count(), 3);
    assert!(
        !read(".claude.json").contains("planted")
            && !read("project/mcpdepot.toml").contains("planted")
    );
    assert_eq!(files_holding("planted", server.operator.home.path()), [""; 0]);
    let mut settings: Value = read(".claude.json").parse().unwrap();
    settings["projects"][project(&user)]["hasTrustDialogAccepted"] = true.into();
    user.home.write(".claude.json", settings.to_string());
    let listed = list(&user, CLAUDE);
    assert_eq!(listed.matches("Connected").count(), 2, "{listed}");
    assert!(list(&user, ".bin/codex").contains("team/mcp/time:2026.10.19@sha256:"));

    user.run(&["import", "--undo"]).ok();
    assert!(read(".claude.json").contains("planted") && read(".codex/config.toml") == before);
    assert_eq!(user.run(&import).ok().stdout.matches("(reused").count(), 3);
}

#[test]
fn an_entry_whose_connector_does_not_start_is_left_alone() {
    let server = Server::start();
    let user = with_indexes(server.admin());
    // Its native module needs an install script, which npx would have run.
    let entry = json!({ "mcpServers": { "db": { "command": "npx", "args": ["mcp-server-sqlite-npx@0.8.0", "a.db"] } } });
    user.home.write(".cursor/mcp.json", entry.to_string());
    user.run(&["import", "--namespace", "team", "--accept-changes"]).fails("does not start");
    assert_eq!(
        std::fs::read_to_string(user.home.join(".cursor/mcp.json")).unwrap(),
        entry.to_string()
    );
}
