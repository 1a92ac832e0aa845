//! Who has a version, who changed what, and the webhooks that report it.

use super::advisories::{containing, import, record};
use super::*;

#[test]
fn those_who_fetched_a_version_are_listed_even_after_it_is_deleted() {
    let (server, _) = stage();
    let token = server.add_user("ada");
    server.user_with(&token).pull("acme/a");
    server.visitor().pull("acme/a:1.1.0");
    server.user_with(&server.add_user("bob")).pull("acme/a:1.0.0");
    server.admin().run(&["delete", "acme/a:1.1.0"]).ok();

    let listed = server.admin().json(&["admin", "pulls", "acme/a:1.1.0"]);
    let of =
        |user: Value| listed["pulls"].as_array().unwrap().iter().find(|pull| pull["user"] == user);
    let ada = of(json!("ada")).unwrap();
    assert_eq!(ada["token"], server.api_as(&token).get("/api/v1/whoami").json()["token"]["id"]);
    assert_eq!((&ada["address"], &ada["count"]), (&json!("127.0.0.1"), &json!(1)));
    assert!(of(Value::Null).is_some() && of(json!("bob")).is_none(), "{listed}");
}

#[test]
fn with_no_retention_no_pull_is_recorded() {
    let server = Server::with("pull_retention = '0s'", &[]);
    server.api().push(NAME, "1.0.0", &Image::connector("")).is(201);
    server.visitor().pull("acme/a");
    server.admin().run(&["admin", "pulls", "acme/a:1.0.0"]).ok().says("Nobody has fetched");
}

#[test]
fn the_audit_log_names_the_token_and_the_address() {
    let (server, bad) = stage();
    revoke(&server);
    let log = server.api().get("/api/v1/admin/audit").json();
    let entry = log.as_array().unwrap().iter().find(|entry| entry["action"] == "version.revoke");
    let token = &server.api().get("/api/v1/whoami").json()["token"]["id"];
    let found = ["token", "address", "digest", "tag", "detail"].map(|key| &entry.unwrap()[key]);
    assert_eq!(json!(found), json!([token, "127.0.0.1", bad, "1.1.0", "steals tokens"]));
}

#[test]
fn a_webhook_gets_each_event_once_and_a_failed_one_again_after_a_restart() {
    let (mut server, hook) = (Server::start(), Front::new(Box::new(|_| Reply::new(204, ""))));
    let url = format!("http://{}/hook", hook.host);
    let id = server.admin().text(&["admin", "webhook", "add", &url], "id");
    let received = |count: usize| {
        let mut requests = Vec::new();
        eventually("the events have arrived", || {
            requests.extend(hook.take_requests());
            requests.len() >= count
        });
        requests
    };
    server.admin().run(&["namespace", "set", "acme", "--require-approval"]).ok();
    let publisher = server.api_as(&member(&server, "pat", "publisher"));
    publisher.push(NAME, "1.1.0", &containing(&["zod@3.0.0"])).is(201);
    server.admin().run(&["approve", "acme/a:1.1.0"]).ok();
    for _ in 0..2 {
        import(&server, &record("GHSA-1", "zod", "3.5.0", "HIGH"));
    }
    let events: Vec<_> = received(3).iter().map(Request::json).collect();
    let types: Vec<_> = events.iter().map(|event| &event["type"]).collect();
    assert_eq!(types, ["version.published", "version.approved", "finding.created"]);
    assert_eq!(events[0]["data"]["actor"], "pat");
    assert_eq!(events[2]["data"]["detail"], "GHSA-1 (high) in zod@3.0.0");

    hook.inject(|_, reply| reply.status = 500);
    revoke(&server);
    let state = |server: &Server| server.admin().json(&["admin", "webhook", "list"])[0].clone();
    eventually("it has failed", || state(&server)["last_error"].is_string());
    server.restart();
    hook.inject(|_, _| {});
    eventually("it is delivered", || state(&server)["undelivered"] == 0);
    let attempts = received(2);
    assert!(attempts.iter().all(|attempt| attempt.json()["type"] == "version.revoked"));
    assert_eq!(attempts[0].headers["webhook-id"], attempts[1].headers["webhook-id"]);
    assert_eq!(state(&server)["secret"], Value::Null);

    server.admin().run(&["admin", "webhook", "remove", &id]).ok();
    assert_eq!(state(&server), Value::Null);
    server.admin().run(&["admin", "webhook", "add", "ftp://127.0.0.1/"]).fails("https://");
}

#[test]
fn a_webhook_that_hangs_does_not_hold_up_another() {
    let (server, hook) = (Server::start(), Front::new(Box::new(|_| Reply::new(204, ""))));
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for host in [&silent.local_addr().unwrap().to_string(), &hook.host] {
        server.admin().run(&["admin", "webhook", "add", &format!("http://{host}")]).ok();
    }
    // In turn with the other's timeouts, these would take longer than `eventually` waits.
    for patch in 0..10 {
        server.api().push(NAME, &format!("1.0.{patch}"), &Image::connector("")).is(201);
    }
    let mut received = 0;
    eventually("all have arrived", || {
        received += hook.take_requests().len();
        received == 10
    });
}
