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

/// Publishes a connector that has this description and these tools.
fn publish(server: &Server, name: &str, description: &str, tools: &[(&str, &str)]) {
    server.api().push(name, "1.0.0", &Image::with_tools(description, tools)).is(201);
}

#[test]
fn words_are_found_as_people_type_them() {
    let server = Server::start();
    let files = [("create_directory", "Creates a directory"), ("read_file", "Reads a file")];
    publish(&server, "acme/mcp/disk", "Works with the filesystem", &files);
    publish(&server, "acme/mcp/video", "Transcripts from YouTube", &[]);
    publish(&server, "acme/mcp/cloud", "Tells you about buckets", &[("s3Upload", "")]);
    publish(&server, "acme/mcp/notes", "A memory for a calendar", &[("find", "使用必应搜索网页")]);
    let user = server.visitor();
    for (words, expected) in [
        ("filesytem", "acme/mcp/disk"),
        ("vilesystem", "acme/mcp/disk"),
        ("calender", "acme/mcp/notes"),
        ("trnascripts", "acme/mcp/video"),
        ("directoreis", "acme/mcp/disk#create_directory"),
        ("transcr", "acme/mcp/video"),
        ("YouTube", "acme/mcp/video"),
        ("youtube", "acme/mcp/video"),
        ("upload", "acme/mcp/cloud#s3Upload"),
        ("readFile", "acme/mcp/disk#read_file"),
        ("make a folder", "acme/mcp/disk#create_directory"),
        ("remember things about me", "acme/mcp/notes"),
        ("搜索", "acme/mcp/notes#find"),
    ] {
        assert_eq!(found(&user, words), [expected], "{words}");
    }
    for words in ["you", "s4", "reed"] {
        assert_eq!(found(&user, words), [""; 0], "{words}");
    }
}

#[test]
fn a_result_has_its_three_best_tools_and_deprecated_ones_come_last() {
    let server = Server::start();
    let tools = [
        ("read_file", "Reads a file. DEPRECATED: use read_text_file."),
        ("list", "Lists a directory"),
        ("read_text_file", "Reads a file as text"),
        ("read_media_file", "Reads an image file or an audio file, and returns it in base64"),
    ];
    publish(&server, "acme/mcp/files", "", &tools);
    let results = server.visitor().json(&["search", "read", "a", "file"]);
    let tools = results[0]["matching_tools"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(tools.map(|tool| json!([tool["name"], tool["deprecated"]]))),
        json!([["read_text_file", false], ["read_media_file", false], ["read_file", true]])
    );
    server.visitor().run(&["search", "read"]).ok().prints("tool read_file (deprecated): Reads");
    server.anonymous().get("/?q=read").shows("read_media_file").shows(">deprecated<");
}

#[test]
fn filters_narrow_a_search_and_a_list() {
    let server = Server::start();
    let user = server.admin();
    user.publish(&Folder::server("description = 'Wiki'"), "acme/open:1.0.0");
    user.publish(&Folder::server("description = 'Wiki'\n[permissions]"), "acme/shut:1.0.0");
    let remote =
        json!({ "description": "Wiki", "remote": { "url": ["https://wiki.example/mcp"] } });
    server.api().push("other/mcp/far", "1.0.0", &Image::with_config(&remote, "")).is(201);
    for (flags, query, expected) in [
        (&["--namespace", "other"][..], "namespace=Other", &["other/mcp/far"][..]),
        (&["--remote"], "kind=remote", &["other/mcp/far"]),
        (&["--local"], "kind=local&namespace=", &["acme/mcp/open", "acme/mcp/shut"]),
        (&["--confined"], "confined=true&kind=", &["acme/mcp/shut"]),
        (&["--confined", "--namespace", "other"], "confined=true&namespace=other", &[]),
    ] {
        for words in ["", "wiki"] {
            let results = user.json(&[&["search", words], flags].concat());
            let names = results.as_array().unwrap().iter().map(|found| &found["repository"]);
            assert_eq!(Vec::from_iter(names), expected, "{flags:?}");
            assert_eq!(page(&server, &format!("/?q={words}&{query}")).0, expected, "{query}");
        }
    }
    server.anonymous().get("/?q=&kind=far").is(400).shows("The kind is not valid");
}

