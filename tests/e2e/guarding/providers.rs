//! OAuth with imitations of providers that bend its formats.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use super::remote::{connector, remote};
use crate::support::*;

/// A remote server that is its own authorization server, for the tenant `common`. It names its
/// metadata only in the answer to a POST, and accepts only the token `good`.
struct Stage {
    front: Front,
    folder: Folder,
    user: User,
}

impl Stage {
    /// `metadata` goes over the authorization server's, and `tokens` answers the token endpoint.
    fn new(metadata: Value, tokens: impl Fn(&Request) -> Reply + Send + 'static) -> Self {
        let front = remote();
        let origin = format!("http://{}", front.host);
        let mut server = json!({
            "issuer": "ORIGIN/common/v2.0",
            "authorization_endpoint": "ORIGIN/authorize",
            "token_endpoint": "ORIGIN/token",
            "code_challenge_methods_supported": ["S256"],
        });
        server.as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
        let resource =
            json!({ "resource": "ORIGIN", "authorization_servers": ["ORIGIN/common/v2.0"] });
        front.inject(move |request, reply| {
            let document =
                |fields: &Value| Reply::new(200, fields.to_string().replace("ORIGIN", &origin));
            *reply = match (&*request.method, &*request.path) {
                (_, "/unusual") => document(&resource),
                (_, "/common/v2.0/.well-known/openid-configuration") => document(&server),
                (_, "/token") if request.parameter("resource") == origin => tokens(request),
                ("POST", "/mcp")
                    if request
                        .headers
                        .get("authorization")
                        .is_some_and(|sent| sent == "Bearer good") =>
                {
                    return;
                }
                ("POST", "/mcp") => Reply::new(401, "").with(
                    "www-authenticate",
                    &format!(r#"Bearer resource_metadata="{origin}/unusual""#),
                ),
                _ => Reply::new(404, ""),
            };
        });
        Self { folder: connector(&front, ""), front, user: User::new() }
    }

    /// Runs `authorize`, and pastes an answer that has `query`.
    fn authorize(&self, query: &str) -> Outcome {
        let mut command = self.user.command(&["authorize", self.folder.arg(), "--client-id", "c"]);
        let mut running = Running(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let (query, mut stderr) =
            (query.replace("ORIGIN", &format!("http://{}", self.front.host)), String::new());
        for line in BufReader::new(running.0.stderr.take().unwrap()).lines().map(Result::unwrap) {
            if let Some(state) = line.split(['?', '&']).find(|pair| pair.starts_with("state=")) {
                writeln!(running.0.stdin.take().unwrap(), "/callback?{state}&{query}").unwrap();
            }
            stderr += &line;
        }
        Outcome { code: running.0.wait().unwrap().code(), stdout: String::new(), stderr }
    }

    fn call(&self) -> Outcome {
        self.user.run(&["call", self.folder.arg(), "a"])
    }
}

fn good(_: &Request) -> Reply {
    Reply::new(200, r#"{"access_token":"good","token_type":"bearer"}"#)
}

#[test]
fn tokens_are_read_in_every_form_that_providers_send() {
    for tokens in [
        json!({ "access_token": "good", "token_type": "Bearer", "expires_in": "3600" }),
        json!({ "access_token": "good", "expires_in": 3599.5, "scope": ["a", "b"], "refresh_token": null }),
        json!({ "ok": true, "authed_user": { "access_token": "good", "token_type": "user" } }),
    ] {
        let stage = Stage::new(json!({}), move |_| {
            Reply::new(200, tokens.to_string()).with("content-type", "text/plain")
        });
        assert!(!stage.authorize("code=1").ok().stderr.contains("PKCE"));
        stage.call().ok();
    }
    let slack =
        Stage::new(json!({}), |_| Reply::new(200, r#"{"ok":false,"error":"bad_redirect_uri"}"#));
    slack.authorize("code=1").fails("bad_redirect_uri");
}

#[test]
fn a_refresh_names_the_same_resource_and_a_failed_one_says_why_and_what_to_do() {
    for (status, answer, reason, cure) in [
        (200, r#"{"access_token":"good"}"#, "", ""),
        (
            400,
            r#"{"error":"invalid_grant","error_description":"Expired"}"#,
            "Expired",
            "needs authorization",
        ),
        (
            400,
            r#"{"error":"invalid_request","error_description":"Unknown token"}"#,
            "Unknown token",
            "needs authorization",
        ),
        (
            200,
            r#"{"ok":false,"error":"invalid_refresh_token"}"#,
            "invalid_refresh_token",
            "needs authorization",
        ),
        (200, r#"{"ok":false,"error":"ratelimited"}"#, "ratelimited", "try again later"),
        (503, r#"{"error":"down"}"#, "down", "try again later"),
    ] {
        let stage = Stage::new(json!({}), move |request| match &*request.parameter("grant_type") {
            "refresh_token" => Reply::new(status, answer),
            _ => Reply::new(200, r#"{"access_token":"stale","refresh_token":"r"}"#),
        });
        stage.authorize("code=1").ok();
        drop(if cure.is_empty() {
            stage.call().ok()
        } else {
            stage.call().fails(reason).says(cure)
        });
    }
}

#[test]
fn an_issuer_for_many_tenants_is_accepted_and_another_issuer_is_not_heard() {
    let entra = Stage::new(
        json!({ "issuer": "ORIGIN/{tenantid}/v2.0", "code_challenge_methods_supported": null }),
        good,
    );
    entra
        .authorize("code=1&iss=ORIGIN/0a1b-2c3d/v2.0")
        .ok()
        .says("does not declare that it supports PKCE");
    entra.call().ok();
    entra.authorize("code=1&iss=ORIGIN/a/b/v2.0").fails("issuer");
    Stage::new(json!({ "issuer": "http://127.0.0.1:1/{tenantid}/v2.0" }), good)
        .authorize("code=1")
        .fails("issuer mismatch");

    let strict =
        Stage::new(json!({ "authorization_response_iss_parameter_supported": true }), good);
    strict.authorize("error=x&error_description=Shown&iss=ORIGIN/common/v2.0").fails("Shown");
    for iss in ["&iss=http://127.0.0.1:1", ""] {
        let refused =
            strict.authorize(&format!("error=x&error_description=Forged{iss}")).fails("issuer");
        assert!(!refused.stderr.contains("Forged"));
    }
}
