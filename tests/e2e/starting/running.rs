//! `run`, and the environment that a connector gets.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

/// A connector that runs `script` and exits, instead of serving MCP.
fn doing(script: &str, more: &str) -> Folder {
    let folder = Folder::server(more);
    folder.write("before.sh", format!("{script}\nexit"));
    folder
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn it_pulls_once_and_then_passes_on_input_arguments_and_the_exit_code_with_no_request() {
    let server = Server::start();
    let front = Front::of(&server);
    server.admin().publish(&doing(r#"cat; printf '<%s>' "$@"; exit 7"#, ""), "acme/a:1.0.0");
    let user = User::of(&front.host);
    for cached in [false, true] {
        let ran = user
            .run_with_input(&["run", "acme/a", "--json", "--", "a b", "$HOME", "--json"], "in ");
        assert_eq!((ran.code, &*ran.stdout), (Some(7), "in <a b><$HOME><--json>"));
        assert_eq!(front.take_requests().is_empty(), cached);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn it_becomes_the_connector_whose_files_are_not_pruned_until_a_signal_ends_it() {
    let server = Server::start();
    server.admin().publish(&doing("echo $$; read -r _", ""), "acme/a:1.0.0");
    let user = server.visitor();
    let mut command = user.command(&["run", "acme/a"]);
    let mut running =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let said = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(said, running.0.id().to_string());

    user.run(&["remove", "acme/a"]).ok();
    assert_eq!(user.json(&["cache", "prune", "--all"])["in_use"], 1);
    let _input = running.0.stdin.take();
    Outcome::of(user.program("sh").args(["-c", &format!("kill {said}")]), "").ok();
    assert_eq!(running.0.wait().unwrap().to_string(), "signal: 15 (SIGTERM)");
    assert_eq!(user.json(&["cache", "prune"])["trees"], 1);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_connector_sees_a_small_base_and_what_it_declares() {
    let declared = "[env]\nSET = {}\nUNSET = {}\nMCPDEPOT_TOKEN = {}\nEMPTY = { default = 'd' }\n\
                    A = { default = '${env.B}/a' }\nB = { default = '${home}/b' }\nC = { default = '${env.UNSET}' }";
    let server = Server::start();
    server.admin().publish(&doing("env", declared), "acme/a:1.0.0");
    let given = [
        ("SET", "$x y"),
        ("EMPTY", ""),
        ("AWS_KEY", "k"),
        ("https_proxy", "p"),
        ("NODE_OPTIONS", "o"),
        ("PASSED", "on"),
    ];
    let user = given.iter().fold(server.admin(), |user, (name, value)| user.with(name, value));
    let seen = user.run(&["run", "acme/a", "--env", "PASSED", "--env", "MORE=1=2"]).ok().stdout;
    let mut seen: Vec<String> =
        seen.lines().map(|line| line.replace(user.home.arg(), "~")).collect();
    seen.retain(|line| !["PATH=", "PWD=", "SHLVL=", "_="].iter().any(|own| line.starts_with(own)));
    seen.sort();
    assert_eq!(
        seen,
        [
            "A=~/b/a",
            "B=~/b",
            "EMPTY=d",
            "HOME=~",
            "MORE=1=2",
            "PASSED=on",
            "SET=$x y",
            "https_proxy=p"
        ]
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn data_belongs_to_one_connector_and_outlives_updates_and_pruning() {
    let server = Server::start();
    let (author, user) = (server.admin(), server.visitor());
    author.publish(&Folder::server(""), "acme/a:1.0.0");
    author.publish(&Folder::server(""), "other/a:1.0.0");
    user.inside("acme/a", "echo kept > note");
    author.publish(&Folder::server("description = 'new'"), "acme/a:2.0.0");
    user.run(&["cache", "prune", "--all"]).ok();
    assert_eq!(user.inside("acme/a:2.0.0", "cat note; ls -ld . | cut -c-10"), "kept\ndrwx------");
    assert_eq!(user.inside("other/a", "ls"), "");
}

#[test]
fn all_that_is_missing_is_named_in_one_line_before_anything_starts() {
    let server = Server::start();
    let folder = Folder::with(&[
        ("package.json", r#"{"engines":{"node":">=900"}}"#),
        ("index.js", ""),
        (
            "connector.toml",
            "requires = ['no-such-program']\nenv.KEY = { required = true, description = 'A key' }",
        ),
    ]);
    server.admin().publish(&folder, "acme/a:1.0.0");
    let refused = server.visitor().run(&["run", "acme/a"]).fails("");
    let line = refused.stderr.lines().next().unwrap();
    assert!(
        ["node >=900", "no-such-program", "KEY (A key)"].iter().all(|need| line.contains(need)),
        "{line}"
    );
    assert_eq!(refused.stdout, "");
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn the_right_runtime_is_found_under_a_bare_path_and_asked_only_once() {
    let (server, folder) = (Server::start(), Folder::with(&[("index.js", "")]));
    folder.write("package.json", r#"{"engines":{"node":"^901.2 || 800"}}"#);
    server.admin().publish(&folder, "acme/a:1.0.0");
    let user = server.visitor().with("PATH", "");
    for version in ["901.1.0", "901.9.0", "901.10.0", "902.0.0"] {
        let answer = format!(r#"echo >> "$HOME/asked"; printf '%s\n{version}\nnode1\n' "$0""#);
        let body = format!(
            r#"if [ "$1" = -p ]; then {answer}; else echo "{version} $(command -v node)"; fi"#
        );
        user.home.script(&format!(".nvm/versions/node/v{version}/bin/node"), &body);
    }
    for _ in 0..2 {
        let chosen =
            format!("901.10.0 {}/.nvm/versions/node/v901.10.0/bin/node\n", user.home.arg());
        assert_eq!(user.run(&["run", "acme/a"]).ok().stdout, chosen);
        assert_eq!(std::fs::read(user.home.join("asked")).unwrap().len(), 2);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn a_folder_runs_as_it_would_once_published() {
    let (user, folder) = (User::new(), Folder::server(""));
    folder.write(".env", "");
    user.inside(folder.arg(), "echo kept > note");
    folder.write("added", "");
    assert_eq!(
        user.inside(folder.arg(), "cat note; ls -A $here"),
        "kept\nadded\nconnector.toml\nmcp.sh\ntools.json"
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn optional_and_repeated_arguments_follow_their_variables() {
    let config = json!({
        "env": { "ON": {}, "OFF": {}, "DIRS": {} },
        "run": { "command": ["echo"], "args": [
            { "when": "ON", "args": [["--on=", { "env": "ON" }]] },
            { "when": "OFF", "args": [["--off"]] },
            { "each": "DIRS", "args": [["-d"], [{ "env": "DIRS" }]] },
        ] },
    });
    let layer = ("application/vnd.mcpdepot.code.v1.mcp", tar().file("a", "").gz());
    let front = Front::serving(&Image::new(
        ("application/vnd.mcpdepot.config.v1+json", &config.to_string()),
        layer,
    ));
    let user = User::of(&front.host).with("ON", "1").with("DIRS", "/a:/b");
    assert_eq!(user.run(&["run", "a/b"]).ok().stdout, "--on=1 -d /a -d /b\n");
}
