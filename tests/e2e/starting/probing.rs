//! `publish` starts the connector that it has packed, and records what the connector lists.

use crate::support::*;

fn dry_run(author: &User, folder: &Folder, more: &[&str]) -> Outcome {
    author.run(&[&["publish", folder.arg(), "a/b:1.0.0", "--dry-run", "--json"], more].concat())
}

#[test]
fn the_lists_are_recorded_whole_and_sorted_under_the_digest_that_a_dry_run_gives() {
    let (server, folder) = (Server::start(), Folder::server(""));
    let tools = json!([{ "name": "z", "x-new": [1.5] }, { "name": "a", "inputSchema": {} }]);
    folder.write("tools.json", tools.to_string());
    let author = server.admin().probing();
    let digest = author.publish(&folder, "acme/a:1.0.0");
    assert_eq!(dry_run(&User::new().probing(), &folder, &[]).json()["digest"], digest);
    assert!(author.cached("tmp").is_empty() && author.cached("trees").is_empty());

    let shown = server.visitor().json(&["show", "acme/a"]);
    assert_eq!(shown["tools"], json!([tools[1], tools[0]]));
    assert_eq!(shown["config"]["prompts"], json!([{ "name": "a" }, { "name": "b" }]));

    author.run(&["publish", folder.arg(), "acme/a:dev", "--no-probe"]).ok().prints("not probed");
    assert_eq!(author.json(&["show", "acme/a:dev"])["tools_known"], false);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_server_that_has_only_the_newer_handshake_is_probed_and_called() {
    let (server, folder) = (Server::start(), Folder::server(""));
    folder.write("before.sh", "SPEAKS=new");
    let published = server.admin().probing().run(&["publish", folder.arg(), "acme/a:1.0.0"]);
    published.ok().prints("1 tool").says("only MCP 2026-07-28");
    assert_eq!(server.visitor().inside("acme/a", "echo hi"), "hi");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_tool_that_differs_between_two_probes_is_recorded_by_name() {
    let (server, folder) = (Server::start(), Folder::server(""));
    let steady = json!({ "name": "steady", "description": "Always this" });
    folder.write(
        "tools.json",
        json!([{ "name": "moving", "description": "In @DATA@" }, steady]).to_string(),
    );
    let author = server.admin().probing();
    for _ in 0..2 {
        author.run(&["publish", folder.arg(), "acme/a:1.0.0"]).ok().says(r#"tool "moving""#);
    }
    assert_eq!(author.json(&["show", "acme/a"])["tools"], json!([{ "name": "moving" }, steady]));
    assert_eq!(author.json(&["doctor", "acme/a"])[0]["changes"], json!([]));
}

#[test]
fn what_the_probe_was_given_is_not_published_even_if_a_tool_repeats_it() {
    let (server, folder) = (Server::start(), Folder::server(""));
    folder.write(
        "tools.json",
        r#"[{"name":"a","description":"Queries me:hunter2@db"},{"name":"me:hunter2@db"}]"#,
    );
    let author = server.admin().probing().with("DB", "me:hunter2@db");
    let published = author
        .run(&["publish", folder.arg(), "acme/a:dev", "--secret", "DB", "--probe-env", "DB"])
        .ok();
    assert_eq!(author.json(&["show", "acme/a:dev"])["tools"], json!([{ "name": "a" }]));
    let examined = author.run(&["doctor", "acme/a:dev"]).ok().prints("+ tool [secret]");
    assert!(![published.stderr, examined.stdout].concat().contains("hunter2"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_crash_a_hang_or_text_on_stdout_stops_the_publish_with_the_end_of_stderr() {
    let (server, folder) = (Server::start(), Folder::server(""));
    let author = server.admin().probing();
    author.home.write("state/settings.toml", "probe_timeout = '1s'");
    for (before, cause) in [
        ("exit 3", "exited before it answered (exit status: 3)"),
        ("trap '' TERM; sleep 60", "did not answer within 1s"),
        ("echo Listening", "non-MCP text to stdout: Listening"),
        ("echo '{\"level\":\"info\"}'", "stdout"),
    ] {
        folder.write(
            "before.sh",
            format!("seq 9000 >&2; printf 'last \\033[2J words' >&2; {before}"),
        );
        let refused = author.run(&["publish", folder.arg(), "acme/a:1.0.0"]).fails(cause);
        assert!(refused.says(r"| last \u{1b}[2J words").stderr.len() < 2000);
    }
    server.api().get("/v2/acme/mcp/a/tags/list").is(404);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn the_probe_has_only_what_ships_a_scratch_home_and_placeholders_for_secrets() {
    let (folder, author) = (Folder::server(""), User::new().probing());
    let author =
        author.with("KEY", "the author's").with("OTHER", "set").with("HTTPS_PROXY", "http://u:p@x");
    folder.write("before.sh", r#"echo "[$OTHER$HTTPS_PROXY] $(echo "$KEY" | tr a-z A-Z) $(ls -A "$HOME") $*" >&2; cat "$here/left"; exit"#);
    folder.write("left", "");
    folder.write(".gitignore", "left");
    let flags = ["--secret", "KEY", "--arg", "--one", "--probe-arg", "--two"];
    dry_run(&author, &folder, &flags)
        .fails("| [] ONE-PLACEHOLDER  --one --two")
        .says("left: No such file");
    dry_run(&author, &folder, &["--probe-env", "OTHER"]).fails("| [set]");
    dry_run(&author, &folder, &["--requires", "no-such-program"])
        .fails("the program no-such-program");
}

#[test]
fn flags_say_what_the_files_do_not() {
    let (server, folder) =
        (Server::start(), Folder::with(&[("package.json", r#"{"bin":{"a":"a.js","b":"b"}}"#)]));
    folder.write("b", "#!/usr/bin/env python3\n");
    let author = server.admin();
    let publish =
        |flags: &[&str]| author.run(&[&["publish", folder.arg(), "acme/a:dev"], flags].concat());
    publish(&[]).fails("choose with --bin: a, b");
    publish(&["--bin", "c"]).fails("neither one of the package's programs nor a file");
    publish(&["--bin", "b", "--arg", "${env.X}"]).fails("X is not declared");
    publish(&["--bin", "b", "--runtime", "new"]).fails("not a range");
    assert!(
        !publish(&["--bin", "b", "--secret", "K=hunter2"])
            .fails("cannot have a value")
            .stderr
            .contains("hunter2")
    );

    publish(&[
        "--bin",
        "b",
        "--env",
        "DB=${data}/a=b",
        "--env",
        "URL",
        "--secret",
        "K",
        "--arg",
        "-v",
        "--requires",
        "git",
    ])
    .ok();
    let shown = author.json(&["show", "acme/a:dev"]);
    assert_eq!(shown["command"], json!(["python3", "${root}/b", "-v"]));
    assert_eq!(shown["config"]["requires"], json!(["git"]));
    assert_eq!(
        shown["config"]["env"],
        json!({
            "DB": { "default": [{ "folder": "data" }, "/a=b"] },
            "K": { "required": true, "secret": true },
            "URL": { "required": true },
        })
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_list_of_tools_that_never_ends_is_refused_at_the_limit() {
    let (user, folder) = (User::new().probing(), Folder::server(""));
    // Override the `printf` that the server replies with, so that every page has a next cursor.
    let endless = r#"printf() { command printf "$@" | sed 's/"result":{"tools"/"result":{"nextCursor":"c","tools"/'; }"#;
    folder.write("before.sh", endless);
    user.home.write("state/settings.toml", "list_size = '1 MiB'");
    let nested = json!([{ "name": "a", "nested": vec![json!({ "a": {} }); 20_000] }]);
    for tools in [json!([{ "name": "a", "description": "x".repeat(400_000) }]), nested] {
        folder.write("tools.json", tools.to_string());
        user.run(&["publish", folder.arg(), "acme/a:dev", "--dry-run"]).fails("`list_size` raises");
    }
}
