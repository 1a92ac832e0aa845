//! What each editor needs besides an entry.

use super::*;

#[test]
fn each_editors_own_file_is_found_and_sync_says_what_is_left_to_do() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--name", "a_b"]).ok();
    for (host, step) in
        [("codex", "trust the project"), ("gemini", "trust the folder"), ("claude-code", "approve")]
    {
        let outcome = user.run(&["sync", "--host", host]).ok().prints(step);
        assert_eq!(outcome.stderr.contains("rename a_b"), host == "gemini");
    }
    let moved = user.home.join("moved");
    let user = user.with("GEMINI_CLI_HOME", moved.to_str().unwrap());
    for (host, file) in [
        ("gemini", "moved/.gemini/settings.json".to_owned()),
        (
            "vscode-insiders",
            HOSTS[0].1.replace("Claude/claude_desktop_config", "Code - Insiders/User/mcp"),
        ),
        ("vscode-server", ".vscode-server/data/User/mcp.json".to_owned()),
        ("vscode-server-insiders", ".vscode-server-insiders/data/User/mcp.json".to_owned()),
    ] {
        user.run(&["sync", "--user", "--host", host]).ok();
        assert_eq!(Host::of(user.entry(&file, "a_b")).tools(), ["sh"], "{host}");
    }
    let shared = user.run(&["sync", "--host", "vscode,vscode-insiders"]).ok().stdout;
    assert_eq!(shared.matches("+ a_b").count(), 1);
}

#[test]
fn codex_is_told_to_pass_on_what_mcpdepot_needs_and_keeps_the_users_own_list() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a"]).ok();
    user.run(&["sync", "--host", "codex"]).ok();
    let file = "project/.codex/config.toml";
    user.home.write(file, read(&user, file).replace(r#""HTTPS_PROXY""#, r#"{ name = "DISPLAY" }"#));
    user.run(&["sync"]).ok().prints("~ a");
    let text = read(&user, file);
    for part in [
        r#""MCPDEPOT_HOME""#,
        "XDG_DATA_HOME",
        "HTTPS_PROXY",
        r#"{ name = "DISPLAY" }"#,
        r#""--env", "DISPLAY""#,
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    user.run(&["sync"]).ok().prints("up to date");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_variable_that_is_added_to_an_entry_reaches_the_connector() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--", "${home}"]).ok();
    sync(&user, &[]).ok();
    let added = r#""env": { "DISPLAY": ":0%25" }, "command""#;
    user.home.write(
        "project/.mcp.json",
        read(&user, "project/.mcp.json").replace(r#""command""#, added),
    );
    user.run(&["doctor"]).ok().prints("needs `mcpdepot sync` to pass on DISPLAY");
    sync(&user, &[]).ok();
    let call = json!({ "name": "sh", "arguments": { "run": "echo $DISPLAY" } });
    let answer = Host::of(user.entry("project/.mcp.json", "a")).ask("tools/call", call);
    assert_eq!(answer["result"]["content"][0]["text"], ":0%25");
    assert!(!user.run(&["doctor"]).ok().stdout.contains("DISPLAY"));
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn of_two_checkouts_an_entry_gets_the_one_that_is_open_or_else_the_one_synced_last() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--", "."]).ok();
    user.run(&["sync", "--host", "cursor"]).ok();
    for file in ["mcpdepot.toml", "mcpdepot.lock"] {
        user.home.write(&format!("second/{file}"), read(&user, &format!("project/{file}")));
    }
    let mut second = user.command(&["sync", "--host", "cursor", "--accept-changes"]);
    Outcome::of(second.current_dir(user.home.join("second")), "").ok();
    assert!(
        read(&user, "project/.cursor/mcp.json")
            .contains(r#""MCPDEPOT_PROJECT": "${workspaceFolder}""#)
    );

    for (open, expected) in [("project", "project"), ("second", "second"), ("nowhere", "second")] {
        let mut entry = user.entry("project/.cursor/mcp.json", "a");
        entry.env("MCPDEPOT_PROJECT", user.home.join(open));
        let mut host = Host::of(entry);
        let answer =
            host.ask("tools/call", json!({ "name": "sh", "arguments": { "run": "basename $1" } }));
        assert_eq!(answer["result"]["content"][0]["text"], expected);
        assert_eq!(host.finish().contains("synced last"), open == "nowhere");
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn an_argument_can_use_only_a_variable_that_the_connector_declares() {
    let (_server, user) = stage();
    user.publish(&Folder::server("env.URL.secret = true"), "acme/b:1.0.0");
    user.run(&["add", "acme/b", "--", "--url=${env.URL}"]).ok();
    user.run(&["add", "acme/a", "--", "${env.HOME}"]).ok();
    sync(&user, &[]).ok().prints("secret set").prints("does not declare it");
    user.set_secret("acme/b", "URL", "hush");
    let call = json!({ "name": "sh", "arguments": { "run": "echo $1" } });
    let answer = Host::of(user.entry("project/.mcp.json", "b")).ask("tools/call", call);
    assert_eq!(answer["result"]["content"][0]["text"], "--url=hush");
    user.run(&["add", "acme/b", "--env", "A=${env.URL}"]).fails("not a known placeholder");
}
