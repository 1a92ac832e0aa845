//! Signing in through an identity provider, from the command line and on the web pages.

use std::process::Stdio;

use crate::support::*;

fn stage(more: &str) -> (FakeIssuer, Server) {
    let issuer = FakeIssuer::start();
    issuer.set_person("1", json!({ "preferred_username": "Ada@example.com", "groups": ["eng"] }));
    let server = Server::with(&(issuer.settings() + more), &[]);
    (issuer, server)
}

fn saved_login(user: &User) -> Value {
    let file = std::fs::read(user.state("credentials.json")).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    file["registries"].as_object().unwrap().values().next().unwrap().clone()
}

#[test]
fn the_first_sign_in_makes_an_account_that_is_known_by_its_subject() {
    let (issuer, server) = stage("");
    let whoami = issuer.log_in(&server, "1").json(&["whoami"]);
    assert_eq!((&whoami["user"], &whoami["groups"]), (&json!("ada"), &json!(["eng"])));

    issuer.set_person("1", json!({ "preferred_username": "renamed" }));
    assert_eq!(issuer.log_in(&server, "1").text(&["whoami"], "user"), "ada");
    let users = server.api().get("/api/v1/admin/users").json();
    assert_eq!(users.as_array().unwrap().len(), 2);
    assert_eq!(users[0]["identity"]["subject"], "1");
}

#[test]
fn a_matching_name_takes_over_no_account_until_an_administrator_links_the_two() {
    let (issuer, server) = stage("");
    let (admin, old) = (server.admin(), server.user_with(&server.add_user("ada")));
    old.run(&["namespace", "set", "old", "--private"]).ok();
    issuer.set_person("2", json!({ "preferred_username": "admin" }));
    let impostor = issuer.log_in(&server, "2").json(&["whoami"]);
    assert_eq!((&impostor["user"], &impostor["admin"]), (&json!("admin-2"), &json!(false)));

    let new = issuer.log_in(&server, "1");
    assert_eq!(new.text(&["whoami"], "user"), "ada-2");
    new.run(&["namespace", "show", "old"]).fails("no such namespace");
    new.run(&["namespace", "set", "new", "--private"]).ok();

    admin.run(&["admin", "user", "link", "admin", "--from", "ada-2"]).fails("cannot be linked");
    admin.run(&["admin", "user", "link", "ada", "--from", "ada-2"]).ok();
    admin.run(&["admin", "user", "link", "ada", "--subject", "2"]).fails("already linked");
    new.run(&["whoami"]).fails("mcpdepot login");
    let linked = issuer.log_in(&server, "1");
    linked.run(&["whoami"]).ok().prints("old (owner)").prints("new (owner)").prints("eng");

    admin.run(&["admin", "user", "unlink", "ada"]).ok();
    linked.run(&["whoami"]).fails("revoked");
    assert_eq!(old.json(&["whoami"])["groups"], json!([]));
    admin.run(&["admin", "user", "link", "ada", "--subject", "1"]).ok().prints("never signed in");
    assert_eq!(issuer.log_in(&server, "1").text(&["whoami"], "user"), "ada");
}

#[test]
fn the_browser_is_used_only_when_there_is_a_provider_and_no_other_way_is_chosen() {
    let (_issuer, server) = stage("");
    let (user, token) = (server.visitor(), server.add_user("bob"));
    for flags in [&[][..], &["--no-browser"], &["--username", "bob"], &["--with-token"]] {
        user.run_with_input(&[&["login"], flags].concat(), &token).ok().prints("as bob");
    }
    user.run(&["login", "--username", "bob"]).fails("no secret was given");
    user.run_with_input(&["login"], "\n").fails("no secret was given");
    user.run(&["login", "--key", "--username", "bob"]).fails("waiting for an administrator");
    Server::start().visitor().run(&["login", "--no-browser"]).fails("no secret was given");

    // Over SSH, standard input is often a pipe that stays open.
    let mut over_ssh = user.command(&["login"]);
    over_ssh
        .env("SSH_CONNECTION", "192.0.2.1 1 192.0.2.2 22")
        .env_remove("BROWSER")
        .stdin(Stdio::piped());
    let login = PendingLogin::of(over_ssh);
    assert_eq!(login.page, format!("{}/login/device", server.url));
    Browser::signed_in(&server, "1").confirm(&login.code.to_lowercase().replace('-', "+")).is(200);
    login.finish().ok().prints("as ada");
}

