//! Third-party clients against our registry, with authentication on.

use crate::support::*;
use crate::{tool, tool_with_input};

/// Starts a server with one connector in a private namespace. Also returns the connector's digest
/// and its owner's token.
fn stage() -> (Server, String, String) {
    let server = Server::start();
    let (token, folder) = (server.add_user("alice"), Folder::connector("hi"));
    let digest = server
        .user_with(&token)
        .text(&["publish", folder.arg(), "acme/a:1.0.0", "--private"], "digest");
    (server, digest, token)
}

#[test]
fn oras_pushes_pulls_attaches_lists_and_deletes() {
    let ((server, _, token), user) = (stage(), User::new());
    let (host, content) = (&server.host, noise(1, 3 << 20));
    let oras = |line: &str| tool(&user, &format!("oras {line} --plain-http"));
    user.home.write("file", &content);
    oras(&format!("push {host}/acme/files:v1 file")).fails("");
    oras(&format!("pull {host}/acme/mcp/a:1.0.0")).fails("");
    tool_with_input(
        &user,
        &format!("oras login {host} --plain-http -u alice --password-stdin"),
        &token,
    )
    .ok();

    oras(&format!("push {host}/acme/files:v1 file")).ok();
    oras(&format!("pull {host}/acme/files:v1 --output out")).ok();
    assert!(std::fs::read(user.home.join("out/file")).unwrap() == content);
    oras(&format!("attach {host}/acme/mcp/a:1.0.0 --artifact-type text/note file")).ok();
    oras(&format!("discover {host}/acme/mcp/a:1.0.0")).ok().prints("text/note");
    assert_eq!(oras(&format!("repo tags {host}/acme/mcp/a")).ok().stdout, "1.0.0\nlatest\n");
    tool(&user, &format!("crane catalog {host}")).ok().prints("acme/files");
    oras(&format!("manifest delete --force {host}/acme/files:v1")).ok();
    server.api().manifest("acme/files", "v1").is(404);
}

#[test]
fn crane_and_skopeo_carry_a_connector_out_and_back_with_its_digest() {
    let (server, digest, token) = stage();
    let (host, from) = (&server.host, format!("{}/acme/mcp/a:1.0.0", server.host));
    let skopeo = "skopeo --insecure-policy copy --src-tls-verify=false --dest-tls-verify=false --authfile auth.json";
    for (name, login, out, back) in [
        (
            "crane",
            "crane auth login",
            format!("crane pull --format oci {from} layout"),
            "crane push layout ".to_owned(),
        ),
        (
            "skopeo",
            "skopeo login --tls-verify=false --authfile auth.json",
            format!("{skopeo} docker://{from} oci:layout:a"),
            format!("{skopeo} oci:layout:a docker://"),
        ),
    ] {
        let user = User::new();
        user.home.write("auth.json", "{}");
        assert_ne!(
            tool(&user, &out).code,
            Some(0),
            "{name} read a private connector with no login"
        );
        tool_with_input(&user, &format!("{login} -u alice --password-stdin {host}"), &token).ok();
        tool(&user, &out).ok();
        tool(&user, &format!("{back}{host}/{name}/mcp/a:1.0.0")).ok();
        assert_eq!(server.visitor().text(&["pull", &format!("{name}/a")], "digest"), digest);
    }
}

#[test]
fn crane_pushes_a_docker_image_and_a_copy_keeps_its_digest() {
    let ((server, _, token), user) = (stage(), User::new());
    let host = &server.host;
    user.home.write("layer.tar", tar().file("a", "1").gz());
    tool_with_input(&user, &format!("crane auth login {host} -u alice --password-stdin"), &token)
        .ok();
    tool(&user, &format!("crane append -f layer.tar -t {host}/acme/image:v1")).ok();
    tool(&user, &format!("crane copy {host}/acme/image:v1 {host}/acme/copy:v1")).ok();
    tool(&user, &format!("crane validate --remote {host}/acme/copy:v1")).ok();
    let [original, copy] =
        ["acme/image", "acme/copy"].map(|name| server.api().manifest(name, "v1"));
    assert_eq!(
        (original.body, copy.header("content-type")),
        (copy.body.clone(), "application/vnd.docker.distribution.manifest.v2+json".into())
    );
}

#[test]
fn stock_ollama_pulls_a_public_artifact() {
    let (server, folder) = (Server::start(), Folder::connector("hi"));
    // Ollama requires a name with exactly two parts. mcpdepot allows such a name when the reference
    // includes a registry.
    let name = format!("{}/acme/hi:1.0.0", server.host);
    server.admin().publish(&folder, &name);
    let user = User::new().with("OLLAMA_NO_CLOUD", "1");
    let (_ollama, host) = daemon(|host| {
        let mut command = user.program("ollama");
        command.arg("serve").env("OLLAMA_HOST", host);
        command
    });
    let user = user.with("OLLAMA_HOST", &host);
    tool(&user, &format!("ollama pull --insecure http://{name}")).ok();

    let layer = server.api().manifest("acme/hi", "1.0.0").json()["layers"][0]["digest"].take();
    let file =
        user.home.join(".ollama/models/blobs").join(layer.as_str().unwrap().replace(':', "-"));
    assert_eq!(digest(std::fs::read(file).unwrap()), layer);
}
