//! The pages for tokens, namespaces and the audit log, and what protects every form.

use crate::support::*;

#[test]
fn no_form_works_from_another_site_or_without_signing_in() {
    let server = Server::start();
    let image = Image::connector("");
    server.api().push("acme/mcp/a", "1.0.0", &image).is(201);
    server.add_user("eve");
    let (browser, digest) = (server.anonymous().signed_in(&server.token()), image.digest());
    let log = || server.api().get("/api/v1/admin/audit").json();
    let before = log();
    let fields = [
        ("tag", "1.0.0"),
        ("digest", &digest),
        ("reason", "x"),
        ("days", "1"),
        ("member", "eve"),
        ("role", "owner"),
    ];
    for (path, action) in [
        ("/tokens", "create"),
        ("/namespaces/acme", "set-role"),
        ("/connectors/acme/mcp/a", "revoke"),
        (&format!("/reviews/acme/mcp/a/{digest}"), "approve"),
    ] {
        let fields = [&fields[..], &[("action", action)]].concat();
        for (name, value) in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
        ] {
            browser
                .header(name, value)
                .submit(path, &fields)
                .is(403)
                .shows("came from another site");
        }
        server.anonymous().submit(path, &fields).is(401).shows("You have to sign in");
        browser.get(&format!("{path}?action={action}&days=1&member=eve&role=owner"));
    }
    assert_eq!(log(), before);
    for path in ["/tokens", "/namespaces", "/namespaces/acme", "/reviews", "/audit"] {
        server.anonymous().get(path).is(401).shows(&format!(r#"name="next" value="{path}""#));
        let back =
            server.anonymous().submit("/login", &[("token", &server.token()), ("next", path)]);
        assert_eq!(back.header("location"), path);
    }
}

#[test]
fn a_token_is_created_shown_once_and_revoked() {
    let server = Server::start();
    let browser = server.anonymous().signed_in(&server.add_user("ada"));
    let create = |namespaces| {
        let fields = [
            ("action", "create"),
            ("name", "<i>laptop"),
            ("days", "30"),
            ("allow", "pull"),
            ("allow", "push"),
            ("namespaces", namespaces),
        ];
        browser.submit("/tokens", &fields)
    };
    create("a/b").is(400).shows("A namespace is not valid").shows(r#"value="a/b""#).lacks("<i>");
    let html = String::from_utf8(create("acme, hr").is(200).lacks("<i>").body).unwrap();
    let token = html.split(r#"class="command"><code>"#).nth(1).unwrap().split('<').next().unwrap();
    let made = server.api_as(token).get("/api/v1/whoami").is(200).json()["token"].take();
    assert_eq!(made["scope"], json!({ "namespaces": ["acme", "hr"], "actions": ["pull", "push"] }));
    assert!(made["expires_at"].is_string());
    browser.get("/tokens").shows("2 tokens").lacks(token);

    let limited = server.anonymous().signed_in(token);
    limited
        .submit("/tokens", &[("action", "create"), ("days", "never")])
        .is(403)
        .shows("not limited");
    let revoke = [("action", "revoke"), ("id", made["id"].as_str().unwrap())];
    server.anonymous().signed_in(&server.add_user("eve")).submit("/tokens", &revoke).is(404);
    browser.submit("/tokens", &revoke).is(303);
    server.api_as(token).get("/api/v1/whoami").is(401);
}

#[test]
fn an_owner_manages_members_publishers_and_keys_and_a_member_only_sees_them() {
    let server = Server::with("ci_issuers = ['github', 'https://ci.example']", &[]);
    let [ada, bob, eve] = ["ada", "bob", "eve"].map(|name| server.add_user(name));
    let user = server.user_with(&ada);
    user.run(&["namespace", "set", "acme", "--private"]).ok();
    let [owner, member, stranger] =
        [ada, bob, eve].map(|token| server.anonymous().signed_in(&token));
    let page = "/namespaces/acme";
    let role = |kind, name, role| {
        [("action", "set-role"), ("kind", kind), ("member", name), ("role", role)]
    };

    owner.submit(page, &role("user", " bob ", "reader")).is(303);
    owner.submit(page, &role("group", "Site Ops", "publisher")).is(303);
    owner
        .submit(page, &role("user", "nobody", "reader"))
        .is(404)
        .shows("no user nobody")
        .shows("Members");
    owner.submit(page, &role("user", "ada", "reader")).is(409).shows("the last owner");
    member.submit(page, &role("user", "bob", "owner")).is(403);
    member.get("/namespaces").shows(page);
    member.get(page).shows("Site Ops").lacks("Remove").lacks("Trusted publishers");
    stranger.get(page).is(404);

    let github = [
        ("action", "add-publisher"),
        ("system", "github"),
        ("repository", "acme/wiki"),
        ("workflow", "release.yml"),
    ];
    let other = [
        ("action", "add-publisher"),
        ("issuer", "https://ci.example"),
        ("claims", "sub = wiki\r\n\r\nref=main"),
    ];
    for fields in [&github[..], &other] {
        owner.submit(page, fields).is(303);
    }
    user.run(&[
        "namespace",
        "publisher",
        "add",
        "acme",
        "--github",
        "acme/wiki",
        "--workflow",
        "release.yml",
    ])
    .ok();
    let publishers = user.json(&["namespace", "publisher", "list", "acme"]);
    assert_eq!(publishers.as_array().unwrap().len(), 2);
    assert_eq!(publishers[0]["claims"], json!({ "sub": "wiki", "ref": "main" }));
    owner
        .submit(
            page,
            &[("action", "remove-publisher"), ("id", publishers[0]["id"].as_str().unwrap())],
        )
        .is(303);
    owner.get(page).shows("repository=acme/wiki").lacks("sub=wiki");

    let [private, public] =
        user.keygen("k").map(|file| std::fs::read_to_string(user.home.join(&file)).unwrap());
    let add_key = |text: &str| {
        owner.submit(page, &[("action", "add-key"), ("name", "release"), ("key", text)])
    };
    add_key(&private).is(400).shows("This is a private key").lacks("BEGIN PRIVATE");
    add_key(&public.replace('\n', "\r\n")).is(303);
    member.get(page).shows("sha256:");

    owner.submit(page, &[("action", "remove-member"), ("kind", "user"), ("member", "bob")]).is(303);
    member.get(page).is(404);
}

#[test]
fn an_administrator_pages_through_the_audit_log_and_filters_it() {
    let server = Server::start();
    let ada = server.add_user("ada");
    server.api_as(&ada).push("early/mcp/a", "1.0.0", &Image::connector("")).is(201);
    for number in 0..51 {
        server.add_user(&format!("user{number}"));
    }
    let browser = server.anonymous().signed_in(&server.token());
    let html = String::from_utf8(browser.get("/audit").lacks("early/mcp/a").body).unwrap();
    let older = html.split(r#"rel="next" href=""#).nth(1).unwrap().split('"').next().unwrap();
    let older = older.replace("&#38;", "&").replace("&amp;", "&");
    browser.get(&format!("/audit{older}")).shows("early/mcp/a").lacks("user50");
    for filter in ["user=ada&namespace=", "namespace=early", "action=tag"] {
        browser.get(&format!("/audit?{filter}")).shows("early/mcp/a").lacks("user50");
    }
    server.anonymous().signed_in(&ada).get("/audit").is(403).lacks("Audit log</a>");
}

#[test]
fn each_editors_command_works_and_writes_the_kind_of_entry_that_the_page_shows() {
    let server = Server::start();
    server.admin().publish(&Folder::server("env.TEAM.required = true"), "acme/a:1.0.0");
    let html = String::from_utf8(server.anonymous().get("/connectors/acme/a").body).unwrap();
    let editors = Vec::from_iter(html.split(r#"class="editor""#).skip(1));
    assert_eq!(editors.len(), 9);
    for editor in editors {
        let text = |rest: &str| {
            rest.split('<').next().unwrap().replace("&#34;", "\"").replace("&#38;", "&")
        };
        let copied = Vec::from_iter(editor.split(r#"class="command"><code>"#).skip(1).map(text));
        let user = server.visitor();
        for command in copied[0].split(" && ") {
            user.run(&Vec::from_iter(command.split(' ').skip(1))).ok();
        }
        let parse =
            |text: &str| serde_json::from_str::<Value>(text).ok().or(toml::from_str(text).ok());
        let entry = parse(&copied[1]).unwrap();
        let (key, servers) = entry.as_object().unwrap().iter().next().unwrap();
        assert_eq!(
            servers["a"]["args"],
            json!(["run", format!("{}/acme/mcp/a:1.0.0", server.host), "--env", "TEAM=VALUE"])
        );
        let files = snapshot(user.home.join(""))
            .into_keys()
            .filter_map(|name| std::fs::read_to_string(user.home.join(&name)).ok());
        let written = files.filter_map(|text| parse(&text)).find(|file| file[key]["a"].is_object());
        assert_eq!(written.unwrap()[key]["a"]["type"], servers["a"]["type"], "{}", copied[0]);
    }
    server
        .visitor()
        .run(&["add", "acme/a", "--env", "TEAM=x"])
        .ok()
        .says("makes your home folder a project");
}
