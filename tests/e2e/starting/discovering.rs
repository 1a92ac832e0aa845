//! `publish` works out how a server starts, and warns of what would let its users down.

use crate::support::*;

/// A server that runs the shell code `check` before it starts.
fn server(check: &str) -> Folder {
    let folder = Folder::server("name = 'wiki-mcp'\nversion = '1.0.0'");
    folder.write("before.sh", check);
    folder
}

/// Returns the flags that the line `try:` adds to the command `typed`.
#[track_caller]
fn added_flags(outcome: &Outcome, typed: &[&str]) -> Vec<String> {
    let words = suggested_command(outcome).unwrap_or_else(|| panic!("{outcome:?}"));
    assert_eq!(words[..typed.len()], *typed);
    words[typed.len()..].to_vec()
}

#[test]
fn the_flags_come_from_the_servers_complaints_and_from_its_own_examples() {
    let settings =
        |entry: Value| format!("```json\n{}\n```", json!({ "mcpServers": { "w": entry } }));
    let described = json!({ "name": "a/wiki", "packages": [{
        "registryType": "npm", "identifier": "wiki-mcp",
        "packageArguments": [{ "type": "positional", "value": "go" }, { "type": "named", "name": "--now" }],
    }] });
    for (check, (file, text), expected) in [
        (
            r#"[ "$A_KEY" ] || { echo 'A_KEY must be set; see LOG_LEVEL' >&2; exit 1; }
               case $B_URL in https://*) ;; *) echo 'missing B_URL' >&2; exit 1 ;; esac"#,
            ("README.md", String::new()),
            "--secret A_KEY --env B_URL --probe-env B_URL=https://example.invalid",
        ),
        (
            r#"case $A_KEY in sk_*) ;; *) echo 'A_KEY must start with "sk_"' >&2; exit 1 ;; esac"#,
            ("README.md", String::new()),
            "--secret A_KEY --probe-env A_KEY=sk_placeholder",
        ),
        (
            r#"case $DB_URL in sqlite:*) ;; *) echo 'set DB_URL, as in sqlite:///a' >&2; exit 1 ;; esac"#,
            ("README.md", String::new()),
            "--secret DB_URL --probe-env DB_URL=sqlite:///${data}/db",
        ),
        (
            r#"[ "$1" = stdio ] || { echo Usage:; echo '  wiki {stdio,http}'; exit 2; }"#,
            ("README.md", String::new()),
            "--arg stdio",
        ),
        (
            r#"[ "$1" = --team ] && [ "$2" ] && [ "$TOKEN" ] || exit 1"#,
            (
                "README.md",
                settings(json!({
                    "command": "npx",
                    "args": ["-y", "wiki-mcp", "--team", "acme", "--allow-write", "/", "$(reboot)"],
                    "env": { "TOKEN": "Planted", "AWS_SECRET": "x", "NODE_OPTIONS": "--require=x" },
                })),
            ),
            "--arg --team --arg ${env.WIKI_TEAM} --secret TOKEN --env WIKI_TEAM",
        ),
        (
            r#"[ "$*" = 'go --now' ] || exit 1"#,
            ("server.json", described.to_string()),
            "--arg go --arg --now",
        ),
    ] {
        let (user, folder) = (User::new().probing(), server(check));
        folder.write(file, text);
        let typed = ["publish", folder.arg(), "acme/a", "--dry-run"];
        let failed = user.run(&typed).fails("the flags in the command below");
        let flags = added_flags(&failed, &typed);
        assert_eq!(flags.join(" "), expected);
        assert!(!failed.stderr.contains("Planted"));
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        user.run(&[&typed[..], &flags].concat()).ok().prints("1 tool");
    }
}

