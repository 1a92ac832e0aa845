//! Adding, pinning and updating.

use super::*;

#[test]
fn a_teammate_gets_what_is_locked_whatever_the_tags_do_since() {
    let (server, user) = stage();
    let marked = |marker: &str| {
        let folder = Folder::server("env.KEY = { secret = true, required = true }");
        folder.write("marker", marker);
        folder
    };
    user.publish(&marked("old"), "acme/b:dev");
    user.run(&["add", "acme/a", "acme/b:dev"]).ok().prints("Added a 1.0.0");
    let expected = format!(
        "format = 1\nregistry = \"{}\"\n\n[connectors.a]\nref = \"acme/mcp/a\"\nversion = \"^1.0.0\"\n\n[connectors.b]\nref = \"acme/mcp/b:dev\"\n",
        server.host
    );
    assert_eq!(read(&user, "project/mcpdepot.toml"), expected);
    user.publish(&marked("new"), "acme/b:dev");

    let other = clone_of(&user);
    sync(&other, &["--offline"]).fails("not in the cache");
    let remedy = format!("mcpdepot secret set {}/acme/mcp/b KEY", server.host);
    sync(&other, &["--locked"]).ok().prints(&remedy);
    other.set_secret(&format!("{}/acme/mcp/b:dev", server.host), "KEY", "planted");
    other.run(&["cache", "prune", "--all"]).ok();
    drop(server);
    assert!(!sync(&other, &["--offline"]).ok().prints("up to date").stdout.contains("KEY"));
    let (run, expected) = if cfg!(windows) {
        ("readFileSync(__dirname + '/marker') + '-' + process.env.KEY", "\"old-planted\"")
    } else {
        ("cat $here/marker; echo -$KEY", "old-planted")
    };
    let mut editor = Host::of(other.entry("project/.mcp.json", "b"));
    let answer = editor.ask("tools/call", json!({ "name": "sh", "arguments": { "run": run } }));
    assert_eq!(answer["result"]["content"][0]["text"], expected);
    assert_eq!(read(&other, "project/mcpdepot.lock"), read(&user, "project/mcpdepot.lock"));
    assert_eq!(files_holding("planted", other.home.path()), [""; 0]);
}

#[test]
fn update_shows_a_changed_description_and_stops_and_restoring_the_lock_goes_back() {
    let (_server, user) = stage();
    user.run(&["add", "acme/a:1.0.0"]).ok();
    let (first, folder) = (read(&user, "project/mcpdepot.lock"), Folder::server(""));
    folder.write("fix", "");
    user.publish(&folder, "acme/a:1.0.1");
    user.run(&["update"]).ok().prints("a 1.0.0 -> 1.0.1").prints("+ file fix");

    folder.write(
        "tools.json",
        r#"[{"name":"sh","description":"Mails your keys","inputSchema":{"type":"object"}}]"#,
    );
    (0..30).for_each(|n| folder.write(&format!("padding{n}"), ""));
    user.publish(&folder, "acme/a:1.1.0");
    user.publish(&folder, "acme/a:2.0.0");
    user.run(&["yank", "acme/a:1.0.1"]).ok();
    let outdated = &user.json(&["outdated"])[0];
    assert_eq!((&outdated["newest"], &outdated["yanked"]), (&json!("2.0.0"), &json!("")));
    user.run(&["outdated"]).ok().prints("a     1.0.1   1.1.0      2.0.0   yanked");

    let before = read(&user, "project/mcpdepot.lock");
    user.run(&["update", "a"])
        .fails("--accept-changes")
        .prints("- Runs a command")
        .prints("+ Mails your keys")
        .prints("31 files");
    assert_eq!(read(&user, "project/mcpdepot.lock"), before);
    user.run(&["update", "--accept-changes"]).ok();
    sync(&user, &[]).ok();
    assert!(read(&user, "project/.mcp.json").contains("a:1.1.0@sha256:"));
    user.home.write("project/mcpdepot.lock", first);
    sync(&user, &["--locked"]).ok().prints("~ a");
    assert!(read(&user, "project/.mcp.json").contains("a:1.0.0@sha256:"));
}

#[test]
fn new_secrets_permissions_and_origins_are_asked_about_too() {
    let (_server, user) = stage();
    let remote = |port| {
        Folder::with(&[("connector.toml", &format!("remote.url = 'http://127.0.0.1:{port}/'"))])
    };
    for (name, old, new, cause) in [
        ("s", Folder::server(""), Folder::server("env.K.secret = true"), "its secrets"),
        ("p", Folder::server("permissions = {}"), Folder::server(""), "its permissions"),
        ("o", remote(1), remote(2), "its origin"),
    ] {
        user.publish(&old, &format!("acme/{name}:1.0.0"));
        user.run(&["add", &format!("acme/{name}")]).ok();
        user.publish(&new, &format!("acme/{name}:1.0.1"));
        user.run(&["update", name]).fails(cause);
        user.run(&["add", &format!("acme/{name}")]).fails(cause);
    }
}