#[test]
fn a_code_is_confirmed_once_on_our_own_page_by_someone_whom_the_provider_signed_in() {
    let issuer = FakeIssuer::start();
    issuer.set_person("1", json!({}));
    let server = Server::with(&issuer.settings(), &["--trusted-proxy", "127.0.0.1"]);
    let (web, browser) = (server.anonymous(), Browser::signed_in(&server, "1"));
    let begun = web.post("/api/v1/login/device", json!({})).is(200);
    let (code, secret) =
        (begun.text("user_code"), json!({ "device_code": begun.text("device_code") }));
    let collect = || web.post("/api/v1/login/device/token", secret.clone());

    let page = format!("/login/device?code={code}");
    assert!(web.get(&page).is(303).header("location").contains("/login/provider?next="));
    browser.0.get(&page).is(200).shows(&code);
    let elsewhere = browser.0.header("x-forwarded-for", "192.0.2.1").get(&page).is(200);
    elsewhere.shows(r#"value="""#);

    let with_token = web.send("POST", "/login", format!("token={}", server.token())).is(303);
    Browser::with_cookie_of(&server, &with_token).confirm(&code).is(403);
    Browser(web.clone()).confirm(&code).is(401).shows("You have to sign in");
    Browser(browser.0.header("origin", "http://evil.example")).confirm(&code).is(403);
    browser.confirm("BBBB-BBBB").is(400).shows("code is wrong");
    assert_eq!(collect().is(200).json(), Value::Null);

    browser.confirm(&code).is(200);
    browser.confirm(&code).is(400);
    assert_eq!(collect().is(200).text("user"), "user");
    collect().is(401);
}

#[test]
fn an_answer_counts_only_in_the_browser_that_asked_and_only_with_a_sound_id_token() {
    let (issuer, server) = stage("");
    let ((first, callback), (second, _)) =
        (Browser::coming_back(&server, "1"), Browser::coming_back(&server, "1"));
    for other in [&server.anonymous(), &second.0] {
        other.get(&callback).is(400).shows("another browser");
    }
    let denied = callback.replace("code=", "error=access_denied&error_description=<b>No&x=");
    first.0.get(&denied).is(403).shows("did not sign you in: &#60;b&#62;No");
    first.0.get(&callback).is(303);
    first.0.get(&callback).is(502).shows("invalid_grant");

    for (claims, cause) in [
        (json!({ "nonce": "other" }), "nonce"),
        (json!({ "aud": "another-client" }), "audience"),
        (json!({ "iss": "https://evil.example" }), "issuer"),
        (json!({ "exp": 1 }), "expired"),
    ] {
        issuer.set_person("2", claims);
        let (browser, callback) = Browser::coming_back(&server, "2");
        browser.0.get(&callback).is(401).shows(cause);
    }
    assert_eq!(server.api().get("/api/v1/admin/users").json().as_array().unwrap().len(), 2);
}

#[test]
fn an_access_token_is_short_lived_and_the_client_renews_it_until_it_logs_out() {
    let (issuer, server) = stage("access_token_lifetime = '4s'");
    let ada = issuer.log_in(&server, "1");
    let saved = saved_login(&ada);
    let [access, refresh] =
        [&saved["secret"], &saved["refresh"]["token"]].map(|v| v.as_str().unwrap());
    server.api_as(refresh).get("/api/v1/whoami").is(401).shows("refresh token");
    let renew = |token: &str| {
        server.anonymous().post("/api/v1/login/renew", json!({ "refresh_token": token }))
    };
    server.anonymous().send("POST", "/login", format!("token={access}")).is(401);
    renew(access).is(401);
    renew(&server.token()).is(401);

    eventually("it has expired", || server.api_as(access).get("/api/v1/whoami").status == 401);
    at_once(4, |_| ada.run(&["whoami"]).ok());
    assert_ne!(saved_login(&ada)["secret"], access);

    let fresh = renew(refresh).is(200).text("access_token");
    assert_eq!(ada.run(&["logout"]).ok().stderr, "");
    renew(refresh).is(401);
    server.api_as(&fresh).get("/api/v1/whoami").is(401).shows("revoked");
}

#[test]
fn a_mirror_that_follows_outlasts_its_access_token() {
    let (issuer, source) = stage("access_token_lifetime = '4s'");
    let (ada, target) = (issuer.log_in(&source, "1"), Server::start());
    ada.run_with_input(&["login", &target.url, "--no-default"], &target.token()).ok();
    ada.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0", "--private"]).ok();
    let mut mirror = ada.command(&["mirror", &source.url, &target.url, "--follow"]);
    let _mirror = Running(mirror.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let has = |tag| target.api().manifest("acme/mcp/a", tag).status == 200;
    eventually("the first version is there", || has("1.0.0"));

    let renewals = || source.log().matches("login/renew").count();
    let before = renewals();
    eventually("it has renewed three times", || renewals() >= before + 3);
    source.admin().publish(&Folder::connector("new"), "acme/a:1.1.0");
    eventually("the second version is there", || has("1.1.0"));
}

#[test]
fn signing_out_ends_the_session_for_every_copy_of_its_cookie_and_leaves_the_token() {
    let (_issuer, server) = stage("");
    server.anonymous().get("/login").is(200).shows("Sign in with your company account");
    let with_token = server.anonymous().send("POST", "/login", format!("token={}", server.token()));
    for browser in [Browser::signed_in(&server, "1"), Browser::with_cookie_of(&server, &with_token)]
    {
        browser.0.get("/").shows("Sign out");
        browser.0.send("POST", "/logout", "").is(303);
        browser.0.get("/").shows(">Sign in<");
    }
    server.api().get("/api/v1/whoami").is(200);
}

#[test]
fn a_mistake_in_the_providers_settings_is_named() {
    let (issuer, user) = (FakeIssuer::start(), User::new());
    let good = issuer.settings();
    for (settings, cause) in [
        (good.replace("client_secret = 'secret'", ""), "MCPDEPOT_OIDC_CLIENT_SECRET"),
        (good.replace("127.0.0.1", "id.example.com"), "https://"),
        (good.clone() + "recheck = '0s'", "`recheck` must be at least"),
        (good.clone() + "group_claim = 'roles'", "did you mean `groups_claim`"),
    ] {
        user.home.write("server.toml", settings);
        user.run(&["serve", "--config", "server.toml", "--listen", "127.0.0.1:0"]).fails(cause);
    }

    issuer.set_person("1", json!({}));
    let server = Server::by(User::new().with("MCPDEPOT_OIDC_CLIENT_SECRET", "wrong"), &good, &[]);
    let (browser, callback) = Browser::coming_back(&server, "1");
    browser.0.get(&callback).is(502).shows("invalid_client");
    let server = Server::with(&good.replace("127.0.0.1", "localhost"), &[]);
    server.anonymous().get("/login/provider").is(502).shows("it calls itself");
    eventually("the log has a warning", || server.log().contains("nobody can sign in"));
}
