//! `keygen`, `sign`, `verify` and `trust`.

use crate::support::*;

/// Starts a server with `acme/a:1.0.0`, `acme/a:2.0.0` and `acme/b:1.0.0`, all signed by the
/// returned key.
fn stage() -> (Server, User, String) {
    let server = Server::start();
    let author = server.admin();
    let [key, public] = author.keygen("acme");
    for name in ["acme/a:1.0.0", "acme/a:2.0.0", "acme/b:1.0.0"] {
        author
            .run(&[
                "publish",
                Folder::server(&format!("description = '{name}'")).arg(),
                name,
                "--sign",
                &key,
            ])
            .ok();
    }
    (server, author, public)
}

fn trusting(host: &str, public: &str) -> User {
    let user = User::of(host);
    user.run(&["trust", "add", "acme", "--key", public]).ok();
    user
}

#[test]
fn keys_are_made_once_and_a_wrong_kind_is_named() {
    let user = User::new();
    let [key, public] = user.keygen("my.v1");
    assert_private(&key);
    user.run(&["keygen", "--out", "my.v1"]).fails("already exists");
    user.run(&["sign", "a/b", "--key", &public]).fails("this is a public key");
    assert!(
        !user
            .run(&["verify", "a/b", "--key", &key])
            .fails("is a private key")
            .stderr
            .contains("BEGIN")
    );
    user.run(&["publish", ".", "a/b:1", "--sign", "absent.key"]).fails("no such file");
    let ([other, _], folder) = (user.keygen("other"), Folder::connector(""));
    std::fs::copy(other, folder.join("left.key")).unwrap();
    user.run(&["publish", folder.arg(), "a/b:1", "--dry-run"]).fails("private key: left.key");
}

#[test]
fn a_signature_names_its_repository_and_version_and_signing_again_adds_nothing() {
    let (server, author, public) = stage();
    let [other, other_public] = author.keygen("other");
    let user = server.visitor();
    let verified = user.json(&["verify", "acme/a", "--key", &public]);
    assert_eq!(
        (&verified["repository"], &verified["version"]),
        (&json!("acme/mcp/a"), &json!("2.0.0"))
    );
    user.run(&["verify", "acme/a", "--key", &other_public])
        .fails("none of its signatures is by that key");

    for _ in 0..2 {
        author.run(&["sign", "acme/a", "--key", &other]).ok().prints("as acme/mcp/a:2.0.0");
    }
    user.run(&["verify", "acme/a:2.0.0", "--key", &other_public]).ok();
    let referrers =
        server.contents("acme/mcp/a")["referrers"][verified["digest"].as_str().unwrap()].take();
    assert_eq!(referrers.as_array().unwrap().len(), 2);
    author
        .run(&[
            "sign",
            &format!("acme/a:1.0.0@{}", verified["digest"].as_str().unwrap()),
            "--key",
            &other,
        ])
        .fails("does not point to that digest");
}

#[test]
fn a_mirror_that_swaps_a_manifest_strips_a_signature_or_alters_one_is_caught() {
    let (server, _author, public) = stage();
    let mirror = Front::of(&server);
    let refused = |why| {
        let user = trusting(&mirror.host, &public);
        user.run(&["pull", "acme/a:2.0.0"]).fails(why);
        assert_eq!(user.run(&["run", "acme/a:2.0.0"]).fails(why).stdout, "");
        user.run(&["verify", "acme/a:2.0.0"]).fails(why);
        assert!(user.cached("trees").is_empty());
    };
    for (from, to, why) in [
        (
            "/manifests/2.0.0",
            "/manifests/1.0.0",
            "signed as acme/mcp/a:1.0.0, and not as acme/mcp/a:2.0.0",
        ),
        ("/a/", "/b/", "signed as acme/mcp/b:1.0.0"),
    ] {
        let api = server.anonymous();
        mirror.inject(move |request, reply| {
            let path =
                request.path.replace(from, to).replace("/b/manifests/2.0.0", "/b/manifests/1.0.0");
            let answer = api.get(&path);
            if path != request.path {
                *reply = Reply::new(answer.status, answer.body);
            }
        });
        refused(why);
    }
    mirror.inject(|request, reply| {
        if request.path.contains("/referrers/") {
            reply.body = Image::index(&[]).bytes().into();
        }
    });
    refused("it has no signature");
    mirror.inject(|_, reply| {
        reply.body =
            String::from_utf8_lossy(&reply.body).replace(r#""sig":"M"#, r#""sig":"N"#).into()
    });
    refused("it has no signature");
}

#[test]
fn a_rule_holds_for_what_is_cached_already_and_works_offline() {
    let (server, author, public) = stage();
    author.publish(&Folder::server(""), "acme/unsigned:1.0.0");
    author.publish(&Folder::server(""), "other/unsigned:1.0.0");
    let ([_, stranger], user) = (author.keygen("stranger"), server.visitor());
    for name in ["acme/a", "acme/unsigned", "other/unsigned"] {
        user.pull(name);
    }
    drop(server);

    user.run(&["trust", "add", "acme", "--key", &stranger]).ok();
    user.run(&["run", "acme/a", "--offline"]).fails("none of its signatures");
    user.run(&["trust", "add", "ACME/", "--key", &public]).ok();
    user.run(&["cache", "prune"]).ok();
    assert_eq!(user.run(&["run", "acme/a"]).ok().stderr, "");
    user.run(&["verify", "acme/a", "--offline"]).ok();
    user.run(&["run", "other/unsigned"]).ok();
    for command in [
        &["run", "acme/unsigned"][..],
        &["call", "acme/unsigned", "sh"],
        &["pull", "acme/unsigned", "--offline"],
    ] {
        user.run(command).fails("it has no signature");
    }

    assert_eq!(user.json(&["trust", "list"]).as_array().unwrap().len(), 2);
    user.run(&["trust", "remove", "acme", "--key", &public]).ok().prints("1 left");
    user.run(&["run", "acme/a", "--offline"]).fails("none of its signatures");
    user.run(&["trust", "remove", "acme"]).ok();
    user.run(&["run", "acme/unsigned"]).ok();
    user.home.write("state/trust.json", "{");
    user.run(&["run", "acme/unsigned"]).fails("damaged");
}

#[test]
fn a_key_with_a_passphrase_signs_only_with_that_passphrase() {
    let server = Server::start();
    let author = server.admin();
    author.publish(&Folder::connector(""), "acme/a:1.0.0");
    author.run(&["keygen", "--passphrase", "--out", "k"]).fails("MCPDEPOT_KEY_PASSPHRASE");
    author.run_with_input(&["keygen", "--passphrase", "--out", "k"], "pässword \r\n").ok();
    let key = std::fs::read_to_string(author.home.join("k.key")).unwrap();
    assert!(key.starts_with("-----BEGIN ENCRYPTED PRIVATE KEY"));

    let sign = ["sign", "acme/a:1.0.0", "--key", "k.key"];
    author.run(&sign).fails("none was given");
    author.run_with_input(&sign, "pässword").fails("passphrase is wrong");
    let author = author.with("MCPDEPOT_KEY_PASSPHRASE", "pässword ");
    author.run(&sign).ok();
    author.run(&["verify", "acme/a:1.0.0", "--key", "k.pub"]).ok();
}
