//! What happens when someone leaves a group or the company, and while the provider is down.

use crate::support::*;

/// Ada is in `eng`, which may read the private `acme/a`. Also returns a token that she made.
fn stage(grace: &str) -> (FakeIssuer, Server, User, Api) {
    let issuer = FakeIssuer::start();
    let person =
        json!({ "preferred_username": "ada", "realm": { "roles": ["eng", "/it/Admins"] } });
    issuer.set_person("1", person);
    let settings = format!(
        "admin_group = '/it/Admins'\n{}groups_claim = 'realm.roles'\nrecheck = '1s'\noutage_grace = '{grace}'",
        issuer.settings()
    );
    let server = Server::with(&settings, &[]);
    server.admin().run(&["publish", Folder::server("").arg(), "acme/a:1.0.0", "--private"]).ok();
    server.admin().run(&["namespace", "share", "acme", "--group", "eng"]).ok();
    let ada = issuer.log_in(&server, "1");
    let token = server.api_as(&ada.text(&["token", "create", "script"], "token"));
    (issuer, server, ada, token)
}

fn read(api: &Api) -> u16 {
    api.manifest("acme/mcp/a", "1.0.0").status
}

#[test]
fn leaving_a_group_ends_its_access_for_the_person_and_their_tokens() {
    let (issuer, _server, ada, token) = stage("1h");
    token.get("/api/v1/admin/users").is(200);
    issuer.set_person("1", json!({ "realm": { "roles": "eng" } }));
    eventually("she is no administrator", || token.get("/api/v1/admin/users").status == 403);
    assert_eq!(read(&token), 200);

    issuer.set_person("1", json!({}));
    eventually("she cannot read", || read(&token) == 404);
    ada.run(&["pull", "acme/a"]).fails("no such repository");
}

#[test]
fn removal_stops_every_credential_and_only_the_tokens_come_back_with_the_person() {
    let (issuer, server, ada, token) = stage("1h");
    let (browser, by_key) = (Browser::signed_in(&server, "1"), server.visitor());
    by_key.run(&["login", "--key"]).fails("waiting");
    let key = server.api().get("/api/v1/admin/keys").json()[0]["fingerprint"].take();
    server
        .api()
        .post("/api/v1/admin/keys/approve", json!({ "fingerprint": key, "user": "ada" }))
        .is(200);
    let robot = ada.text(&["namespace", "robot", "add", "acme", "ci"], "token");

    issuer.remove_person("1");
    eventually("her token has stopped", || read(&token) == 401);
    ada.run(&["whoami"]).fails("identity provider no longer confirms");
    by_key.run(&["login", "--key"]).fails("identity provider no longer confirms");
    browser.0.get("/connectors/acme/mcp/a").is(404);
    assert_eq!(read(&server.api_as(&robot)), 200);
    server.admin().run(&["admin", "user", "list"]).ok().prints("suspended");
    server.admin().run(&["admin", "audit"]).ok().prints("user.suspend");

    issuer.set_person("1", json!({ "realm": { "roles": ["eng"] } }));
    Browser::signed_in(&server, "1");
    eventually("her token works again", || read(&token) == 200);
    ada.run(&["whoami"]).fails("revoked");
}

#[test]
fn an_outage_is_borne_for_the_grace_period_and_never_stops_a_cached_connector() {
    let (issuer, server, ada, token) = stage("6s");
    ada.home.write("state/settings.toml", "revocation_refresh = '0s'");
    ada.pull("acme/a:1.0.0");

    // The first rechecks fail after the provider has already replaced the refresh token.
    issuer.rotate_key();
    issuer.front.inject(|request, reply| {
        if request.path == "/keys" {
            *reply = Reply::new(503, "");
        }
    });
    eventually("a recheck has failed", || server.log().contains("cannot recheck"));
    assert_eq!(read(&token), 200);
    eventually("the grace period is over", || read(&token) == 401);
    ada.run(&["whoami"]).fails("wait for it to come back");
    assert!(!Host::of(ada.command(&["run", "acme/a:1.0.0"])).tools().is_empty());

    issuer.front.inject(|_, _| {});
    eventually("the provider has confirmed her again", || read(&token) == 200);
    ada.run(&["whoami"]).ok();
}

#[test]
fn a_disabled_account_cannot_sign_in() {
    let (_issuer, server, ada, _) = stage("1h");
    server.admin().run(&["admin", "user", "disable", "ada"]).ok().prints("\"script\" of ada");
    ada.run(&["whoami"]).fails("ask an administrator");
    let (browser, callback) = Browser::coming_back(&server, "1");
    browser.0.get(&callback).is(401).shows("has been disabled");
}
