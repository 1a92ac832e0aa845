//! Search.

use crate::support::*;

fn found(user: &User, words: &str) -> Vec<String> {
    let results = user.run(&["search", "--json", "--", words]).json();
    let name = |result: &Value| {
        let tool =
            result["tool"]["name"].as_str().map(|tool| format!("#{tool}")).unwrap_or_default();
        format!("{}{tool}", result["repository"].as_str().unwrap())
    };
    results.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn a_question_finds_the_tool_that_answers_it_and_any_text_is_a_query() {
    let server = Server::start();
    let user = server.admin().probing();
    let tracker = [
        ("list_issues", "Lists issues"),
        ("createIssue", "Opens a ticket"),
        ("create_branch", "Creates a branch"),
    ];
    user.publish(
        &Folder::with_tools("description = 'Work with GitHub'", &tracker),
        "acme/github:1.0.0",
    );
    let files = [("create_directory", "Creates a directory"), ("read_file", "Reads a file")];
    user.publish(
        &Folder::with_tools("description = 'Dateien öffnen'\ntags = ['storage']", &files),
        "acme/files:1.0.0",
    );
    user.publish(
        &Folder::with_tools("description = 'Repositories'", &[("log", "Shows commits")]),
        "acme/git:1.0.0",
    );

    assert_eq!(
        found(&user, "Which connector can create an issue?"),
        ["acme/mcp/github#createIssue", "acme/mcp/files#create_directory"]
    );
    assert_eq!(found(&user, "git"), ["acme/mcp/git", "acme/mcp/github"]);
    for words in
        ["storage", "OFFNEN", "\"storage", "storage*) NEAR(", "-storage:", "'; DROP storage --"]
    {
        assert_eq!(found(&user, words), ["acme/mcp/files"], "{words}");
    }
    for words in ["*", "\"\"", "日本語", "\u{1b}[2J", "ा", "\u{345}\u{345}", &"x ".repeat(5000)]
    {
        assert_eq!(found(&user, words), [""; 0]);
    }
    assert_eq!(
        server.anonymous().get("/api/v1/search?q=%00&offset=99").json()["results"],
        json!([])
    );
    user.publish(&Folder::with_tools("", &[]), "acme/after:1.0.0");
    assert_eq!(found(&user, "after"), ["acme/mcp/after"]);
    user.run(&["search", "ticket"]).ok().prints("tool createIssue: Opens a ticket");

    user.publish(&Folder::with_tools("", &[("blame", "")]), "acme/git:2.0.0");
    assert_eq!([found(&user, "commits").len(), found(&user, "blame").len()], [0, 1]);
    user.run(&["yank", "acme/git:2.0.0"]).ok();
    assert_eq!([found(&user, "commits").len(), found(&user, "blame").len()], [1, 0]);
    server
        .api()
        .delete(&format!(
            "/v2/acme/mcp/files/manifests/{}",
            user.text(&["show", "acme/files"], "digest")
        ))
        .is(202);
    assert_eq!(found(&user, "storage"), [""; 0]);
}

#[test]
fn a_word_that_very_many_tools_have_does_not_hide_the_best_of_them() {
    let server = Server::start();
    let publish = |name: &str, tools: Vec<Value>| {
        let config = json!({ "tools": tools }).to_string();
        let image = Image::new(
            ("application/vnd.mcpdepot.config.v1+json", &config),
            ("application/vnd.mcpdepot.code.v1.mcp", tar().file("server.py", "").gz()),
        );
        server.api().push(&format!("acme/mcp/{name}"), "1.0.0", &image).is(201);
        server.api().get("/api/v1/search").is(200);
    };
    let crowd = |text: &str, from: usize| {
        for n in from..from + 3 {
            publish(&format!("c{n}"), vec![json!({ "name": "other", "description": text }); 400]);
        }
    };
    crowd("Sends a query somewhere", 0);
    crowd("Knows a table somewhere", 3);
    publish("titled", vec![json!({ "name": "query" })]);
    publish("tableau", vec![json!({ "name": "draw" })]);
    publish("both", vec![json!({ "name": "sql", "description": "Query a table" })]);
    publish("rare", vec![json!({ "name": "connect", "description": "Speaks to Postgres" })]);
    crowd("Sends a query somewhere", 6);
    crowd("Knows a table somewhere", 9);

    let user = server.visitor();
    assert_eq!(found(&user, "query")[0], "acme/mcp/titled#query");
    // Only the two matches in a title may come before it.
    assert!(found(&user, "query table")[..3].contains(&"acme/mcp/both#sql".to_owned()));
    assert!(found(&user, "table").contains(&"acme/mcp/tableau".to_owned()));
    assert!(found(&user, "query postgres").contains(&"acme/mcp/rare#connect".to_owned()));
}

#[test]
fn what_came_by_a_mirror_a_cache_or_another_tool_is_found_too() {
    let (source, target) = (Server::start(), Server::start());
    source
        .admin()
        .probing()
        .publish(&Folder::with_tools("", &[("forecast", "")]), "acme/weather:1.0.0");
    let layer = tar().file("package.json", r#"{"description":"Tides and currents"}"#).gz();
    source
        .api()
        .push(
            "acme/mcp/sea",
            "latest",
            &Image::new(("application/json", "{}"), ("application/vnd.ollama.image.mcp", layer)),
        )
        .is(201);
    source.api().push("acme/tides-image", "latest", &Image::plain("not a connector")).is(201);
    target.admin().run(&["mirror", &source.host, &target.host]).ok();
    assert_eq!(found(&target.visitor(), "forecast"), ["acme/mcp/weather#forecast"]);
    assert_eq!(found(&target.visitor(), "tides"), ["acme/mcp/sea"]);

    let cache = Server::with("", &["--upstream", &source.host]);
    cache.visitor().pull("acme/weather");
    assert_eq!(found(&cache.visitor(), "forecast"), ["acme/mcp/weather#forecast"]);
}

#[test]
fn what_is_private_shows_only_to_its_readers() {
    let server = Server::start();
    let admin = server.admin();
    admin
        .run(&[
            "publish",
            Folder::server("description = 'Payroll'").arg(),
            "hr/pay:1.0.0",
            "--private",
        ])
        .ok();
    let (reader, stranger) = (server.add_user("reader"), server.add_user("stranger"));
    admin.run(&["namespace", "share", "hr", "reader", "--role", "reader"]).ok();
    let limited = admin.text(&["token", "create", "--namespace", "other"], "token");
    for (api, sees) in [
        (server.anonymous(), false),
        (server.api_as(&stranger), false),
        (server.api_as(&limited), false),
        (server.api_as(&reader), true),
    ] {
        for path in [
            "/api/v1/search?q=payroll",
            "/api/v1/search",
            "/",
            "/?q=payroll",
            "/connectors/hr",
            "/connectors/hr/mcp/pay",
            "/v0.1/servers",
            "/v0.1/servers/hr%2Fpay/versions",
        ] {
            assert_eq!(
                String::from_utf8_lossy(&api.get(path).body).contains("Payroll"),
                sees,
                "{path}"
            );
        }
        for (hidden, absent) in [
            ("/connectors/hr/mcp/pay", "/connectors/xx/mcp/pay"),
            ("/connectors/hr", "/connectors/xx"),
        ] {
            let [hidden, absent] = [hidden, absent]
                .map(|path| String::from_utf8(api.get(path).body).unwrap().replace("xx", "hr"));
            assert_eq!(hidden == absent, !sees);
        }
    }
}
