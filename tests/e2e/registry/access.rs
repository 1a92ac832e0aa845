//! Who may do what, on every route.

use base64::Engine;

use crate::support::*;

const NAME: &str = "acme/mcp/a";

struct Stage {
    server: Server,
    /// In order: anonymous, reader, publisher, owner, non-member, revoked token, expired token and
    /// administrator.
    callers: [Api; 8],
}

fn stage(private: bool) -> Stage {
    stage_with(private, "")
}

fn stage_with(private: bool, settings: &str) -> Stage {
    let server = Server::with(settings, &[]);
    let [reader, publisher, owner, stranger] = ["reader", "publisher", "owner", "stranger"]
        .map(|name| server.api_as(&server.add_user(name)));
    owner.put("/api/v1/namespaces/acme", json!({ "private": private })).is(200);
    for role in ["reader", "publisher"] {
        owner
            .put(&format!("/api/v1/namespaces/acme/members/{role}"), json!({ "role": role }))
            .is(200);
    }
    owner.push(NAME, "1.0.0", &Image::connector("")).is(201);
    let revoked = owner.post("/api/v1/tokens", json!({})).is(200);
    owner.delete(&format!("/api/v1/tokens/{}", revoked.text("id"))).is(200);
    let expired = owner.post("/api/v1/tokens", json!({ "expires_in": "0s" })).is(200);
    let [revoked, expired] = [revoked, expired].map(|token| server.api_as(&token.text("token")));
    Stage {
        callers: [
            server.anonymous(),
            reader,
            publisher,
            owner,
            stranger,
            revoked,
            expired,
            server.api(),
        ],
        server,
    }
}

