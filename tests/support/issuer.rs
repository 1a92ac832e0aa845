//! An imitation of an OpenID Connect issuer, which can be made to misbehave, and what it takes to
//! sign in through one. `tests/interop/sign_on.rs` uses a real provider and a real browser.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::process::{ChildStderr, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};

use super::{
    Answer, Api, Front, Outcome, Reply, Request, Running, Server, User, Value, eventually, json,
};

pub struct FakeIssuer {
    pub url: String,
    pub front: Front,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    url: String,
    /// The number of the signing key.
    key: u8,
    /// The claims of each person, by subject.
    people: HashMap<String, Value>,
    /// The codes and refresh tokens that have not been used, each with a subject and a nonce.
    grants: HashMap<String, (String, String)>,
    issued: u64,
}

fn key(number: u8) -> SigningKey {
    SigningKey::from_slice(&[number + 1; 32]).unwrap()
}

fn merged(mut base: Value, more: &Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(more.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    base
}

impl State {
    fn token(&mut self, claims: &Value, signed_by: u8) -> String {
        self.issued += 1;
        let now = FakeIssuer::now();
        let usual = json!({ "iss": self.url, "iat": now, "exp": now + 300, "jti": self.issued.to_string() });
        let parts = [json!({ "alg": "ES256", "kid": self.key.to_string() }), merged(usual, claims)];
        let body = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        let signature: Signature = key(signed_by).sign(body.as_bytes());
        format!("{body}.{}", BASE64.encode(signature.to_bytes()))
    }

    fn grant(&mut self, subject: &str, nonce: &str) -> String {
        self.issued += 1;
        self.grants.insert(format!("grant{}", self.issued), (subject.into(), nonce.into()));
        format!("grant{}", self.issued)
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let url = self.url.clone();
        let with = |status, body: Value| {
            Reply::new(status, body.to_string()).with("content-type", "application/json")
        };
        match request.path.split('?').next().unwrap() {
            "/.well-known/openid-configuration" => with(
                200,
                json!({
                    "issuer": url,
                    "jwks_uri": format!("{url}/keys"),
                    "authorization_endpoint": format!("{url}/authorize"),
                    "token_endpoint": format!("{url}/token"),
                }),
            ),
            "/keys" => {
                let point = key(self.key).verifying_key().to_encoded_point(false);
                let [x, y] = [point.x(), point.y()].map(|part| BASE64.encode(part.unwrap()));
                let kid = self.key.to_string();
                let key = json!({ "kty": "EC", "crv": "P-256", "kid": kid, "x": x, "y": y });
                with(200, json!({ "keys": [key] }))
            }
            "/authorize" => {
                let code = self.grant(&request.parameter("person"), &request.parameter("nonce"));
                let [back, state] = ["redirect_uri", "state"].map(|name| request.parameter(name));
                Reply::new(303, "").with("location", &format!("{back}?code={code}&state={state}"))
            }
            _ if request.headers["authorization"]
                != format!("Basic {}", BASE64_STANDARD.encode("depot:secret")) =>
            {
                with(401, json!({ "error": "invalid_client" }))
            }
            _ => {
                let used = request.parameter("code") + &request.parameter("refresh_token");
                let (subject, nonce) = self.grants.remove(&used).unwrap_or_default();
                let Some(person) = self.people.get(&subject) else {
                    return with(400, json!({ "error": "invalid_grant" }));
                };
                let claims =
                    merged(json!({ "sub": subject, "aud": "depot", "nonce": nonce }), person);
                let (id_token, next) = (self.token(&claims, self.key), self.grant(&subject, ""));
                let tokens = json!({ "access_token": "a", "token_type": "bearer", "id_token": id_token, "refresh_token": next });
                with(200, tokens)
            }
        }
    }
}

impl FakeIssuer {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let front = Front::new(Box::new(move |request| shared.lock().unwrap().answer(request)));
        let url = format!("http://{}", front.host);
        state.lock().unwrap().url = url.clone();
        Self { url, front, state }
    }

    /// Seconds since 1970.
    pub fn now() -> u64 {
        std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The table for a server's settings. More of its keys can follow.
    pub fn settings(&self) -> String {
        format!("[oidc]\nissuer = '{}'\nclient_id = 'depot'\nclient_secret = 'secret'\n", self.url)
    }

    pub fn set_person(&self, subject: &str, claims: Value) {
        self.state().people.insert(subject.into(), claims);
    }

    pub fn remove_person(&self, subject: &str) {
        self.state().people.remove(subject);
    }

    pub fn rotate_key(&self) {
        self.state().key += 1;
    }

    /// An ID token with the usual claims, and `claims` over those. A null removes a claim.
    pub fn token(&self, claims: &Value) -> String {
        let mut state = self.state();
        let key = state.key;
        state.token(claims, key)
    }

    /// Like [`Self::token`], but signed with a key that is not the one that it names.
    pub fn forged_token(&self, claims: &Value) -> String {
        self.state().token(claims, 200)
    }

    /// Returns a new user of `server`, who has logged in through the browser as `subject`.
    pub fn log_in(&self, server: &Server, subject: &str) -> User {
        let (user, browser) = (server.visitor(), Browser::signed_in(server, subject));
        let login = PendingLogin::of(user.command(&["login", "--no-browser"]));
        browser.confirm(&login.code).is(200);
        login.finish().ok();
        user
    }
}

/// The part of a browser that signing in needs.
pub struct Browser(pub Api);

impl Browser {
    /// Signs in at the provider. Returns a browser that has the attempt's cookie, and the address
    /// that the provider sends it back to.
    pub fn coming_back(server: &Server, subject: &str) -> (Self, String) {
        let begun = server.anonymous().get("/login/provider").is(303);
        let back =
            server.anonymous().get(&format!("{}&person={subject}", begun.header("location")));
        (Self::with_cookie_of(server, &begun), back.is(303).header("location"))
    }

    pub fn signed_in(server: &Server, subject: &str) -> Self {
        let (browser, callback) = Self::coming_back(server, subject);
        Self::with_cookie_of(server, &browser.0.get(&callback).is(303))
    }

    pub fn with_cookie_of(server: &Server, answer: &Answer) -> Self {
        let cookie = answer.header("set-cookie");
        Self(server.anonymous().header("cookie", cookie.split(';').next().unwrap()))
    }

    pub fn confirm(&self, code: &str) -> Answer {
        self.0.send("POST", "/login/device", format!("code={code}"))
    }
}

/// A running `mcpdepot login` that has shown its code.
pub struct PendingLogin {
    pub page: String,
    pub code: String,
    process: Running,
    stderr: BufReader<ChildStderr>,
}

impl PendingLogin {
    pub fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let shown = line.trim().strip_prefix("To log in, open ");
        let (page, code) =
            shown.and_then(|rest| rest.split_once(" and enter the code ")).expect(&line);
        Self { page: page.into(), code: code.into(), process: Running(child), stderr }
    }

    pub fn finish(mut self) -> Outcome {
        eventually("the login has ended", || self.process.0.try_wait().unwrap().is_some());
        let (mut stdout, mut stderr) = (String::new(), String::new());
        self.process.0.stdout.take().unwrap().read_to_string(&mut stdout).unwrap();
        self.stderr.read_to_string(&mut stderr).unwrap();
        Outcome { code: self.process.0.wait().unwrap().code(), stdout, stderr }
    }
}