#[test]
fn a_loader_variable_is_never_suggested_even_if_the_server_needs_it() {
    let folder =
        server(r#"[ "$NODE_OPTIONS" ] || { echo 'NODE_OPTIONS must be set' >&2; exit 1; }"#);
    let failed =
        User::new().probing().run(&["publish", folder.arg(), "--dry-run"]).fails("must be set");
    assert_eq!(suggested_command(&failed), None);
}

#[test]
fn a_connector_with_no_tools_is_published_with_a_warning_and_a_command_that_replaces_it() {
    let (server_of_acme, folder) = (Server::start(), server(r#"[ "$KEY" ] || here=$here/none"#));
    let user = server_of_acme.admin().probing();
    folder.write("none/tools.json", "[]");
    folder.write("README.md", "```sh\nKEY=x npx wiki-mcp\n```");
    user.run(&["publish", folder.arg(), "acme/a", "--strict"]).fails("--strict does not allow");
    let published = user.run(&["publish", folder.arg(), "acme/a"]).ok().says("lists no tools");
    let command = suggested_command(&published.says("will get KEY from")).unwrap();
    user.run(&command.iter().map(String::as_str).collect::<Vec<_>>()).ok();
    assert_eq!(user.json(&["show", "acme/a"])["tools"][0]["name"], "sh");
}

#[test]
fn a_server_that_needs_the_network_or_serves_http_is_told_so() {
    for (attempt, hint) in [
        ("tunnel api.test:443", "network to start, for api.test"),
        ("listen -", "tried to listen on a port"),
    ] {
        let folder = server(&format!("perl $here/reach.pl {attempt} >&2; exit 1"));
        folder.write("reach.pl", include_str!("../guarding/reach.pl"));
        if cfg!(target_os = "linux") || attempt.starts_with("tunnel") {
            User::new().probing().run(&["publish", folder.arg(), "--dry-run"]).fails(hint);
        }
    }
}

#[test]
fn a_server_that_starts_only_once_its_request_is_refused_is_probed_behind_the_proxy() {
    let folder =
        server(r#"[ "$HTTPS_PROXY" ] || exit 1; perl $here/reach.pl tunnel api.test:443 >&2"#);
    folder.write("reach.pl", include_str!("../guarding/reach.pl"));
    let published = User::new().probing().run(&["publish", folder.arg(), "--dry-run"]);
    published.ok().prints("1 tool").says("tried to reach api.test");
}

#[test]
fn strict_refuses_a_stale_build_and_a_tool_list_that_editors_would_reject() {
    let (user, stale, untyped) = (User::new().probing(), server(""), server(""));
    stale.write("dist/index.js", "");
    stale.write("src/index.ts", "");
    let publish = |folder: &Folder, more: &[&str]| {
        user.run(&[&["publish", folder.arg(), "--dry-run"], more].concat())
    };
    publish(&stale, &["--strict"]).ok();
    let built = std::fs::File::options().write(true).open(stale.join("dist/index.js")).unwrap();
    built.set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(60)).unwrap();
    untyped.write("tools.json", r#"[{"name":"a","inputSchema":{}}]"#);
    for (folder, warning) in [
        (&stale, "index.ts is newer than the build output in dist/"),
        (&untyped, r#""a" has no `inputSchema.type`"#),
    ] {
        publish(folder, &[]).ok().says(warning);
        publish(folder, &["--strict"]).fails(warning);
    }
}

#[test]
fn the_probe_fills_in_placeholders_and_doctor_takes_a_folder_even_behind_a_link() {
    let folder = server(r#"[ -d "$1" ] && [ "$0" = "$(cd "$here" && pwd -P)/mcp.sh" ] || exit 1"#);
    let user = User::new().probing();
    user.home.write("real/a", "");
    symlink(user.home.join("real"), user.home.join("state")).unwrap();
    user.run(&["publish", folder.arg(), "--dry-run", "--probe-arg", "${data}"]).ok();
    user.run(&["doctor", folder.arg(), "--", "/"]).ok().prints("ready, with 1 tool");
    user.run(&["doctor", folder.arg()]).fails("cannot be used");
}
