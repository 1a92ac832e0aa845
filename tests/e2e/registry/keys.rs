//! `login --key`.

use ssh_key::{HashAlg, LineEnding};

use crate::support::keys::{log_in, new_key, sign, signed};
use crate::support::*;

#[test]
fn a_new_key_waits_for_approval_and_then_signs_in_and_renews_itself() {
    let server = Server::start();
    let (admin, user) = (server.admin(), server.visitor());
    let waiting = user.run(&["login", "--key", "--username", "carol"]);
    let fingerprint =
        admin.json(&["admin", "key", "list"])[0]["fingerprint"].as_str().unwrap().to_owned();
    waiting.fails(&format!("mcpdepot admin key approve {fingerprint}"));
    admin.run(&["admin", "key", "approve", &fingerprint]).ok();
    user.run(&["login", "--key", "--namespace", "carol"]).ok().prints("as carol");
    user.publish(&Folder::connector(""), "carol/a:1.0.0");

    let before = user.json(&["whoami"])["token"].take();
    let saved = std::fs::read_to_string(user.state("credentials.json")).unwrap();
    user.home.write(
        "state/credentials.json",
        saved.replace(before["expires_at"].as_str().unwrap(), "2020-01-01T00:00:00Z"),
    );
    let after = user.json(&["whoami"])["token"].take();
    assert!(after["id"] != before["id"] && after["scope"] == before["scope"]);

    admin.run(&["admin", "key", "remove", &fingerprint]).ok();
    user.run(&["whoami"]).fails("revoked");
}

#[test]
fn claiming_an_existing_account_takes_the_administrators_own_word() {
    let (server, key) = (Server::start(), new_key());
    let (admin, user) = (server.admin(), server.visitor());
    user.home.write("id", key.to_openssh(LineEnding::CRLF).unwrap().as_bytes());
    user.home.write("id.pub", key.public_key().to_openssh().unwrap());
    user.run(&["login", "--key", "id.pub"]).fails("it is a public key");
    user.run(&["login", "--key", "id", "--username", "admin"]).fails("waiting");
    let approve = ["admin", "key", "approve", &key.fingerprint(HashAlg::Sha256).to_string()];
    admin.run(&approve).fails("--user admin");
    admin.run(&[&approve[..], &["--user", "dave"]].concat()).ok();
    user.run(&["login", "--key", "id"]).ok().prints("as dave");
}

#[test]
fn a_challenge_is_good_once_for_this_registry_and_for_the_scope_that_was_signed() {
    let (server, key) = (Server::start(), new_key());
    let api = server.anonymous();
    let while_waiting = signed(&server, &key, &server.host);
    log_in(&api, &while_waiting).refused(403, "KEY_PENDING");
    let choice =
        json!({ "fingerprint": key.fingerprint(HashAlg::Sha256).to_string(), "user": "erin" });
    server.api().post("/api/v1/admin/keys/approve", choice).is(200);
    log_in(&api, &while_waiting).is(401);

    let login = signed(&server, &key, &server.host);
    let challenge = login["challenge"].as_str().unwrap();
    let mut widened = login.clone();
    widened["challenge"] = json!(challenge.replace("pull", "push"));
    log_in(&api, &widened).is(401);
    log_in(&api, &sign(&key, &challenge.replace("nonce_W", "nonce_X"))).is(401);
    assert_eq!(log_in(&api, &login).is(200).json()["scope"]["actions"], json!(["pull"]));
    log_in(&api, &login).is(401);

    let relayed = signed(&server, &key, "other.example");
    assert!(
        log_in(&api.header("host", "other.example"), &relayed)
            .refused(403, "DENIED")
            .contains("--public-url")
    );
}

#[test]
fn the_queue_of_unknown_keys_is_bounded() {
    let server = Server::with("pending_keys = 2", &[]);
    let statuses = [(); 3]
        .map(|()| log_in(&server.anonymous(), &signed(&server, &new_key(), &server.host)).status);
    assert_eq!(statuses, [403, 403, 429]);
    assert_eq!(server.api().get("/api/v1/admin/keys").json().as_array().unwrap().len(), 2);
}

#[test]
fn resetting_the_administrators_token_removes_their_keys_too() {
    let (mut server, key) = (Server::start(), new_key());
    log_in(&server.anonymous(), &signed(&server, &key, &server.host)).is(403);
    let choice =
        json!({ "fingerprint": key.fingerprint(HashAlg::Sha256).to_string(), "user": "admin" });
    server.api().post("/api/v1/admin/keys/approve", choice).is(200);
    server.kill();
    let again =
        Server::with("", &["--data", server.data().to_str().unwrap(), "--reset-admin-token"]);
    log_in(&again.anonymous(), &signed(&again, &key, &again.host)).refused(403, "KEY_PENDING");
}