/// The connectors on a list's page, and the paths of the previous page and the next one.
fn page(server: &Server, path: &str) -> (Vec<String>, [Option<String>; 2]) {
    let html = String::from_utf8(server.anonymous().get(path).is(200).body).unwrap();
    let links = |start: &str| {
        let target = |rest: &str| rest.split('"').next().unwrap().replace("&#38;", "&");
        Vec::from_iter(html.split(start).skip(1).map(target))
    };
    let link =
        |rel| links(&format!(r#"rel="{rel}" href=""#)).pop().map(|query| format!("/{query}"));
    (links(r#"<a href="/connectors/"#), ["prev", "next"].map(link))
}

#[test]
fn the_next_page_neither_repeats_nor_skips_a_connector_when_the_list_changes() {
    let server = Server::start();
    let name = |number: usize| format!("acme/mcp/c{number}");
    (20..55).for_each(|number| publish(&server, &name(number), "Wiki", &[]));
    for (words, added) in [("", 11), ("wiki", 10)] {
        let (first, [_, next]) = page(&server, &format!("/?q={words}"));
        publish(&server, &name(added), "Wiki", &[]);
        let (second, [previous, last]) = page(&server, &next.unwrap());
        let total = first.len() + second.len();
        assert_eq!(
            [&first[..], &second].concat()[total - 35..],
            Vec::from_iter((20..55).map(name))
        );
        assert_eq!((page(&server, &previous.unwrap()).0, last), (first, None));
    }
    let before = server.anonymous().get(&format!("/api/v1/search?before={}", name(11))).json();
    assert_eq!(before["results"].as_array().unwrap().len(), 1);
    let next = page(&server, "/?q=").1[1].clone().unwrap();
    server.anonymous().get(&next).shows("Connectors 31 to 37 of 37");
    server.api().delete(&format!("/v2/{}/manifests/1.0.0", name(47))).is(202);
    assert_eq!(page(&server, &next).0[0], name(48));
}

#[test]
fn a_private_connector_has_no_effect_on_what_a_stranger_finds() {
    let server = Server::start();
    publish(&server, "acme/mcp/git", "Finds a merge", &[]);
    server.admin().run(&["namespace", "set", "hr", "--private"]).ok();
    publish(&server, "hr/mcp/plans", "The mergo project", &[]);
    assert_eq!(found(&server.admin(), "mergo"), ["hr/mcp/plans"]);
    // If the word counted as known, it would not be corrected, and that would give it away.
    assert_eq!(found(&server.visitor(), "mergo"), ["acme/mcp/git"]);
    assert_eq!(server.anonymous().get("/api/v1/search").json()["total"], 1);
}

#[test]
fn only_so_many_different_words_of_a_connector_are_indexed_and_names_come_first() {
    let server = Server::start();
    let text =
        |tool: usize| Vec::from_iter((0..250).map(|word| format!("t{tool}x{word}"))).join(" ");
    let tools = Vec::from_iter((10..30).map(|tool| (format!("name{tool}"), text(tool))));
    publish(&server, "acme/mcp/a", "", &Vec::from_iter(tools.iter().map(|(a, b)| (&**a, &**b))));
    let counts = ["t10x249", "t29x249", "name29"].map(|word| found(&server.visitor(), word).len());
    assert_eq!(counts, [1, 0, 1]);
}

#[test]
fn the_tools_of_a_later_variant_are_found_if_the_first_was_not_probed() {
    let server = Server::start();
    let variants = [
        ("darwin", Image::with_config(&json!({}), "")),
        ("linux", Image::with_tools("", &[("zebra", "")])),
    ];
    let children = variants.map(|(os, image)| {
        server.api().push("acme/mcp/a", &image.digest(), &image).is(201);
        let mut child = image.descriptor();
        child["platform"] = json!({ "os": os, "architecture": "amd64" });
        child
    });
    server.api().push("acme/mcp/a", "1.0.0", &Image::index(&children)).is(201);
    assert_eq!(found(&server.visitor(), "zebra"), ["acme/mcp/a#zebra"]);
}

#[test]
fn a_word_that_very_many_tools_have_does_not_hide_the_best_of_them() {
    let server = Server::start();
    let publish = |name: &str, tools: Vec<Value>| {
        let image = Image::with_config(&json!({ "tools": tools }), "");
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

#[test]
fn a_search_model_that_cannot_be_used_stops_the_start_and_says_why() {
    let operator = User::new().with("HF_ENDPOINT", &format!("http://{}", free_address()));
    for (folder, config) in [("roberta", r#"{"model_type":"roberta"}"#), ("broken", "{")] {
        for file in ["config.json", "tokenizer.json", "model.safetensors"] {
            operator.home.write(&format!("{folder}/{file}"), config);
        }
    }
    operator.home.write("onnx/config.json", "{}");
    operator.home.write("data/models/partial/model.safetensors", "left by a crash");
    for (model, cause) in [
        ("./missing", "there is no such folder, and it is not a name such as OWNER/MODEL"),
        ("acme/model@../..", "it is not a name such as OWNER/MODEL"),
        ("acme/model", "it cannot be downloaded from http://127."),
        ("roberta", r#"its type is "roberta", and only "bert" is supported"#),
        ("broken", "its config.json is not valid"),
        ("onnx", "tokenizer.json"),
    ] {
        let serve = ["serve", "--listen", "127.0.0.1:0", "--data", "data", "--search-model", model];
        operator.run(&serve).fails(&format!("cannot use the search model {model}")).says(cause);
    }
    operator
        .home
        .write("broken/server.toml", "listen = '127.0.0.1:0'\nsearch_model = '../roberta'");
    operator.run(&["serve", "--config", "broken/server.toml"]).fails("its type is");
    let entries = std::fs::read_dir(operator.home.join("data/models")).unwrap();
    assert_eq!(entries.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(), 0);
}
