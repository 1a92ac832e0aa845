//! Taking over hand-written entries. `tests/interop/editors.rs` imports real packages.

use super::*;
use crate::guarding::remote::remote;

const IMPORT: [&str; 4] = ["import", "--namespace", "team", "--accept-changes"];

/// Returns the plan for one entry in the project's settings for Cursor.
fn plan(entry: &Value) -> Value {
    let user = User::new().working_in("project").with("SET", "hush");
    user.home
        .write("project/.cursor/mcp.json", json!({ "mcpServers": { "db": entry } }).to_string());
    let outcome = user.run(&["import", "--namespace", "team", "--dry-run", "--json"]).ok();
    assert!(!format!("{}{}", outcome.stdout, outcome.stderr).contains("hush"), "{entry}");
    assert!(!user.home.join("project/mcpdepot.toml").exists());
    outcome.json()
}

#[test]
fn no_key_is_published_or_written_to_the_project() {
    let npx =
        |args: &[&str]| json!({ "command": "npx", "args": ([&["-y", "pkg"], args].concat()) });
    let url = |url: &str| json!({ "url": url });
    for (entry, source, args, secrets) in [
        (npx(&["postgres://ada:hush@db/app"]), "npm:pkg", "${env.DB_URL}", "DB_URL"),
        (
            npx(&["--api-key", "hush", "-v"]),
            "npm:pkg",
            "--api-key ${env.DB_API_KEY} -v",
            "DB_API_KEY",
        ),
        (
            npx(&["--token=hush", "${workspaceFolder}/a"]),
            "npm:pkg",
            "--token=${env.DB_TOKEN} ${project}/a",
            "DB_TOKEN",
        ),
        (
            npx(&["--id", "${env:SET}", "${userHome}"]),
            "npm:pkg",
            "--id ${env.DB_ID} ${home}",
            "DB_ID",
        ),
        (
            json!({ "command": "cmd", "args": ["/c", "npx", "@a/b@1.0.0"], "env": { "A_KEY": "hush", "N": 1 } }),
            "npm:@a/b@1.0.0",
            "",
            "A_KEY",
        ),
        (
            json!({ "command": "/opt/bin/uvx", "args": ["b@1.0"], "env": { "X": "${input:x}" } }),
            "pypi:b==1.0",
            "",
            "X",
        ),
        (
            url("https://ada:hush@a.example/mcp"),
            "https://a.example/mcp, Authorization: Basic ${env.DB_TOKEN}",
            "",
            "DB_TOKEN",
        ),
        (
            url("https://a.example/s/hush1234hush1234hush/mcp"),
            "https://a.example/s/${env.DB_KEY}/mcp",
            "",
            "DB_KEY",
        ),
        (
            url("https://a.example/mcp?team=7&apiKey=hush"),
            "https://a.example/mcp?team=${env.DB_TEAM}&apiKey=${env.DB_APIKEY}",
            "",
            "DB_APIKEY",
        ),
        (
            json!({ "command": "npx", "args": ["mcp-remote", "https://a.example/sse", "--header", "X-Key:${K}"], "env": { "K": "hush" } }),
            "https://a.example/sse, X-Key: ${env.DB_X_KEY}",
            "",
            "DB_X_KEY",
        ),
        (
            url("https://a.example/v1/hush7q1z/Team"),
            "https://a.example/v1/${env.DB_KEY}/${env.DB_PATH}",
            "",
            "DB_KEY",
        ),
        (npx(&["./new.db", ".cursor"]), "npm:pkg", "${project}/new.db ${project}/.cursor", ""),
    ] {
        let planned = plan(&entry)["connectors"][0].take();
        let words = |key: &str| {
            planned[key]
                .as_array()
                .unwrap()
                .iter()
                .map(|word| word.as_str().unwrap())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            [planned["source"].as_str().unwrap(), &words("args"), &words("secrets")],
            [source, args, secrets]
        );
    }
}

#[test]
fn what_cannot_be_taken_is_left_and_named() {
    for (entry, reason) in [
        (json!({ "command": "docker", "args": ["run", "-e", "KEY=hush", "image"] }), "container"),
        (json!({ "command": "node", "args": ["server.js"] }), "program on this machine"),
        (
            json!({ "command": "npx", "args": ["git+https://hush@example.com/a.git"] }),
            "npm or PyPI",
        ),
        (
            json!({ "command": "npx", "args": ["--registry=https://hush@example.com", "a"] }),
            "--registry",
        ),
        (
            json!({ "command": "uvx", "args": ["a"], "env": { "UV_INDEX_URL": "https://hush" } }),
            "UV_INDEX_URL",
        ),
        (json!({ "command": "npx", "args": ["a"], "cwd": "/" }), "`cwd`"),
        (json!({ "command": "npx", "args": ["a"], "disabled": true }), "disabled"),
        (json!({ "url": "${input:address}" }), "not a complete"),
        (json!({ "url": "https://${env:SET}.example.com/mcp" }), "host name may be a secret"),
        (
            json!({ "command": "npx", "args": ["mcp-remote", "https://a.example"], "env": { "CA": "a" } }),
            "sets CA",
        ),
        (json!(7), "neither"),
    ] {
        assert!(plan(&entry)["left"][0]["reason"].as_str().unwrap().contains(reason), "{entry}");
    }
}