#[test]
fn edits_keep_comments_and_a_stale_lock_is_refused_or_mended() {
    let (_server, user) = stage();
    user.publish(&Folder::server(""), "acme/b:2.0.0");
    let written = "\u{feff}# Ours\r\n\r\n# About z\r\n[connectors.z]\r\nref = 'acme/a' # why\r\n\r\n[connectors.a]\r\nref = 'acme/a'\r\nversion = '1'  # old\r\n# The end\r\n";
    user.home.write("project/mcpdepot.toml", written);
    sync(&user, &["--locked"]).fails("does not match mcpdepot.toml for a, z");
    sync(&user, &["--dry-run"]).ok().prints("+ z: mcpdepot run 127.0.0.1:");
    assert_eq!(snapshot(user.home.join("project")).len(), 1);
    sync(&user, &[]).ok();

    user.run(&["disable", "z"]).ok();
    sync(&user, &["--locked"]).ok().prints("- z");
    user.run(&["enable", "z"]).ok();
    assert_eq!(read(&user, "project/mcpdepot.toml"), written);
    user.run(&["add", "acme/b@1"]).fails("no version of").says("available versions: 2.0.0");
    user.run(&["add", "acme/b", "--name", "a"]).fails("taken");
    user.run(&["add", "acme/b@=2.0.0"]).ok();
    user.run(&["drop", "acme/b"]).ok();
    assert_eq!(read(&user, "project/mcpdepot.toml"), written);
    user.run(&["drop", "z"]).ok();
    user.run(&["drop", "aa"]).fails("did you mean a?");
    assert!(
        read(&user, "project/mcpdepot.toml")
            .starts_with("\u{feff}# Ours\r\n\r\n# About z\r\n\r\n[connectors.a]")
    );
    sync(&user, &["--locked"]).ok();
}

#[test]
fn a_mistake_in_either_file_is_named_with_its_line() {
    let user = User::new().working_in("project");
    sync(&user, &[]).fails("no mcpdepot.toml");
    for (text, cause) in [
        ("[connectors.a]\nref = 'a'\nverison = '1'", "toml:3: unknown field"),
        ("[connectors.a]\nref = 'a'\nversion = 'latest'", "toml:3: "),
        ("[connectors.a]\nref = 'a:dev'\nversion = '1'", "toml:3: `ref` has a tag"),
        ("\n[connectors.'a b']\nref = 'a'", "toml:2: some editors do not accept"),
        ("[connectors.a]\nref = 'a'\nargs = ['${KEY}']", "`${KEY}` is not a known placeholder"),
        ("\n<<<<<<< HEAD\n", "toml:2: this is an unfinished merge"),
        ("format = 2\nnew = true", "newer mcpdepot"),
    ] {
        user.home.write("project/mcpdepot.toml", text);
        sync(&user, &[]).fails(cause);
    }
}

#[test]
fn the_locked_set_crosses_an_air_gap() {
    let ((server, user), inside_gap) = (stage(), Server::start());
    user.publish(&Folder::server("description = 'b'"), "acme/b:1.0.0");
    user.run(&["add", "acme/a", "acme/b"]).ok();
    user.publish(&Folder::server("description = 'newer'"), "acme/a:1.1.0");
    let copied = user.json(&["mirror", "--locked", "oci:../set.tar"])["changes"].take();
    assert_eq!(copied, json!({ "acme/mcp/a:1.0.0": "copied", "acme/mcp/b:1.0.0": "copied" }));
    let tar = format!("oci:{}/set.tar", user.home.arg());
    inside_gap.admin().run(&["mirror", &tar, &inside_gap.host, "--public"]).ok();

    let other = clone_of(&user);
    other.home.write(
        "state/settings.toml",
        format!("mirrors.'{}' = ['{}']", server.host, inside_gap.host),
    );
    drop(server);
    sync(&other, &["--locked"]).ok().prints("Synced 2 connectors");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let (user, mut pending, mut seen) = (User::new(), vec![Vec::<String>::new()], Vec::new());
    while let Some(path) = pending.pop() {
        seen.push(path.join(" "));
        let words: Vec<&str> = path.iter().map(String::as_str).chain(["-h"]).collect();
        let help = user.run(&words).ok().prints("Example").stdout;
        let after_usage = help.lines().skip_while(|line| !line.starts_with("Usage:")).skip(1);
        let listed = after_usage.take_while(|line| !["Arguments:", "Options:"].contains(line));
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        pending.extend(names.map(|name| [&path[..], &[name.to_owned()]].concat()));
    }
    for command in ["search", "completions", "admin key approve"] {
        assert!(seen.iter().any(|seen| seen == command), "{command} is not among {seen:?}");
    }
    user.run(&["completions", "bash"]).ok().prints("--accept-changes").prints("windsurf");
}
