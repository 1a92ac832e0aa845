//! A token's last use, lifetime and children.

use crate::support::*;

fn named(user: &User, name: &str) -> Value {
    let tokens = user.json(&["token", "list"]);
    tokens.as_array().unwrap().iter().find(|token| token["name"] == name).unwrap().clone()
}

#[test]
fn a_token_shows_when_it_was_last_used() {
    let server = Server::start();
    let (admin, token) = (server.admin(), server.admin().text(&["token", "create", "a"], "token"));
    assert_eq!(named(&admin, "a")["last_used_at"], Value::Null);
    server.api_as(&token).get("/v2/").is(200);
    let used = named(&admin, "a")["last_used_at"].take();
    admin.run(&["token", "list"]).ok().prints("LAST USED").prints(&used.as_str().unwrap()[..19]);
}

#[cfg(unix)]
#[test]
fn the_last_use_survives_a_restart() {
    let mut server = Server::start();
    server.api_as(&server.admin().text(&["token", "create", "a"], "token")).get("/v2/").is(200);
    let used = named(&server.admin(), "a")["last_used_at"].take();
    server.terminate();
    server.wait();
    server.restart();
    assert!(used.is_string() && named(&server.admin(), "a")["last_used_at"] == used);
}

#[test]
fn the_maximum_lifetime_applies_to_old_and_new_tokens_but_not_to_the_first() {
    let mut server = Server::start();
    let old = server.add_user("ada");
    server.operator.home.write("server.toml", "max_token_lifetime = '2s'");
    server.restart();
    let new = server.admin().text(&["token", "create", "--expires", "90d"], "token");
    for token in [&old, &new] {
        eventually("it has expired", || server.api_as(token).get("/v2/").status == 401);
    }
    server.admin().run(&["token", "list", "--user", "ada"]).ok().prints("expired");
}

#[test]
fn revoking_with_children_ends_a_tokens_whole_family_and_no_other() {
    let server = Server::start();
    let make = |parent: &User| {
        let issued = parent.json(&["token", "create"]);
        (
            server.user_with(issued["token"].as_str().unwrap()),
            issued["id"].as_str().unwrap().to_owned(),
        )
    };
    let admin = server.admin();
    let ((leaked, id), (sibling, _)) = (make(&admin), make(&admin));
    let (child, child_id) = make(&leaked);
    let (grandchild, _) = make(&child);
    let backdoor = server.user_with(&leaked.text(&["admin", "user", "add", "eve"], "token"));
    admin.run(&["token", "revoke", &child_id]).ok().says("leaves 1 token");
    grandchild.run(&["whoami"]).ok();

    admin.run(&["token", "revoke", &id, "--with-children"]).ok().prints("of eve");
    for user in [leaked, grandchild, backdoor] {
        user.run(&["whoami"]).fails("revoked");
    }
    sibling.run(&["whoami"]).ok();
}
