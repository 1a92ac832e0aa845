//! `login`, `logout`, `whoami`, and which credential goes where.

use base64::Engine;

use crate::support::*;

#[test]
fn login_saves_a_good_token_privately_and_makes_its_registry_the_default() {
    let (server, user) = (Server::start(), User::new());
    user.home.write("state/settings.toml", "# mine\ntimeout = '9s'\n");
    user.run_with_input(&["login", &server.host], "wrong").fails("not known here");
    user.run(&["login", &server.host]).fails("no secret was given");
    assert!(!user.state("credentials.json").exists());

    user.run_with_input(&["login", &server.host], &format!("{}\r\n", server.token()))
        .ok()
        .prints("as admin");
    assert_private(user.state("credentials.json"));
    assert!(
        std::fs::read_to_string(user.state("settings.toml"))
            .unwrap()
            .starts_with("# mine\ntimeout")
    );
    assert_eq!(user.text(&["whoami"], "registry"), server.host);
    assert_eq!(
        user.text(&["whoami", &server.host.replace("127.0.0.1", "localhost")], "user"),
        "admin"
    );

    user.run(&["logout"]).ok();
    user.run(&["whoami"]).fails("mcpdepot login");
    user.run(&["publish", Folder::connector("").arg(), "a/b:1.0.0"]).fails("mcpdepot login");
}

#[test]
fn the_flag_wins_over_the_variable_and_that_over_the_setting() {
    let (folder, user) = (Folder::connector(""), User::new());
    let host = |user: &User, more: &[&str]| {
        let reference = user
            .text(&[&["publish", folder.arg(), "a/b:1", "--dry-run"], more].concat(), "reference");
        reference.strip_suffix("/a/mcp/b:1").unwrap().to_owned()
    };
    user.home.write("state/settings.toml", "registry = 'localhost:1'");
    assert_eq!(host(&user, &[]), "localhost:1");
    let user = user.with("MCPDEPOT_REGISTRY", "localhost:2");
    assert_eq!(host(&user, &[]), "localhost:2");
    assert_eq!(host(&user, &["--registry", "localhost:3"]), "localhost:3");
}

#[test]
fn the_token_variable_goes_to_the_default_registry_and_no_other() {
    let server = Server::start();
    server.admin().publish(&Folder::connector(""), "acme/a:1.0.0");
    let other = Front::of(&server);
    server.admin().pull(&format!("{}/acme/mcp/a", other.host));
    let requests = other.take_requests();
    assert!(
        requests.len() > 2
            && requests.iter().all(|request| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn dockers_saved_credentials_work_through_the_bearer_flow_of_another_registry() {
    let server = Server::with("private = true", &[]);
    let front = Front::of(&server);
    front.inject(|_, reply| reply.headers.retain(|(name, _)| !name.starts_with("mcpdepot")));
    let (user, folder) = (User::of(&front.host), Folder::connector("a"));
    user.run(&["pull", "acme/a"]).fails("401");

    let auth = base64::prelude::BASE64_STANDARD.encode(format!("me:{}", server.token()));
    user.home.write(
        ".docker/config.json",
        json!({ "auths": { &front.host: { "auth": auth } } }).to_string(),
    );
    user.publish(&folder, "acme/a:1.0.0");
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
    assert!(front.take_requests().iter().any(|request| request.path.starts_with("/token")));
    assert_eq!(user.text(&["whoami"], "user"), "me");
}

#[test]
fn a_challenge_is_answered_even_if_the_registry_did_not_ask_for_a_login_at_first() {
    let (server, folder) = (Server::with("private = true", &[]), Folder::connector("a"));
    server.admin().publish(&folder, "acme/a:1.0.0");
    let front = Front::of(&server);
    front.inject(|request, reply| {
        reply.headers.retain(|(name, _)| !name.starts_with("mcpdepot"));
        let sent = request.headers.get("authorization").map_or("", String::as_str);
        if request.path == "/v2/" {
            *reply = Reply::new(200, "{}");
        } else if request.path.starts_with("/v2/") && !sent.starts_with("Bearer ") {
            let realm = format!("http://{}/token", request.headers["host"]);
            let challenge = format!(r#"Basic realm="x", bearer Realm="{realm}", service=depot"#);
            *reply = Reply::new(401, "").with("www-authenticate", &challenge);
        }
    });
    let user = User::of(&front.host);
    user.run_with_input(&["login", "--username", "me"], &server.token()).ok();
    front.take_requests();
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
    let mut asked: Vec<_> = front.take_requests().into_iter().map(|request| request.path).collect();
    asked.retain(|path| path.starts_with("/token"));
    // One token is for the list of revocations, and the other for all the content.
    assert_eq!(asked, ["/token?service=depot&scope=repository%3Aacme%2Fmcp%2Fa%3Apull"; 2]);
}

#[test]
fn a_challenge_that_comes_only_with_a_blobs_upload_or_download_is_answered() {
    let (server, folder) = (Server::start(), Folder::connector("a"));
    let front = Front::of(&server);
    front.inject(|request, reply| {
        reply.headers.retain(|(name, _)| !name.starts_with("mcpdepot"));
        let sent = request.headers.get("authorization").map_or("", String::as_str);
        let is_transfer = request.method == "POST" || reply.status == 200;
        if request.path == "/v2/" {
            *reply = Reply::new(200, "{}");
        } else if request.path.contains("/blobs/") && is_transfer && !sent.starts_with("Bearer ") {
            let challenge = format!(r#"Bearer realm="http://{}/token""#, request.headers["host"]);
            *reply = Reply::new(401, "").with("www-authenticate", &challenge);
        }
    });
    let user = User::of(&front.host);
    user.run_with_input(&["login", "--username", "me"], &server.token()).ok();
    user.publish(&folder, "acme/a:1.0.0");
    assert_eq!(snapshot(User::of(&front.host).pull("acme/a")), snapshot(folder.path()));
}

#[test]
fn the_password_does_not_go_to_a_token_service_that_the_target_of_a_redirect_names() {
    let other = Front::new(Box::new(|request| {
        let challenge = format!(r#"Bearer realm="http://{}/token""#, request.headers["host"]);
        Reply::new(401, "").with("www-authenticate", &challenge)
    }));
    let target = format!("http://{}/v2/", other.host);
    let registry = Front::new(Box::new(move |_| Reply::new(307, "").with("location", &target)));
    let user = User::of(&registry.host).with("MCPDEPOT_TOKEN", "planted");
    user.run(&["pull", "acme/a"]).fails("401");
    let requests = other.take_requests();
    assert!(!requests.is_empty());
    assert!(requests.iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn logins_saved_by_a_newer_release_are_refused_and_left_alone() {
    let (user, saved) = (User::new(), r#"{"format":2,"registries":[]}"#);
    user.home.write("state/credentials.json", saved);
    user.run(&["logout"]).fails("newer mcpdepot");
    assert_eq!(std::fs::read_to_string(user.state("credentials.json")).unwrap(), saved);
}