/// Each route, with the expected status for an anonymous caller, a reader, a publisher, an owner, a
/// non-member and an administrator. `R` is the status of a read from outside the namespace: 200 if
/// the namespace is public, and 401 or 404 if it is private. An authorized caller gets 404 or 409
/// where the request names something that does not exist, or that already exists.
const ROUTES: &str = "
    GET    /v2/                                      401 200 200 200 200 200
    GET    /v2/_catalog                              200 200 200 200 200 200
    GET    /token                                    200 200 200 200 200 200
    GET    @/manifests/1.0.0                           R 200 200 200   R 200
    HEAD   @/manifests/1.0.0                           R 200 200 200   R 200
    GET    @/blobs/LAYER                               R 200 200 200   R 200
    HEAD   @/blobs/LAYER                               R 200 200 200   R 200
    GET    @/tags/list                                 R 200 200 200   R 200
    GET    @/referrers/LAYER                           R 200 200 200 200 200
    PUT    @/manifests/1.0.0 MANIFEST                401 403 201 201 403 201
    DELETE @/manifests/absent                        401 403 403 404 403 404
    DELETE @/blobs/LAYER                             401 403 403 409 403 409
    POST   @/blobs/uploads/                          401 403 202 202 403 202
    POST   @/blobs/uploads/?mount=LAYER              401 403 201 201 403 201
    GET    @/blobs/uploads/absent                    401 403 404 404 403 404
    PATCH  @/blobs/uploads/absent                    401 403 404 404 403 404
    PUT    @/blobs/uploads/absent?digest=LAYER       401 403 404 404 403 404
    DELETE @/blobs/uploads/absent                    401 403 404 404 403 404
    PUT    ~/repositories/acme/mcp/a/versions/1.0.0/yank 401 403 200 200 403 200
    DELETE ~/repositories/acme/mcp/a/versions/1.0.0/yank 401 403 200 200 403 200
    GET    ~/repositories/acme/mcp/a/releases          R 200 200 200   R 200
    GET    ~/repositories/acme/mcp/a/contents          R 200 200 200   R 200
    GET    @/manifests/_mcpdepot-status                R 200 200 200   R 200
    GET    ~/repositories/acme/mcp/a/tags/1.0.0/digest R 200 200 200   R 200
    GET    ~/repositories/acme/mcp/a/layers/LAYER/packages R 200 200 200 R 200
    PUT    ~/repositories/acme/mcp/a/manifests/LAYER/approval {\"approved\":true} 401 403 403 404 403 404
    GET    ~/reviews                                 401 200 200 200 200 200
    GET    ~/dependents?package=zod                  200 200 200 200 200 200
    POST   ~/advisories/query                        200 200 200 200 200 200
    GET    ~/freshness                               200 200 200 200 200 200
    POST   ~/freshness {\"as_of\":{}}                401 200 200 200 200 200
    GET    ~/changes                                 200 200 200 200 200 200
    GET    ~/whoami                                  401 200 200 200 200 200
    GET    ~/tokens                                  401 200 200 200 200 200
    GET    ~/tokens?user=owner                       401 403 403 200 403 200
    POST   ~/tokens {\"user\":\"owner\"}             401 403 403 200 403 200
    DELETE ~/tokens/absent                           401 404 404 404 404 404
    GET    ~/namespaces                              401 200 200 200 200 200
    GET    ~/namespaces/acme                         401 200 200 200   R 200
    PUT    ~/namespaces/acme                         401 403 403 200 403 200
    PUT    ~/namespaces/acme {\"quota\":\"default\"} 401 403 403 403 403 200
    DELETE ~/namespaces/acme                         401 403 403 409 403 409
    PUT    ~/namespaces/acme/members/reader {\"role\":\"reader\"} 401 403 403 200 403 200
    DELETE ~/namespaces/acme/members/stranger        401 403 403 200 403 200
    PUT    ~/namespaces/acme/groups {\"group\":\"g\"}  401 403 403 200 403 200
    GET    ~/namespaces/acme/robots                  401 403 403 200 403 200
    POST   ~/namespaces/acme/robots {\"name\":\"r\",\"role\":\"owner\"} 401 403 403 400 403 400
    DELETE ~/namespaces/acme/robots/absent           401 403 403 404 403 404
    GET    ~/namespaces/acme/publishers              401 403 403 200 403 200
    POST   ~/namespaces/acme/publishers {\"issuer\":\"github\",\"claims\":{}} 401 403 403 400 403 400
    DELETE ~/namespaces/acme/publishers/absent       401 403 403 404 403 404
    GET    ~/namespaces/acme/keys                    401 200 200 200   R 200
    POST   ~/namespaces/acme/keys NEW_KEY            401 403 403 200 403 200
    DELETE ~/namespaces/acme/keys/absent             401 403 403 404 403 404
    GET    ~/admin/groups                            401 403 403 403 403 200
    POST   ~/admin/groups/add {\"group\":\"g\",\"users\":[]} 401 403 403 403 403 200
    POST   ~/admin/groups/remove {\"group\":\"g\",\"users\":[]} 401 403 403 403 403 200
    PUT    ~/admin/users/owner/identity {\"subject\":\"1\"} 401 403 403 403 403 404
    DELETE ~/admin/users/owner/identity              401 403 403 403 403 409
    GET    ~/admin/users                             401 403 403 403 403 200
    POST   ~/admin/users {\"name\":\"owner\"}        401 403 403 403 403 409
    PATCH  ~/admin/users/owner {\"disabled\":false}  401 403 403 403 403 200
    GET    ~/admin/keys                              401 403 403 403 403 200
    POST   ~/admin/keys/approve {\"fingerprint\":\"\"} 401 403 403 403 403 404
    POST   ~/admin/keys/remove {\"fingerprint\":\"\"} 401 403 403 403 403 404
    GET    ~/admin/audit                             401 403 403 403 403 200
    POST   ~/admin/advisories {\"advisories\":[]}    401 403 403 403 403 200
    GET    ~/admin/pulls/acme/mcp/a/LAYER            401 403 403 403 403 200
    GET    ~/admin/webhooks                          401 403 403 403 403 200
    POST   ~/admin/webhooks {\"url\":\"\"}           401 403 403 403 403 400
    DELETE ~/admin/webhooks/absent                   401 403 403 403 403 404
    POST   ~/admin/gc                                401 403 403 403 403 200
    POST   ~/admin/scrub                             401 403 403 403 403 200
    GET    ~/admin/backup                            401 403 403 403 403 200
    GET    /metrics                                  200 200 200 200 200 200";

/// Returns the method, path, body and statuses of each row in `ROUTES`.
fn routes() -> impl Iterator<Item = (&'static str, String, String, Vec<&'static str>)> {
    let (image, user) = (Image::connector(""), User::new());
    let key = std::fs::read_to_string(user.home.join(&user.keygen("k")[1])).unwrap();
    let new_key = json!({ "name": "release", "key": key }).to_string();
    ROUTES.trim().lines().map(move |row| {
        let mut words: Vec<&str> = row.split_whitespace().collect();
        let statuses = words.split_off(words.len() - 6);
        let path = words[1]
            .replace('@', &format!("/v2/{NAME}"))
            .replace('~', "/api/v1")
            .replace("LAYER", &image.layer());
        let body = words.get(2).unwrap_or(&"").replace("MANIFEST", &image.bytes());
        (words[0], path, body.replace("NEW_KEY", &new_key), statuses)
    })
}

#[test]
fn every_route_answers_every_caller_as_the_table_says() {
    for private in [false, true] {
        let Stage { server: _server, callers } = stage(private);
        for (method, path, body, statuses) in routes() {
            let expected = [&statuses[..5], &["401", "401"], &statuses[5..]].concat();
            let expected = expected.iter().enumerate().map(|(caller, status)| {
                match (*status, private, caller) {
                    ("R", false, _) => 200,
                    ("R", true, 0) => 401,
                    ("R", true, _) => 404,
                    ("200", ..) if path.ends_with("backup") && Backends::from_env().is_some() => {
                        409
                    }
                    (status, ..) => status.parse().unwrap(),
                }
            });
            let actual =
                callers.iter().map(|caller| caller.send(method, &path, body.clone()).status);
            assert_eq!(
                actual.collect::<Vec<_>>(),
                expected.collect::<Vec<u16>>(),
                "{method} {path}, private: {private}"
            );
        }
    }
}

#[test]
fn a_group_a_robot_and_a_job_get_the_answers_of_the_role_that_they_stand_for() {
    let issuer = FakeIssuer::start();
    let Stage { server, callers: [_, reader, publisher, owner, ..] } =
        stage_with(true, &format!("ci_issuers = ['{}']", issuer.url));
    let admin = server.admin();
    let in_group = |role: &str| {
        let name = format!("group-{role}");
        let api = server.api_as(&server.add_user(&name));
        admin.run(&["admin", "group", "add", role, &name]).ok();
        admin.run(&["namespace", "share", "acme", "--group", role, "--role", role]).ok();
        api
    };
    let robot =
        admin.text(&["namespace", "robot", "add", "acme", "r", "--role", "publisher"], "token");
    admin
        .run(&[
            "namespace",
            "publisher",
            "add",
            "acme",
            "--issuer",
            &issuer.url,
            "--claim",
            "sub=a",
        ])
        .ok();
    let id_token = issuer.token(&json!({ "sub": "a", "aud": server.host }));
    let login = json!({ "id_token": id_token, "namespace": "acme" });
    let job = server.anonymous().post("/api/v1/login/job", login).is(200).text("token");

    for (name, caller, peer) in [
        ("group of readers", in_group("reader"), &reader),
        ("group of owners", in_group("owner"), &owner),
        ("robot", server.api_as(&robot), &publisher),
        ("job", server.api_as(&job), &publisher),
    ] {
        // The routes for tokens depend on the account itself, and have their own tests.
        for (method, path, body, _) in routes().filter(|route| !route.1.contains("/tokens")) {
            let [actual, expected] =
                [&caller, peer].map(|api| api.send(method, &path, body.clone()).status);
            assert_eq!(actual, expected, "{name}: {method} {path}");
        }
    }
}

#[test]
fn a_private_registry_answers_no_route_without_a_login_but_its_health() {
    let server = Server::with("", &["--private"]);
    server.api().push(NAME, "1.0.0", &Image::connector("")).is(201);
    for (method, path, body, _) in routes() {
        assert!(
            server
                .anonymous()
                .send(method, &path, body)
                .is(401)
                .header("www-authenticate")
                .starts_with("Bearer ")
        );
    }
    server.anonymous().get("/healthz").is(200);
    server.anonymous().get("/readyz").is(200);
    let answer = server
        .api_as(&server.add_user("anyone"))
        .manifest(NAME, &Image::connector("").digest())
        .is(200);
    assert!(answer.header("cache-control").starts_with("private"));
}

#[test]
fn private_content_cannot_be_told_from_what_does_not_exist() {
    let Stage { server: _server, callers: [anonymous, _, _, owner, stranger, ..] } = stage(true);
    let image = Image::connector("");
    owner.push(NAME, "", &Image::plain("signature").set("subject", image.descriptor())).is(201);
    let rests = [
        "tags/list".to_owned(),
        format!("manifests/{}", image.digest()),
        format!("blobs/{}", image.layer()),
        format!("referrers/{}", image.digest()),
    ];
    for caller in [&anonymous, &stranger] {
        for rest in &rests {
            let answers = [NAME, "acme/mcp/none", "none/mcp/a"]
                .map(|name| caller.get(&format!("/v2/{name}/{rest}")));
            let [real, absent, unowned] = answers.map(|answer| (answer.status, answer.body));
            assert!(real == absent && real == unowned, "{rest}");
        }
        assert_eq!(caller.get("/v2/_catalog").json()["repositories"], json!([]));
    }
    assert_eq!(owner.get("/v2/_catalog").json()["repositories"], json!([NAME]));

    for from in ["&from=acme/mcp/a", ""] {
        stranger
            .send("POST", &format!("/v2/own/a/blobs/uploads/?mount={}{from}", image.layer()), "")
            .is(202);
    }
    stranger.blob("own/a", &image.layer()).is(404);
    stranger.put_manifest("own/a", "v1", &image).refused(400, "MANIFEST_BLOB_UNKNOWN");
    stranger
        .put_manifest("own/a", "v1", &Image::index(&[image.descriptor()]))
        .refused(400, "MANIFEST_BLOB_UNKNOWN");
    assert!(!String::from_utf8(anonymous.get("/metrics").body).unwrap().contains("acme"));
}

#[test]
fn an_upload_and_a_token_belong_to_their_own_user() {
    let Stage { server: _server, callers: [_, _, publisher, owner, ..] } = stage(false);
    publisher.send("PATCH", &owner.start_upload(NAME), "x").refused(404, "BLOB_UPLOAD_UNKNOWN");
    publisher
        .delete(&format!("/api/v1/tokens/{}", owner.post("/api/v1/tokens", json!({})).text("id")))
        .is(404);
    publisher.put_blob("library/mcp/git", "squatting").is(403);
}

#[test]
fn the_bearer_flow_grants_only_what_is_both_asked_for_and_allowed() {
    let Stage { server, callers: [anonymous, reader, _, owner, ..] } = stage(true);
    let challenge = anonymous.manifest(NAME, "1.0.0").header("www-authenticate");
    assert_eq!(
        challenge,
        format!(
            r#"Bearer realm="{}/token",service="{}",scope="repository:{NAME}:pull""#,
            server.url, server.host
        )
    );
    anonymous.send("POST", "/token", "").is(405);
    let grant = |caller: &Api, query: &str| {
        let answer = caller.get(&format!("/token?{query}")).is(200);
        assert_eq!(answer.text("token"), answer.text("access_token"));
        answer.text("token")
    };

    let asked = format!("scope=repository:{NAME}:pull,push&scope=repository:acme/b:*+nonsense");
    let read = server.api_as(&grant(&reader, &asked));
    assert_eq!(
        read.get("/api/v1/whoami").json()["scopes"],
        json!(["repository:acme/b:pull", "repository:acme/mcp/a:pull"])
    );
    read.manifest(NAME, "1.0.0").is(200);
    server.api_as(&grant(&anonymous, &asked)).manifest(NAME, "1.0.0").is(401);

    let narrow = grant(&owner, &format!("scope=repository:{NAME}:pull"));
    let holder = server.api_as(&narrow);
    holder.put_blob(NAME, "x").is(401);
    holder.manifest("acme/other", "1.0.0").is(401);
    holder.get(&format!("/token?scope=repository:{NAME}:push")).is(401);
    holder.post("/api/v1/tokens", json!({})).is(403);
    holder.put("/api/v1/namespaces/acme", json!({ "private": false })).is(403);
    server.api_as(&narrow.replacen("mcpdg_e", "mcpdg_f", 1)).get("/v2/").is(401);

    owner.delete("/api/v1/namespaces/acme/members/reader").is(200);
    read.manifest(NAME, "1.0.0").is(404);
    owner
        .delete(&format!(
            "/api/v1/tokens/{}",
            owner.get("/api/v1/whoami").json()["token"]["id"].as_str().unwrap()
        ))
        .is(200);
    holder.manifest(NAME, "1.0.0").is(401);
}

#[test]
fn a_token_works_as_a_basic_password_under_any_name() {
    let server = Server::start();
    let basic = |pair: &str| {
        server.anonymous().header(
            "authorization",
            &format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair)),
        )
    };
    let api = basic(&format!("whoever:{}", server.token()));
    api.put_blob("a/b", "x").is(201);
    api.get("/api/v1/admin/users").is(200);
    basic("admin:wrong").blob("a/b", &digest("x")).is(401);
    basic(":").blob("a/b", &digest("x")).is(200);
}
