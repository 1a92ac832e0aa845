//! Local groups, and the roles that they give.

use crate::support::*;

#[test]
fn a_user_has_the_highest_of_their_own_role_and_those_of_their_groups() {
    let server = Server::start();
    let (admin, bob) = (server.admin(), server.user_with(&server.add_user("bob")));
    admin.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0", "--private"]).ok();
    let role = || bob.json(&["whoami"])["namespaces"][0]["role"].clone();
    let share =
        |group, role| admin.run(&["namespace", "share", "acme", "--group", group, "--role", role]);

    share("Domain Users", "reader").ok().says("nobody is known to be in the group");
    assert_eq!(role(), Value::Null);
    admin.run(&["admin", "group", "add", "Domain Users", "bob"]).ok().prints("local");
    bob.pull("acme/a");
    bob.run(&["search", "a"]).ok().prints("acme/mcp/a");
    admin.run(&["namespace", "share", "acme", "bob", "--role", "publisher"]).ok();
    assert_eq!(role(), "publisher");

    admin.run(&["admin", "group", "add", "/eng/leads", "bob"]).ok();
    share("/eng/leads", "owner").ok().prints("group /eng/leads (owner)");
    assert_eq!(role(), "owner");
    bob.run(&["namespace", "unshare", "acme", "admin"]).ok();
    bob.run(&["namespace", "unshare", "acme", "--group", "/eng/leads"]).fails("last owner");

    admin.run(&["admin", "group", "remove", "/eng/leads", "bob"]).ok();
    admin.run(&["admin", "group", "remove", "/eng/leads", "bob"]).fails("is not in the group");
    admin.run(&["namespace", "unshare", "acme", "bob"]).ok();
    assert_eq!(role(), "reader");
    admin.run(&["namespace", "unshare", "acme", "--group", "Domain Users"]).ok();
    bob.run(&["pull", "acme/a"]).fails("no such repository");
}

#[test]
fn joining_a_group_shows_its_namespaces_in_the_change_feed() {
    let server = Server::start();
    let (admin, bob) = (server.admin(), server.api_as(&server.add_user("bob")));
    admin.run(&["publish", Folder::connector("").arg(), "acme/a:1.0.0", "--private"]).ok();
    admin.run(&["namespace", "share", "acme", "--group", "eng"]).ok();
    admin.publish(&Folder::connector(""), "open/a:1.0.0");
    let cursor = bob.get("/api/v1/changes?after=now").text("cursor");
    admin.run(&["admin", "group", "add", "eng", "bob"]).ok();
    assert_eq!(
        bob.get(&format!("/api/v1/changes?after={cursor}")).json()["changes"][0]["namespace"],
        "acme"
    );
}

#[test]
fn a_namespace_that_is_created_again_keeps_none_of_its_groups_robots_or_publishers() {
    let server = Server::with("ci_issuers = ['gitlab']", &[]);
    let (admin, bob) = (server.admin(), server.user_with(&server.add_user("bob")));
    admin.run(&["namespace", "set", "acme", "--private"]).ok();
    admin.run(&["admin", "group", "add", "eng", "bob"]).ok();
    admin.run(&["namespace", "share", "acme", "--group", "eng", "--role", "owner"]).ok();
    let robot = server.user_with(&bob.text(&["namespace", "robot", "add", "acme", "ci"], "token"));
    bob.run(&["namespace", "publisher", "add", "acme", "--gitlab", "acme/a"]).ok();

    bob.run(&["namespace", "delete", "acme"]).ok();
    bob.run(&["namespace", "set", "acme", "--private"]).fails("403");
    admin.run(&["namespace", "set", "acme", "--private"]).ok();
    assert_eq!(bob.json(&["whoami"])["namespaces"], json!([]));
    robot.run(&["whoami"]).fails("revoked");
    assert_eq!(admin.json(&["namespace", "publisher", "list", "acme"]), json!([]));
}
