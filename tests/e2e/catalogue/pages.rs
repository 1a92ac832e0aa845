//! The web pages, as HTML.

use crate::support::*;

#[track_caller]
fn page(api: &Api, path: &str, has: &[&str]) -> String {
    let answer = api.get(path).is(200);
    assert!(answer.header("content-security-policy").starts_with("default-src 'none'"));
    let html = String::from_utf8(answer.body).unwrap();
    has.iter().for_each(|text| assert!(html.contains(text), "{text:?} is not in:\n{html}"));
    html
}

#[test]
fn a_connectors_page_tells_all_that_there_is_to_know() {
    let server = Server::start();
    let (user, web) = (server.admin().probing(), server.anonymous());
    page(&web, "/", &["Nothing has been published", "mcpdepot publish recipe:github"]);
    let about = "description = 'The wiki'\nenv.KEY = { secret = true, required = true }\npermissions.read = ['~/notes']";
    user.publish(&Folder::with_tools(about, &[("find", "Finds a page")]), "acme/wiki:1.0.0");
    let tools = [("find", "Finds anything"), ("wipe", "Deletes all\nsafe: true")];
    let (newer, [key, _]) = (Folder::with_tools(about, &tools), user.keygen("k"));
    newer.write("README.md", "# Wiki\n\n| a |\n|---|\n| **b** |");
    user.run(&[
        "publish",
        newer.arg(),
        "acme/wiki:1.1.0",
        "--sign",
        &key,
        "--platform",
        &format!("{0}/amd64,{0}/arm64", std::env::consts::OS),
    ])
    .ok();
    user.run(&["yank", "acme/wiki:1.0.0", "--reason", "leaks"]).ok();
    for _ in 0..2 {
        server.visitor().pull("acme/wiki");
    }

    let name = format!("{}/acme/mcp/wiki:1.1.0", server.host);
    let has = [
        "The wiki",
        "<td><strong>b</strong></td>",
        &format!("mcpdepot add {name}"),
        &format!("mcpdepot secret set {name} KEY"),
        "Finds anything",
        "<code>title</code>",
        "read ${home}/notes",
        "/arm64</div>",
        "signed, unverified",
        "by admin",
        "yanked",
        "2 times",
    ];
    let html = page(&web, "/connectors/acme/mcp/wiki", &has);
    let selected: Vec<_> = html.split("<option selected>").skip(1).map(|rest| &rest[..5]).collect();
    assert_eq!(selected, ["1.0.0", "1.1.0"]);
    page(&web, "/connectors/acme/mcp/wiki?version=1.0.0", &["Finds a page", "leaks"]);
    page(
        &web,
        "/connectors/acme/mcp/wiki?from=1.0.0&version=1.1.0",
        &[
            "- Finds <mark>a page</mark>",
            "+ Finds <mark>anything</mark>",
            "+ description: Deletes all",
            "+ | safe: true",
            "+ file README.md",
            "1.0.0 has been yanked",
        ],
    );
    page(&web, "/", &["Just published", "Most pulled", "2 pulls"]);
    page(&web, "/connectors/acme", &["The wiki"]);
    page(&web, "/?q=anything", &["<code>find</code>"]);
    web.get("/connectors/acme/mcp/wiki?version=9.0.0").is(404);
}

#[test]
fn what_a_publisher_wrote_stays_text() {
    let server = Server::start();
    let (digest, web) =
        (server.admin().probing().publish(&Folder::hostile(), "evil/x:1.0.0"), server.anonymous());
    for path in ["/", "/?q=alert", "/?q=%22%3E%3Cscript%3Ealert(1)", "/connectors/evil/mcp/x"] {
        let html = page(&web, path, &["alert(1)"]);
        for danger in [
            "<script>",
            "<img src=x",
            "javascript:",
            "<iframe",
            "127.0.0.1:9/",
            "onclick",
            "position:fixed",
            "/logout",
        ] {
            assert!(!html.contains(danger), "{danger} in {path}");
        }
        assert_eq!(html.matches("</main>").count(), 1);
    }
    let icon = web.get(&format!("/icons/evil/mcp/x/{digest}")).is(200);
    assert!(icon.header("content-security-policy").contains("sandbox"));

    let deep = Folder::server("");
    deep.write("README.md", "<div>".repeat(50_000));
    server.admin().publish(&deep, "evil/deep:1.0.0");
    page(&web, "/connectors/evil/mcp/deep", &["<pre>&lt;div&gt;"]);
}

