//! `delete` and `namespace delete`.

use super::*;

#[test]
fn a_deleted_version_is_gone_but_its_revocation_and_its_number_stay() {
    let (server, bad) = stage();
    let (admin, user) = (server.admin(), always_asking(server.visitor(), ""));
    user.pull("acme/a:1.1.0");
    let publisher = server.user_with(&member(&server, "pat", "publisher"));
    publisher.run(&["delete", "acme/a:1.1.0"]).fails("403");
    admin.run(&["delete", "acme/a"]).fails("no tag and no digest");

    assert_eq!(admin.json(&["delete", "acme/a:1.1.0"])["content_deleted"], true);
    server.collect();
    server.api().manifest(NAME, &bad).is(404);
    revoke(&server);
    user.run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);
    server.visitor().run(&["pull", "acme/a:1.1.0"]).fails(REFUSAL);
    admin.run(&["publish", version("other").arg(), "acme/a:1.1.0"]).fails("1.1.0");
}

#[test]
fn deleting_a_tag_keeps_the_content_that_another_tag_names() {
    let (server, bad) = stage();
    server.admin().publish(&version("bad"), "acme/a:dev");
    assert_eq!(server.admin().json(&["delete", "acme/a:dev"])["content_deleted"], false);
    assert_eq!(server.visitor().text(&["pull", "acme/a:1.1.0"], "digest"), bad);
    server.admin().run(&["delete", &format!("acme/a@{bad}")]).ok();
    let tags = server.api().get(&format!("/v2/{NAME}/tags/list")).json();
    assert_eq!(tags["tags"], json!(["1.0.0", "latest"]));
}

#[test]
fn a_deleted_namespace_keeps_its_revocations_and_nobody_else_can_take_its_name() {
    let (server, _) = stage();
    let owner = server.user_with(&member(&server, "olga", "owner"));
    let user = always_asking(server.visitor(), "");
    user.pull("acme/a:1.1.0");
    revoke(&server);
    owner.run(&["namespace", "delete", "acme"]).fails("--force");
    server.anonymous().manifest(NAME, "1.0.0").is(200);

    owner.run(&["namespace", "delete", "acme", "--force"]).ok().prints("1 connector");
    server.anonymous().manifest(NAME, "1.0.0").is(404);
    assert_eq!(server.admin().json(&["namespace", "list"]), json!([]));
    user.run(&["run", "acme/a:1.1.0"]).fails("steals tokens");
    let stranger = server.user_with(&server.add_user("eve"));
    for someone in [&stranger, &owner] {
        someone.run(&["publish", version("squat").arg(), "acme/a:2.0.0"]).fails("acme");
    }
    server.admin().run(&["namespace", "set", "acme", "--public"]).ok();
    server.admin().publish(&version("new"), "acme/a:2.0.0");
}
