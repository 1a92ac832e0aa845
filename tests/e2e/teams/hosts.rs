//! Changes to the editors' settings files, which belong to the user.

use super::*;

#[test]
fn the_entry_for_each_host_starts_the_connector_with_its_settings() {
    let (_server, user) = stage();
    user.home.write("project/docs/a", "granted");
    let odd = "--=$HOME 100%24 $${x} \"é\"";
    user.run(&["add", "acme/a", "--env", "A=${data}", "--allow-read", "docs", "--", "./docs", odd])
        .ok();
    user.run(&["sync", "--host", &HOSTS.map(|(name, _)| name).join(",")]).ok();
    let mut expected = "granted--=$HOME 100%24 ${x} \"é\"".to_owned();
    let mut run = "cat $1/a; cat ~/project/mcpdepot.toml; test $A = $PWD && echo $2";
    if cfg!(windows) {
        run = "process.env.A == process.cwd() && readFileSync(process.argv[2] + '/a') + process.argv[3]";
        expected = json!(expected).to_string();
    }
    for (name, file) in HOSTS {
        let mut host = Host::of(user.entry(file, "a"));
        let answer = host.ask("tools/call", json!({ "name": "sh", "arguments": { "run": run } }));
        assert_eq!(answer["result"]["content"][0]["text"], expected, "{name}");
        let text = read(&user, file);
        assert!(
            !text.replace("${workspaceFolder}", "").contains('$')
                && text.replace(r"\\", r"\").contains(user.home.arg())
                    != file.starts_with("project/"),
            "{text}"
        );
        assert_eq!(text.contains("stdio"), name == "vscode");
    }
    assert!(!read(&user, "project/mcpdepot.toml").contains(user.home.arg()));
    let files = || {
        let mut files = snapshot(user.home.path());
        let may_change = ["state/tmp/", "state/revocations/"];
        files.retain(|path, what| {
            what != "folder" && !may_change.iter().any(|p| path.starts_with(p))
        });
        files
    };
    let before = files();
    assert_eq!(user.run(&["sync"]).ok().stdout.matches("is up to date").count(), HOSTS.len());
    assert_eq!(files(), before);
}

#[test]
#[cfg_attr(windows, ignore = "needs symbolic links")]
fn all_else_in_a_file_survives_adding_and_dropping() {
    let (_server, user) = stage();
    let zed = "\u{feff}// Mine\r\n{\r\n\t\"z\": 1.50, /* kept */\r\n\t\"context_servers\": {\r\n\t\t// By hand\r\n\t\t\"own\": {\"command\": \"mcpdepot\", \"args\": [\"run\", \"acme/a\"]},\r\n\t},\r\n\t\"a\": [],\r\n}\r\n";
    let codex = "# Mine\r\nmodel = 'x'\r\n\r\n[mcp_servers.own]  # by hand\r\ncommand = 'npx'\r\n\r\n[other]\r\nb = 1\r\n# The end\r\n";
    user.home.write("dotfiles/zed.json", zed);
    user.home.write(".codex/config.toml", codex);
    let (link, real) =
        (user.home.join(".config/zed/settings.json"), user.home.join("dotfiles/zed.json"));
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink("../../dotfiles/zed.json", &link).unwrap();
    set_mode(&real, 0o664);

    user.run(&["add", "acme/a", "--global"]).ok();
    user.run(&["sync"]).ok();
    for file in ["dotfiles/zed.json", ".codex/config.toml"] {
        let text = read(&user, file);
        assert!(
            text.contains("@sha256:") && text.matches('\n').count() == text.matches("\r\n").count(),
            "{text}"
        );
    }
    user.run(&["drop", "a"]).ok();
    user.run(&["sync"]).ok();
    assert_eq!([read(&user, "dotfiles/zed.json"), read(&user, ".codex/config.toml")], [zed, codex]);
    assert!(link.is_symlink() && mode(&real) == 0o664);
}

#[test]
fn a_file_that_does_not_parse_and_an_entry_that_is_not_ours_are_left_alone() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a"]).ok();
    for (text, cause) in [
        ("{\n\"a\": 1\n\"b\": 2}", ".mcp.json:2: "),
        ("[]", "not a JSON object"),
        ("{\n\"mcpServers\": []}", ".mcp.json:2: `mcpServers` is not an object"),
        (r#"{"mcpServers": {}, "mcpServers": {}}"#, "twice"),
        (r#"{"mcpServers": {"a": {"url": "https://example.com"}}}"#, "an entry a of your own"),
    ] {
        user.home.write("project/.mcp.json", text);
        user.run(&["sync", "--host", "claude-code,cursor"]).fails(cause);
        assert_eq!(read(&user, "project/.mcp.json"), text);
        assert!(read(&user, "project/.cursor/mcp.json").contains("@sha256:"));
    }
    let cut = "{\n  \"history\": [\"cut \\ud83d\", 1e999],\n  \"z\": {}";
    user.home.write("project/.mcp.json", format!("{cut}\n}}\n"));
    sync(&user, &[]).ok();
    assert!(
        read(&user, "project/.mcp.json")
            .starts_with(&format!("{cut},\n  \"mcpServers\": {{\n    \"a\""))
    );
    user.home.write("project/.mcp.json", "");
    sync(&user, &[]).ok().prints("+ a");
}

#[test]
fn projects_and_the_users_own_list_share_a_file_and_what_is_added_to_an_entry_stays() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a", "--global", "--name", "mine"]).ok();
    user.run(&["add", "acme/a"]).ok();
    sync(&user, &["--global"]).ok();
    sync(&user, &["--user"]).ok();
    user.home.write(
        ".claude.json",
        read(&user, ".claude.json").replace("\"command\"", "\"timeout\": 5, \"command\""),
    );
    user.run(&["add", "acme/a", "--", "more"]).ok();
    user.run(&["add", "acme/a", "--name", "mine", "--", "other"]).ok();
    sync(&user, &["--user"]).ok().prints("~ a").prints("mine was not changed");
    sync(&user, &["--global"]).ok().prints("up to date");
    let text = read(&user, ".claude.json");
    assert_eq!(["timeout", "more", "other"].map(|word| text.matches(word).count()), [2, 1, 0]);
}