#[test]
fn a_sign_in_shows_private_pages_until_its_token_ends_and_is_good_for_nothing_else() {
    let server = Server::with("", &["--private"]);
    server.admin().publish(
        &Folder::server("description = 'Payroll'\nenv.TEAM.required = true"),
        "hr/pay:1.0.0",
    );
    let token = server.api().post("/api/v1/tokens", json!({})).is(200);
    let sign_in = |api: &Api, token: &str| {
        api.send("POST", "/login", format!("token=+{token}&next=//evil.example").into_bytes())
    };
    let web = server.anonymous();
    assert!(
        String::from_utf8(web.get("/connectors/hr/mcp/pay").is(401).body)
            .unwrap()
            .contains("This registry is private")
    );
    sign_in(&web, "wrong").is(401);
    sign_in(&web.header("origin", "http://evil.example"), &token.text("token")).is(403);

    let answer = sign_in(&web, &token.text("token")).is(303);
    let cookie = answer.header("set-cookie");
    assert!(
        answer.header("location") == "/"
            && cookie.contains("HttpOnly")
            && !cookie.contains(&token.text("token"))
    );
    let pair = cookie.split(';').next().unwrap();
    let browser = web.header("cookie", &format!("other=1; {pair}"));
    page(
        &browser,
        "/connectors/hr/mcp/pay",
        &["Payroll", "Sign out", "mcpdepot login", "1.0.0 --env TEAM=VALUE"],
    );
    for api in [&browser, &server.api_as(pair.split_once('=').unwrap().1)] {
        for path in ["/api/v1/whoami", "/v2/hr/mcp/pay/tags/list", "/v0.1/servers"] {
            api.get(path).is(401);
        }
    }
    server.api().delete(&format!("/api/v1/tokens/{}", token.text("id"))).is(200);
    browser.get("/").is(401);
}

#[test]
fn yanked_content_is_marked_under_any_tag_is_not_new_and_is_found_last() {
    let server = Server::start();
    let (user, web, bad) =
        (server.admin(), server.anonymous(), Folder::server("description = 'wiki'"));
    user.publish(&Folder::server("description = 'Notes in a wiki'"), "acme/notes:1.0.0");
    let digest = user.publish(&bad, "acme/wiki:1.0.0");
    let manifest = server.api().manifest("acme/mcp/wiki", &digest).is(200);
    let kind = server.api().header("content-type", &manifest.header("content-type"));
    kind.send("PUT", "/v2/acme/mcp/wiki/manifests/dev", manifest.body).is(201);
    user.run(&["yank", "acme/wiki:1.0.0", "--reason", "leaks"]).ok();

    page(&web, "/connectors/acme/mcp/wiki?version=dev", &["has been yanked", "leaks"]);
    let front = page(&web, "/", &["acme/mcp/notes"]);
    assert!(!front.split("Most pulled").next().unwrap().contains("acme/mcp/wiki"));
    for (offset, name) in ["acme/mcp/notes", "acme/mcp/wiki"].into_iter().enumerate() {
        let found = web.get(&format!("/api/v1/search?q=wiki&limit=1&offset={offset}")).json();
        assert_eq!(found["results"][0]["repository"], name);
    }
}

fn configured(config: &Value) -> Image {
    let code = ("application/vnd.mcpdepot.code.v1.mcp", tar().file("a", "").gz());
    Image::new(("application/vnd.mcpdepot.config.v1+json", &config.to_string()), code)
}

#[test]
fn the_page_agrees_with_show_and_claims_no_more_than_was_recorded() {
    let server = Server::start();
    let config = json!({
        "run": { "command": ["wiki"], "args": [["--stdio"]] },
        "prompts": [{ "name": "summarize" }],
        "resources": [{ "name": "pages" }],
        "tools": [
            { "name": "named" },
            { "name": "either", "inputSchema": { "oneOf": [{ "required": ["path"] }] } },
            { "name": "plain", "inputSchema": { "type": "object" } },
        ],
    });
    server.api().push("acme/mcp/a", "1.0.0", &configured(&config)).is(201);
    let has = ["were not recorded", "follow this schema"];
    let html = page(&server.anonymous(), "/connectors/acme/mcp/a", &has);
    assert_eq!(html.matches("It takes no parameters").count(), 1);
    let shown = server.visitor().run(&["show", "acme/a"]).ok().stdout;
    for label in ["Size", "Starts", "Prompts", "Resources"] {
        let value = shown.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
        assert!(html.contains(&format!("<dt>{label}</dt><dd>{value}</dd>")), "{label} {value}");
    }
}

