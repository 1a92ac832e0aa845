//! Our artifacts and our client, on Debian's docker-registry.

use crate::support::*;
use crate::{tool, tool_with_input};

#[test]
fn oras_and_crane_copy_a_connector_there_and_it_pulls_with_the_same_digest() {
    let (server, user) = (Server::start(), User::new());
    let (_registry, other) = docker_registry(&user, "");
    let folder = Folder::with(&[("server.py", "hi"), ("README.md", "# Hi")]);
    let digest = server.admin().publish(&folder, "acme/a:1.0.0");
    for (copier, command) in [("oras", "cp --from-plain-http --to-plain-http"), ("crane", "copy")] {
        let copy = format!("{other}/{copier}/mcp/a:1.0.0");
        tool(&user, &format!("{copier} {command} {}/acme/mcp/a:1.0.0 {copy}", server.host)).ok();
        let reader = User::new();
        let pulled = reader.json(&["pull", &copy]);
        assert_eq!(pulled["digest"], digest);
        assert_eq!(snapshot(pulled["path"].as_str().unwrap()), snapshot(folder.path()));
    }
}

#[test]
fn publishing_there_uses_its_login_and_moves_latest() {
    let [author, reader] = [User::new(), User::new()];
    author.home.write("htpasswd", tool(&author, "htpasswd -nbB me secret").ok().stdout);
    let (_registry, host) =
        docker_registry(&author, "auth: {htpasswd: {realm: test, path: htpasswd}}");
    author.run_with_input(&["login", &host, "--username", "me"], "wrong").fails("401");
    author.run_with_input(&["login", &host, "--username", "me"], "secret").ok();
    let digests = ["1.9.0", "1.10.0", "1.2.0", "2.0.0-rc.1"]
        .map(|tag| author.publish(&Folder::connector(tag), &format!("acme/a:{tag}")));
    author.publish(
        &Folder::with(&[("connector.toml", "[remote]\nurl = 'https://example.com'")]),
        "acme/far:1.0.0",
    );

    let reference = format!("{host}/acme/mcp/a");
    reader.run(&["pull", &reference]).fails("mcpdepot login");
    tool_with_input(&reader, &format!("crane auth login {host} -u me --password-stdin"), "secret")
        .ok();
    assert_eq!(reader.text(&["pull", &reference], "digest"), digests[1]);
}

#[test]
fn the_hint_for_a_certificate_from_plain_openssl_leads_to_one_that_works() {
    let flags = "-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for (more, hint) in [
        ("-nodes", "CA:FALSE"),
        (flags.split(" -addext s").next().unwrap(), "subjectAltName"),
        (flags, ""),
    ] {
        let operator = User::new();
        let line = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=127.0.0.1";
        crate::tool(&operator, &format!("{line} {more}")).ok();
        let server = Server::by(operator, "[tls]\ncertificate = 'cert.pem'\nkey = 'key.pem'", &[]);
        let user = server
            .admin()
            .with("SSL_CERT_FILE", &format!("{}/cert.pem", server.operator.home.arg()));
        let outcome = user.run(&["whoami"]);
        let outcome = if hint.is_empty() { outcome.ok() } else { outcome.fails(hint) };
        assert!(!outcome.stderr.contains("SSL_CERT_FILE"));
    }
}
