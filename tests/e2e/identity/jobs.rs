//! Trusted publishing.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use crate::support::*;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const WORKFLOW: &str = "Acme/wiki/.github/workflows/release.yml@refs/tags/v1";

struct Stage {
    issuer: FakeIssuer,
    server: Server,
}

impl Stage {
    /// `acme` trusts one workflow of an issuer that stands in for GitHub.
    fn new() -> Self {
        let issuer = FakeIssuer::start();
        let settings = format!("failed_logins = 1000\nci_issuers = ['github', '{}/']", issuer.url);
        let stage = Self { server: Server::with(&settings, &[]), issuer };
        stage.server.admin().run(&["namespace", "set", "acme", "--private"]).ok();
        stage.add("--github acme/wiki --workflow release.yml").ok();
        stage
    }

    fn add(&self, flags: &str) -> Outcome {
        let line = format!("namespace publisher add acme --issuer {} {flags}", self.issuer.url);
        self.server.admin().run(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// The claims of that workflow's job, with `changes` over them.
    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({
            "aud": self.server.host,
            "sub": "repo:Acme/wiki:ref:refs/tags/v1",
            "repository": "Acme/wiki",
            "repository_owner_id": "7",
            "workflow_ref": WORKFLOW,
            "event_name": "push",
            "sha": COMMIT,
        });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    fn token(&self, changes: Value) -> String {
        self.issuer.token(&self.claims(changes))
    }

    fn exchange(&self, id_token: &str) -> Answer {
        let login = json!({ "id_token": id_token, "namespace": "acme" });
        self.server.anonymous().post("/api/v1/login/job", login)
    }

    fn job(&self) -> User {
        self.server.visitor().with("MCPDEPOT_ID_TOKEN", &self.token(json!({})))
    }
}

#[test]
fn a_job_publishes_with_one_exchange_and_the_version_says_where_it_was_built() {
    let stage = Stage::new();
    let (job, folder, admin) = (stage.job(), Folder::connector(""), stage.server.admin());
    let [key, _] = job.keygen("k");
    job.run(&["publish", folder.arg(), "acme/a:1.0.0", "--dry-run"]).ok();
    job.run(&["publish", folder.arg(), "acme/a:1.0.0", "--private", "--sign", &key])
        .ok()
        .says("trusted publisher");
    assert!(!job.state("credentials.json").exists());
    job.run(&["publish", folder.arg(), "acme/a:1.0.1"]).fails("has been used before");

    admin.run(&["show", "acme/a"]).ok().prints("Acme/wiki").prints(COMMIT).prints(WORKFLOW);
    assert_eq!(admin.json(&["show", "acme/a"])["build"]["commit"], COMMIT);
    stage.server.api().get("/connectors/acme/mcp/a").shows(COMMIT).shows("release.yml");

    // A job that pushes what a person has published does not get the credit.
    let own = Folder::connector("by hand");
    admin.publish(&own, "acme/a:2.0.0");
    stage.job().publish(&own, "acme/a:2.0.0");
    assert_eq!(admin.json(&["show", "acme/a:2.0.0"])["build"], Value::Null);
}

#[test]
fn on_github_the_job_asks_for_its_own_token_unless_it_has_another_credential() {
    let stage = Stage::new();
    let issued = json!({ "value": stage.token(json!({})) }).to_string();
    let github = Front::new(Box::new(move |_| Reply::new(200, issued.clone())));
    let on_github = |user: User| {
        user.with("GITHUB_ACTIONS", "true")
            .with(
                "ACTIONS_ID_TOKEN_REQUEST_URL",
                &format!("http://{}/id?api-version=2", github.host),
            )
            .with("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "runner")
    };
    let folder = Folder::connector("");
    on_github(stage.server.admin()).publish(&folder, "acme/a:1.0.0");
    let open = Server::with("", &["--no-auth"]);
    on_github(open.visitor()).publish(&folder, "acme/a:1.0.0");
    assert!(github.take_requests().is_empty());

    on_github(stage.server.visitor()).publish(&folder, "acme/b:1.0.0");
    let [request] = &github.take_requests()[..] else { panic!("it must ask once") };
    assert_eq!(
        [request.parameter("audience"), request.parameter("api-version")],
        [&stage.server.host, "2"]
    );
    assert_eq!(request.headers["authorization"], "Bearer runner");

    let unpermitted = stage.server.visitor().with("GITHUB_ACTIONS", "true");
    unpermitted.run(&["publish", folder.arg(), "acme/c:1.0.0"]).fails("id-token: write");
}

#[test]
fn a_connector_does_not_get_the_means_to_ask_for_an_id_token() {
    const NAME: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
    let folder = Folder::server(&format!("[env.{NAME}]\ndefault = 'none'"));
    assert_eq!(User::new().with(NAME, "runner").variable_inside(folder.arg(), NAME), "none");
}

#[test]
fn every_unsound_token_is_refused_with_its_cause() {
    let (stage, stranger, now) = (Stage::new(), FakeIssuer::start(), FakeIssuer::now());
    let sound = stage.token(json!({}));
    let resigned = |header: Value, signature: &str| {
        format!(
            "{}.{}.{signature}",
            BASE64.encode(header.to_string()),
            sound.split('.').nth(1).unwrap()
        )
    };
    let with = |name: &str, value: Value| stage.token(json!({ name: value }));
    let workflow = |from, to| with("workflow_ref", WORKFLOW.replace(from, to).into());
    for (token, status, cause) in [
        ("nonsense".to_owned(), 401, "malformed"),
        (resigned(json!({ "alg": "none" }), ""), 401, "No signature"),
        (resigned(json!({ "alg": "HS256" }), "AAAA"), 401, "Disallowed"),
        (stage.issuer.forged_token(&stage.claims(json!({}))), 401, "signature is not the issuer's"),
        (stranger.token(&stage.claims(json!({}))), 401, "ci_issuers"),
        (with("exp", json!(now - 61)), 401, "expired"),
        (with("exp", Value::Null), 401, "malformed"),
        (with("nbf", json!(now + 600)), 401, "not valid before"),
        (with("iat", json!(now + 600)), 401, "not valid before"),
        (with("aud", json!("depot.example.com")), 401, "audience"),
        (with("aud", json!([stage.server.host, "other.example.com"])), 401, "audience"),
        (with("aud", Value::Null), 401, "audience"),
        (with("event_name", json!("pull_request")), 403, "pull request"),
        (with("event_name", json!("pull_request_target")), 403, "pull request"),
        (with("event_name", json!("workflow_run")), 403, "pull request"),
        (with("pipeline_source", json!("merge_request_event")), 403, "pull request"),
        (with("repository", json!("Acme/wiki2")), 403, "repository=Acme/wiki2"),
        (with("repository_owner_id", Value::Null), 403, "no trusted publisher"),
        (workflow("release.yml", "test.yml"), 403, "no trusted publisher"),
        (workflow("release.yml", "Release.yml"), 403, "no trusted publisher"),
        (workflow("release.yml", "release.yml@x.yml"), 403, "no trusted publisher"),
    ] {
        stage.exchange(&token).is(status).shows(cause);
    }
    assert!(stranger.front.take_requests().is_empty());
    let elsewhere = json!({ "id_token": sound, "namespace": "other" });
    stage.server.anonymous().post("/api/v1/login/job", elsewhere).is(403);
    stage.exchange(&sound).is(200);
}

#[test]
fn a_token_is_exchanged_once_even_in_a_race_within_the_leeway_or_with_no_id() {
    let stage = Stage::new();
    for changes in [json!({}), json!({ "exp": FakeIssuer::now() - 5 }), json!({ "jti": null })] {
        let token = stage.token(changes);
        let mut statuses = at_once(4, |_| stage.exchange(&token).status);
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 401, 401, 401]);
    }
}

#[test]
fn the_first_job_pins_the_owner_and_a_new_key_of_the_issuer_is_picked_up() {
    let stage = Stage::new();
    let by_old_key = stage.token(json!({}));
    stage.exchange(&stage.token(json!({}))).is(200);
    stage.issuer.rotate_key();
    stage.exchange(&stage.token(json!({}))).is(200);
    stage.exchange(&by_old_key).is(401);

    stage.add("--github acme/wiki --workflow release.yml").ok().prints("repository_owner_id=7");
    stage.exchange(&stage.token(json!({ "repository_owner_id": "8" }))).is(403);

    stage.add("--gitlab acme/tools/wiki --owner-id 5 --claim ref_protected=true").ok();
    let on_gitlab = |id: u32| {
        let claims = json!({ "aud": stage.server.host, "sub": "job", "project_path": "acme/tools/wiki", "namespace_id": id, "ref_protected": "true" });
        stage.exchange(&stage.issuer.token(&claims))
    };
    on_gitlab(6).is(403);
    assert_eq!(on_gitlab(5).is(200).json()["build"]["repository"], "acme/tools/wiki");
}

#[test]
fn rules_that_overlap_are_all_pinned() {
    let stage = Stage::new();
    let by_new_owner = || stage.exchange(&stage.token(json!({ "repository_owner_id": "8" })));
    stage.add("--github acme/wiki --workflow release.yml --owner-id 7").ok();
    by_new_owner().is(403);
    stage.add("--github acme/wiki --workflow release.yml --claim event_name=push").ok();
    stage.exchange(&stage.token(json!({}))).is(200);
    by_new_owner().is(403);
}

#[test]
fn a_jobs_token_can_only_push_there_and_ends_with_its_publisher() {
    let stage = Stage::new();
    let issued = stage.exchange(&stage.token(json!({}))).is(200);
    let (job, admin) = (stage.server.api_as(&issued.text("token")), stage.server.admin());
    assert!(issued.json()["expires_at"].is_string());
    job.push("acme/a", "1.0.0", &Image::connector("")).is(201);
    job.put_blob("other/a", "x").is(403);
    job.delete("/v2/acme/a/manifests/1.0.0").is(403);
    job.post("/api/v1/tokens", json!({})).is(403);
    job.get("/api/v1/namespaces/acme/publishers").is(403);

    let id = admin.json(&["namespace", "publisher", "list", "acme"])[0]["id"].take();
    admin.run(&["namespace", "publisher", "remove", "acme", id.as_str().unwrap()]).ok();
    job.put_blob("acme/a", "x").is(401);
    stage.exchange(&stage.token(json!({}))).is(403);
    assert_eq!(admin.json(&["namespace", "robot", "list", "acme"]), json!([]));
}

#[test]
fn a_rule_that_would_admit_strangers_is_refused() {
    let (stage, public) = (Stage::new(), "namespace publisher add acme --issuer");
    stage.add("").fails("any job");
    stage.add("--claim aud=here").fails("any job");
    stage.add("--claim sub=*").fails("needs a name and a value");
    stage.add("--claim sub=a*b").fails("only at its end");
    stage.add("--claim sub=a sub=b").says("set twice");
    let run = |rest: &str| {
        stage.server.admin().run(&format!("{public} {rest}").split(' ').collect::<Vec<_>>())
    };
    run("github --claim ref=refs/heads/main repository_visibility=private").fails("any job");
    for claim in ["sub=repo:*", "repository=acme*", "repository_owner_id=1*"] {
        run(&format!("github --claim {claim}")).fails("any job");
    }
    stage.server.admin().run(&["token", "create", "--user", "acme__trusted"]).fails("reserved");
    run("gitlab --claim project_path=a/b").fails("ci_issuers");
    let all = stage.server.admin().json(&["namespace", "publisher", "list", "acme"]);
    assert_eq!(all.as_array().unwrap().len(), 1);
}

#[test]
fn a_namespace_can_require_that_every_version_comes_from_a_job() {
    let stage = Stage::new();
    let (admin, by_hand) = (stage.server.admin(), Image::connector("by hand"));
    stage.server.api().push("acme/mcp/a", "0.9.0", &by_hand).is(201);
    admin
        .run(&["namespace", "set", "acme", "--require-trusted-publishing"])
        .ok()
        .prints("needs trusted");

    let folder = Folder::connector("");
    admin.run(&["publish", folder.arg(), "acme/a:1.0.0"]).fails("requires trusted publishing");
    stage.job().publish(&folder, "acme/a:1.0.0");
    admin.run(&["publish", folder.arg(), "acme/a:1.0.1"]).fails("requires trusted publishing");
    admin.run(&["sign", "acme/a:1.0.0", "--key", &admin.keygen("k")[0]]).ok();

    let job = stage.server.api_as(&stage.exchange(&stage.token(json!({}))).text("token"));
    for image in [Image::index(&[by_hand.descriptor()]), by_hand] {
        job.put_manifest("acme/mcp/a", "2.0.0", &image).is(403).shows("was not published that way");
    }
    admin.run(&["namespace", "set", "acme", "--no-require-trusted-publishing"]).ok();
    admin.publish(&folder, "acme/a:1.0.1");
}