#[test]
fn every_variant_counts_for_the_badge_and_in_a_comparison_and_can_be_chosen() {
    let server = Server::start();
    let (api, web) = (server.api(), server.anonymous());
    let variant = |os: &str, config: Value| {
        let image = configured(&config);
        api.push("acme/mcp/a", &image.digest(), &image).is(201);
        let mut descriptor = image.descriptor();
        descriptor["platform"] = json!({ "os": os, "architecture": "arm64" });
        descriptor
    };
    let (run, tools) = (json!({ "command": ["a"] }), json!([{ "name": "find" }]));
    let unprobed = variant("darwin", json!({ "run": run, "permissions": {} }));
    let confined = variant("linux", json!({ "run": run, "permissions": {}, "tools": tools }));
    let unconfined = variant("linux", json!({ "run": run, "tools": tools }));
    api.push("acme/mcp/a", "1.0.0", &Image::index(&[unprobed.clone(), confined])).is(201);
    api.push("acme/mcp/a", "1.1.0", &Image::index(&[unprobed, unconfined])).is(201);

    let (path, badge) = ("/connectors/acme/mcp/a?version=", ">confined</span>");
    page(&web, &format!("{path}1.0.0"), &[badge, "<code>find</code>"]);
    let warning = "On linux/arm64, it runs unconfined";
    let chosen =
        page(&web, &format!("{path}1.1.0&platform=darwin/arm64"), &[warning, "was not recorded"]);
    assert!(!chosen.contains(badge));
    let has =
        ["On linux/arm64</h2>", "It no longer runs confined", r#""warn">+ permission unconfined"#];
    assert!(!page(&web, &format!("{path}1.1.0&from=1.0.0"), &has).contains("darwin"));
    web.get(&format!("{path}1.1.0&platform=plan9")).is(404);

    let (user, diff) = (server.visitor(), ["diff", "acme/a:1.0.0", "acme/a:1.1.0"]);
    let on = |platform, command: &[&str]| user.run(&[command, &["--platform", platform]].concat());
    for command in [&diff[..], &["show", "acme/a:1.1.0"]] {
        user.run(command).ok().says("`--platform` chooses another");
        on("windows/amd64", command).fails("no variant for windows/amd64");
    }
    on("linux/arm64", &diff).ok().prints("+ permission unconfined");
    on("darwin/arm64", &diff).ok().says("do not differ");
    on("linux/arm64", &["show", "acme/a:1.1.0"]).ok().prints("all your files");
    on("darwin/arm64", &["show", "acme/a:1.1.0"]).ok().prints("no network");

    // With no variant of its own, a platform gets the one for any platform.
    let for_any = configured(&json!({ "run": run, "tools": tools }));
    api.push("acme/mcp/a", "1.2.0", &for_any).is(201);
    let html = page(&web, &format!("{path}1.2.0&from=1.0.0"), &["linux/arm64</h2>"]);
    assert!(html.split("linux/arm64</h2>").nth(1).unwrap().contains("It no longer runs confined"));
}

#[test]
fn a_readme_keeps_its_links_tasks_and_alerts_and_shows_what_is_missing() {
    let (server, folder) = (Server::start(), Folder::server(""));
    let readme = "[Go](#set-up-it) ![Logo](a.png) <img src=b.png>\n\n## Set up `it`!\n\n- [x] done\n\n\
                  > [!WARNING]\n> Careful\n\n<h2 id=tools>Forged</h2>\n\n";
    folder.write("README.md", readme.to_owned() + &"word ".repeat(60_000));
    server.admin().publish(&folder, "acme/a:1.0.0");
    let has = [
        r##"href="#readme-set-up-it""##,
        r#"<h4 id="readme-set-up-it">"#,
        "[image: Logo] [image]",
        "☑ done",
        "<strong>Warning</strong>",
        "The README is cut off",
    ];
    assert!(!page(&server.anonymous(), "/connectors/acme/mcp/a", &has).contains("Forged</h2>"));
}

#[test]
fn an_address_as_people_type_it_leads_to_its_page_or_to_an_error_that_fits() {
    let server = Server::start();
    server.api().push("acme/mcp/files", "1.0.0", &Image::connector("x")).is(201);
    let web = server.anonymous();
    page(&web, "/connectors/Acme", &["acme/mcp/files", "1 connector<"]);
    page(&web, "/connectors/Acme/Files", &["mcpdepot pull"]);
    for (path, status, says, may_be_private) in [
        ("/?q=&page=abc", 400, "has to be a number", false),
        ("/?q=&page=2", 404, "the list has only 1 connector", false),
        ("/connectors/acme?page=2", 404, "the list has only 1 connector", false),
        ("/connectors/acme/files?version=2.0.0", 404, "no version 2.0.0", false),
        ("/connectors/other", 404, "no such namespace", true),
        ("/connectors/acme/other", 404, "404", true),
    ] {
        let html = String::from_utf8(web.get(path).is(status).shows(says).body).unwrap();
        assert_eq!(html.contains("If it is private"), may_be_private, "{path}");
    }
}
