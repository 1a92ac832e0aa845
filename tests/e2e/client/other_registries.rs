//! The client against imitations of hosted registries. Each quirk is taken from that registry's
//! documents, sources or bug reports.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use crate::support::*;

/// `ada:right`.
const BASIC: &str = "Basic YWRhOnJpZ2h0";

/// A registry that does not say that it is mcpdepot's. `quirk` can answer a request in its place.
fn imitation(
    quirk: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
) -> (Server, Front, User) {
    let server = Server::with("", &["--no-auth"]);
    let behind = Front::forwarding(&server);
    let front = Front::new(Box::new(move |request| {
        let mut reply = quirk(request).unwrap_or_else(|| behind(request));
        reply.headers.retain(|(name, _)| !name.contains("mcpdepot"));
        reply
    }));
    let user = User::of(&front.host);
    (server, front, user)
}

fn refusal(status: u16, code: &str, message: &str) -> Reply {
    Reply::new(status, json!({ "errors": [{ "code": code, "message": message }] }).to_string())
}

fn authorization(request: &Request) -> &str {
    request.headers.get("authorization").map_or("", String::as_str)
}

fn challenge(request: &Request, scope: &str) -> Reply {
    let realm = format!("http://{}/token", request.headers["host"]);
    refusal(401, "UNAUTHORIZED", "log in")
        .with("www-authenticate", &format!(r#"Bearer realm="{realm}",service="s",scope="{scope}""#))
}

/// Issues a token that is the list of its scopes. Like Google's, it refuses a made-up repository.
fn token_service(request: &Request) -> Reply {
    let is_known =
        authorization(request) == BASIC || request.parameter("refresh_token") == "identity";
    let scopes = request.parameters("scope").join(" ");
    match scopes.split_whitespace().all(|scope| scope.contains("acme/")) {
        _ if !is_known => refusal(401, "UNAUTHORIZED", "wrong password"),
        true => Reply::new(
            200,
            json!({ "token": "", "access_token": format!("for {scopes}.") }).to_string(),
        ),
        false => refusal(400, "NAME_INVALID", "no such project"),
    }
}

/// Demands a token whose scopes include `needs(request)`, if that is anything.
fn guarded(needs: fn(&Request) -> Option<&'static str>) -> impl Fn(&Request) -> Option<Reply> {
    move |request| match needs(request) {
        _ if request.path.starts_with("/token") => Some(token_service(request)),
        Some(scope)
            if !(authorization(request).starts_with("Bearer for")
                && authorization(request).contains(scope)) =>
        {
            Some(challenge(request, scope))
        }
        _ => None,
    }
}

fn is_write(request: &Request) -> bool {
    !["GET", "HEAD"].contains(&&*request.method)
}

fn like_azure(request: &Request) -> Option<&'static str> {
    Some(match &request.path {
        path if path == "/v2/" => "",
        path if path.contains("/tags/list") => "repository:acme/mcp/a:metadata_read",
        _ => "repository:acme/mcp/a:pull",
    })
}

#[test]
fn every_kind_of_challenge_is_answered_and_a_wrong_password_is_refused() {
    type Quirk = Box<dyn Fn(&Request) -> Option<Reply> + Send + Sync>;
    let kinds: [(&str, Quirk); 3] = [
        ("a scope for each action", Box::new(guarded(like_azure))),
        (
            "open for reads",
            Box::new(guarded(|request| {
                is_write(request).then_some("repository:acme/mcp/a:pull,push")
            })),
        ),
        (
            "open for reads, with Basic",
            Box::new(|request| {
                let asked = Reply::new(401, "").with("www-authenticate", r#"Basic realm="r""#);
                (is_write(request) && authorization(request) != BASIC).then_some(asked)
            }),
        ),
    ];
    for (kind, quirk) in kinds {
        let (_server, _front, user) = imitation(quirk);
        user.run_with_input(&["login", "--username", "ada"], "wrong").fails("401");
        let stderr = user.run_with_input(&["login", "--username", "ada"], "right").ok().stderr;
        assert!(!stderr.contains("warning"), "{kind}: {stderr}");
        user.publish(&Folder::connector(""), "acme/a:1.0.0");
        user.run(&["add", "acme/a"]).ok().prints("1.0.0");
    }
    let (_server, _front, user) = imitation(|_| None);
    user.run_with_input(&["login", "--username", "ada"], "any").ok().says("was not checked");
}

#[test]
fn dockers_identity_token_goes_only_to_the_token_service() {
    let (_server, front, user) = imitation(guarded(like_azure));
    let saved = json!({ "auths": { &front.host: { "identitytoken": "identity" } } });
    user.home.write("docker/config.json", saved.to_string());
    let folder = user.home.join("docker");
    user.with("DOCKER_CONFIG", folder.to_str().unwrap())
        .publish(&Folder::connector(""), "acme/a:1.0.0");
    assert!(
        front.take_requests().iter().all(|request| !authorization(request).starts_with("Basic"))
    );
}

#[test]
fn a_token_service_that_is_busy_is_tried_again_and_never_blamed_on_the_login() {
    for status in [429, 503] {
        let (failures, guard) = (Arc::new(AtomicUsize::new(1)), guarded(like_azure));
        let left = Arc::clone(&failures);
        let (_server, _front, user) = imitation(move |request| {
            let is_busy = request.path.starts_with("/token") && left.load(Ordering::SeqCst) > 0;
            is_busy
                .then(|| left.fetch_sub(1, Ordering::SeqCst))
                .map(|_| Reply::new(status, ""))
                .or_else(|| guard(request))
        });
        user.run_with_input(&["login", "--username", "ada"], "right").ok();
        failures.store(100, Ordering::SeqCst);
        assert!(!user.run(&["whoami"]).fails(&status.to_string()).stderr.contains("log in"));
    }
}

#[test]
fn an_immutable_latest_is_only_a_warning_and_a_version_is_never_replaced() {
    for (status, code, message) in [
        (403, "DENIED", "cannot be updated due to immutability settings"),
        (401, "IMMUTABLE_TAG", "tag is immutable"),
        (400, "TAG_INVALID", "cannot be overwritten because the repository is immutable"),
        (405, "REGISTRY_DISALLOWED_OPERATION", "The operation is disallowed"),
        (412, "PRECONDITION", "configured as immutable"),
        (409, "REDEPLOY_DISABLED", "no"),
    ] {
        let tagged = std::sync::Mutex::new(std::collections::HashSet::new());
        let (_server, _front, user) = imitation(move |request| {
            let is_tag = request.method == "PUT" && request.path.contains("/manifests/");
            let is_taken = is_tag && !tagged.lock().unwrap().insert(request.path.clone());
            // The server behind this one moves `latest` by itself.
            let hides = request.method == "HEAD" && request.path.ends_with("/latest");
            is_taken.then(|| refusal(status, code, message)).or(hides.then(|| Reply::new(403, "")))
        });
        let (old, new) = (Folder::connector("old"), Folder::connector("new"));
        user.publish(&old, "acme/a:1.0.0");
        user.publish(&old, "acme/a:1.0.0");
        user.run(&["publish", new.arg(), "acme/a:1.0.0"])
            .fails("already exists with other content");
        user.run(&["publish", new.arg(), "acme/a:1.1.0"])
            .ok()
            .says("`latest` was not moved")
            .says(message);
    }
}

#[test]
fn a_refusal_comes_with_its_detail_and_with_what_to_do() {
    for (status, error, hint) in [
        (
            400,
            json!({ "message": "manifest invalid", "detail": "unknown media type: x/y" }),
            "DYNAMIC_MEDIA_TYPES",
        ),
        (
            400,
            json!({ "message": "manifest invalid", "detail": { "description": "HTTP 403" } }),
            "HTTP 403",
        ),
        (401, json!({ "message": "project acme not found" }), "create it there first"),
        (
            404,
            json!({ "message": "'a' does not exist in the registry with id '1'" }),
            "create it there first",
        ),
        (401, json!({ "code": "IMMUTABLE_TAG", "message": "no" }), "does not let this tag move"),
    ] {
        let (_server, _front, user) = imitation(move |request| {
            let reply = Reply::new(status, json!({ "errors": [error] }).to_string());
            (request.method == "PUT" && request.path.contains("/manifests/")).then_some(reply)
        });
        user.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0"]).fails(hint);
    }
    let hub = ["publish", "--offline", "docker.io/acme/mcp/a:1.0.0", "--join", &digest(b"")];
    User::new().run(&hub).fails("two parts").says("docker.io/acme/a");
}

#[test]
fn signatures_are_found_however_a_registry_says_that_it_has_no_referrers_api() {
    for status in [400, 404, 405, 406, 501] {
        let (_server, front, user) = imitation(move |request| {
            request.path.contains("/referrers/").then(|| Reply::new(status, "<html>"))
        });
        front.inject(|_, reply| reply.headers.retain(|(name, _)| name != "oci-subject"));
        let [private, public] = user.keygen("k");
        user.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0", "--sign", &private])
            .ok();
        user.run(&["verify", "acme/a:1.0.0", "--key", &public]).ok();
    }
}

#[test]
fn a_download_waits_as_long_as_it_is_told_to_and_does_without_ranges() {
    let image =
        Image::with_code(tar().entry(tar::EntryType::Regular, 0o644, "big", &noise(1, 9000)).gz());
    let (front, layer) = (Front::serving(&image), image.layer());
    let mut attempts = Vec::new();
    front.inject(move |request, reply| {
        attempts.extend(request.is_for_blob(&layer).then(Instant::now));
        match attempts[..] {
            _ if !request.is_for_blob(&layer) => {}
            [_] => *reply = Reply::new(429, "").with("retry-after", "1"),
            [first, second] if (second - first).as_millis() < 1000 => *reply = Reply::new(403, ""),
            [_, _] => reply.cut_at = Some(4000),
            _ if request.headers.contains_key("range") => *reply = Reply::new(500, ""),
            _ => {}
        }
    });
    User::of(&front.host).pull("acme/a");
    front.inject(|_, reply| {
        *reply = Reply::new(429, "").with("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")
    });
    User::of(&front.host).run(&["pull", "acme/a"]).fails("try again in");
}

#[test]
fn a_socks_proxy_gets_the_name_of_the_registry() {
    use std::io::{Read, Write};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("socks5h://{}", listener.local_addr().unwrap());
    let asked = std::thread::spawn(move || {
        let (mut stream, mut bytes) = (listener.accept().unwrap().0, [0; 64]);
        stream.read_exact(&mut bytes[..3]).unwrap();
        stream.write_all(&[5, 0]).unwrap();
        let length = stream.read(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    });
    User::of("depot.invalid").with("ALL_PROXY", &proxy).run(&["whoami"]).fails("cannot reach");
    eventually("the proxy was asked", || asked.is_finished());
    assert!(asked.join().unwrap().contains("depot.invalid"));
}
