//! A team workflow with two users, three real servers and nine editors.

use crate::support::*;
use crate::{tool, with_indexes};

#[test]
fn one_adds_and_commits_and_the_other_only_syncs() {
    let server = Server::start();
    let author = with_indexes(server.admin()).working_in("project");
    let servers = [
        ("files", "npm:@modelcontextprotocol/server-filesystem@2026.8.31", 14),
        ("memory", "npm:@modelcontextprotocol/server-memory@2026.8.31", 9),
        ("time", "pypi:mcp-server-time==2026.10.19", 2),
    ];
    for (name, source, _) in servers {
        author.run(&["publish", source, &format!("acme/{name}")]).ok();
    }
    author.run(&["add", "acme/time"]).ok();
    author.run(&["add", "acme/files", "--allow-write", ".", "--", "."]).ok();
    author.run(&["add", "acme/memory", "--env", "MEMORY_FILE_PATH=${data}/memory.jsonl"]).ok();
    for line in
        ["git init", "git add .", "git -c user.name=A -c user.email=a@example.com commit -m Add"]
    {
        tool(&author, line).ok();
    }

    let other = User::new().working_in("project");
    tool(&other, &format!("git clone {}/project .", author.home.arg())).ok();
    other
        .run(&[
            "sync",
            "--locked",
            "--accept-changes",
            "--host",
            &HOSTS.map(|(name, _)| name).join(","),
        ])
        .ok();
    drop(server);
    for (host, file) in HOSTS {
        for (name, _, tools) in servers {
            assert_eq!(Host::of(other.entry(file, name)).tools().len(), tools, "{name} in {host}");
        }
        let allowed = Host::of(other.entry(file, "files")).call("list_allowed_directories");
        assert!(
            allowed.to_string().contains(&format!("{}/project", other.home.arg())),
            "{allowed}"
        );
    }
}
