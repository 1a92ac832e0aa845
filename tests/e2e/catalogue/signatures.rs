//! What a connector's page says about its signatures.

use crate::support::*;

/// The badges about signatures on a version's page.
fn badges(server: &Server, name: &str, version: &str) -> Vec<String> {
    let page = server.anonymous().get(&format!("/connectors/{name}?version={version}")).is(200);
    let html = String::from_utf8(page.body).unwrap();
    let texts = html.split(['<', '>']).filter(|text| text.starts_with("signed"));
    texts.map(str::to_owned).collect()
}

#[test]
fn a_page_names_the_signer_only_if_a_registered_key_signed_that_name_and_version() {
    let server = Server::start();
    let (admin, folder) = (server.admin(), Folder::server(""));
    let ([ours, our_public], [theirs, _]) = (admin.keygen("ours"), admin.keygen("theirs"));
    admin.run(&["publish", folder.arg(), "acme/a:1.0.0", "--sign", &ours]).ok();
    admin.run(&["publish", folder.arg(), "acme/b:1.0.0", "--sign", &theirs]).ok();
    assert_eq!(badges(&server, "acme/a", "1.0.0"), ["signed, unverified"]);

    admin.run(&["namespace", "key", "add", "acme", "release", "--key", &our_public]).ok();
    for version in ["1.0.0", "latest"] {
        assert_eq!(badges(&server, "acme/a", version), ["signed by acme/release"]);
    }
    assert_eq!(badges(&server, "acme/b", "1.0.0"), ["signed, unverified"]);

    // The same content and signature, under a version that was not signed.
    let manifest = server.api().manifest("acme/mcp/a", "1.0.0").is(200);
    let api = server.api().header("content-type", &manifest.header("content-type"));
    api.send("PUT", "/v2/acme/mcp/a/manifests/2.0.0", manifest.body).is(201);
    assert_eq!(badges(&server, "acme/a", "2.0.0"), ["signed, unverified"]);

    admin.run(&["namespace", "key", "remove", "acme", "release"]).ok();
    assert_eq!(badges(&server, "acme/a", "1.0.0"), ["signed, unverified"]);
}

#[test]
fn a_key_is_registered_once_under_a_plain_name_and_goes_with_its_namespace() {
    let server = Server::start();
    let admin = server.admin();
    let ([private, public], [_, other]) = (admin.keygen("one"), admin.keygen("other"));
    let add = |name, file| admin.run(&["namespace", "key", "add", "acme", name, "--key", file]);
    add("release", &public).fails("there is no namespace acme");
    admin.run(&["namespace", "set", "acme", "--public"]).ok();
    add("release", &private).fails("this is a private key");
    add("the security team", &public).says("a key's name has up to 40 letters");
    for _ in 0..2 {
        add("release", &public).ok();
    }
    add("again", &public).fails("already registered as release");
    add("release", &other).fails("another key already has the name release");
    let listed = || admin.json(&["namespace", "key", "list", "acme"]);
    assert_eq!((listed().as_array().unwrap().len(), &listed()[0]["name"]), (1, &json!("release")));
    admin.run(&["admin", "audit"]).ok().prints("signing-key.add");

    admin.run(&["namespace", "delete", "acme"]).ok();
    admin.run(&["namespace", "set", "acme", "--public"]).ok();
    assert_eq!(listed(), json!([]));
}