#[test]
fn entries_are_replaced_where_they_are_and_restored_to_the_byte() {
    let (server, front) = (Server::start(), remote());
    let user = server.admin().working_in("project");
    let url = format!("http://{}/mcp?team=7", front.host);
    let entry = format!(
        "{{\n      // Mine\n      \"url\": \"{url}\",\n      \"headers\": {{ \"Authorization\": \"Bearer hush\" }},\n      \"timeout\": 5\n    }}"
    );
    let plain = entry.replace("      // Mine\n", "");
    let section = json!(user.home.join("project").to_str().unwrap().replace('\\', "/"));
    let files = [
        (
            ".cursor/mcp.json",
            format!(
                "{{\n  \"mcpServers\": {{\n    \"wiki\": {entry},\n    \"box\": {{ \"command\": \"docker\", \"env\": {{ \"API_KEY\": \"own\" }} }}\n  }}\n}}\n"
            ),
        ),
        (
            ".claude.json",
            format!(
                r#"{{"projects": {{{section}: {{"history": ["\ud83d"], "mcpServers": {{"wiki": {plain}}}}}}}}}"#
            ),
        ),
        (
            "project/.codex/config.toml",
            format!(
                "# Mine\n[mcp_servers.wiki]\nurl = '{url}'  # here\n\n[mcp_servers.wiki.http_headers]\nAuthorization = 'Bearer hush'\n\n[other]\na = 1\n"
            ),
        ),
    ];
    files.iter().for_each(|(path, text)| user.home.write(path, text));
    let report = user
        .run(&["doctor"])
        .ok()
        .prints("plain text in the header Authorization")
        .prints("the variable API_KEY");
    assert!(!report.stdout.contains("hush"));
    user.run(&IMPORT[..3]).fails("not accepted").prints(r#"env.WIKI_TEAM = "7""#);
    assert_eq!(user.json(&["namespace", "list"]), json!([]));

    user.run(&IMPORT)
        .ok()
        .says("private namespace")
        .prints("Leaving box")
        .prints("Imported wiki (published");
    for folder in [user.home.path(), server.operator.home.path()] {
        assert_eq!(files_holding("hush", folder), [""; 0]);
    }
    assert!(read(&user, ".cursor/mcp.json").contains("\"timeout\": 5"));
    assert_eq!(Host::of(user.entry("project/.codex/config.toml", "wiki")).tools(), ["a", "b"]);
    let sent = &front.take_requests()[0];
    assert_eq!([&sent.path, &sent.headers["authorization"]], ["/mcp?team=7", "Bearer hush"]);
    assert_eq!(user.json(&["secret", "list"]).as_array().unwrap().len(), 1);
    user.run(&IMPORT).ok().prints("nothing to import");

    // `sync` keeps the entries in the user's own files up to date too.
    user.run(&["add", "team/wiki", "--env", "WIKI_TEAM=8"]).ok();
    assert_eq!(user.run(&["sync"]).ok().stdout.matches("~ wiki").count(), 3);

    user.run(&["import", "--undo"]).ok();
    assert_eq!(files.each_ref().map(|(path, _)| read(&user, path)), files.map(|(_, text)| text));
    assert!(!read(&user, "project/mcpdepot.toml").contains("wiki"));
    user.run(&["import", "--undo"]).fails("no imported entry");
}

#[test]
fn the_registrys_connector_is_reused_unless_it_has_other_keys_here() {
    let (server, front) = (Server::start(), remote());
    let import = |user: &User, key: &str, more: &[&str]| {
        let entry =
            json!({ "url": format!("http://{}/mcp", front.host), "headers": { "X-Key": key } });
        user.home.write(".cursor/mcp.json", json!({ "mcpServers": { "wiki": entry } }).to_string());
        user.run(&[&IMPORT, more].concat())
    };
    let (ada, bob) = (server.admin().working_in("project"), server.admin().working_in("project"));
    import(&ada, "one", &[]).ok().prints("published");
    import(&bob, "two", &[]).ok().prints("reused");
    import(&ada, "three", &[]).fails("other settings or keys");
    assert!(read(&ada, ".cursor/mcp.json").contains("three"));
    ada.run(&["import", "--undo"]).fails("now another entry wiki");
    import(&ada, "three", &["--global"]).ok().prints("team/mcp/wiki-2:1.0.0");
}

#[test]
fn undo_follows_a_project_that_has_moved_and_drops_what_any_import_added() {
    let (server, front) = (Server::start(), remote());
    let user = server.admin().working_in("project");
    let entry =
        json!({ "url": format!("http://{}/mcp", front.host), "headers": { "X-Key": "hush" } });
    let text = json!({ "mcpServers": { "wiki": entry } }).to_string();
    for (host, file) in [("claude-code", ".mcp.json"), ("cursor", ".cursor/mcp.json")] {
        user.home.write(&format!("project/{file}"), &text);
        user.run(&[&IMPORT[..], &["--host", host]].concat()).ok().says("ever committed");
    }
    front.inject(|_, reply| *reply = Reply::new(401, ""));
    user.run(&["doctor", "wiki"]).fails("").prints("refuses the connector's credentials");

    fs::rename(user.home.join("project"), user.home.join("moved")).unwrap();
    let user = user.working_in("moved");
    user.run(&["import", "--undo"]).ok().says("do not commit");
    assert_eq!(read(&user, "moved/.mcp.json"), text);
    assert!(
        !read(&user, "moved/mcpdepot.toml").contains("wiki") && !user.home.join("project").exists()
    );
}
