//! Robots, and what disabling their maker reports.

use crate::support::*;

/// Ada owns `acme`. Also returns its robot, which may publish.
fn stage() -> (Server, User, User) {
    let server = Server::start();
    let ada = server.user_with(&server.add_user("ada"));
    ada.run(&["namespace", "set", "acme", "--private"]).ok();
    let token =
        ada.text(&["namespace", "robot", "add", "acme", "ci", "--role", "publisher"], "token");
    let robot = server.user_with(&token);
    (server, ada, robot)
}

#[test]
fn disabling_a_user_says_what_stops_and_their_robot_goes_on() {
    let (server, ada, robot) = stage();
    server.add_user("bob");
    ada.run(&["namespace", "set", "shared", "--public"]).ok();
    ada.run(&["namespace", "share", "shared", "bob", "--role", "owner"]).ok();
    ada.run(&["token", "create", "old", "--expires", "0s"]).ok();

    let admin = server.admin();
    let report = admin.json(&["admin", "user", "disable", "ada"]);
    assert_eq!(report["orphaned_namespaces"], json!(["acme"]));
    assert_eq!(report["stopped_tokens"].as_array().unwrap().len(), 1);
    assert_eq!(report["tokens_for_others"][0]["user"], "acme__ci");
    admin.run(&["admin", "user", "disable", "bob"]).ok().prints("only owner").prints("  shared");

    let listed = admin.run(&["token", "list", "--user", "ada"]).ok().prints("suspended");
    assert!(!listed.stdout.contains("active"));
    assert!(!ada.run(&["whoami"]).fails("has been disabled").stderr.contains("mcpdepot login"));
    robot.publish(&Folder::connector(""), "acme/a:1.0.0");
}

#[test]
fn a_robot_cannot_reach_beyond_its_role() {
    let (server, ada, robot) = stage();
    robot.run(&["token", "create"]).fails("a robot may not");
    robot.run(&["publish", Folder::connector("").arg(), "own/a:1.0.0"]).fails("a robot may not");
    robot.run(&["namespace", "robot", "add", "acme", "child"]).fails("403");
    ada.run(&["namespace", "robot", "add", "acme", "boss", "--role", "owner"])
        .fails("at most a publisher");
    ada.run(&["namespace", "robot", "add", "acme", "trusted"]).fails("reserved");
    ada.run(&["namespace", "share", "acme", "acme__ci", "--role", "owner"]).fails("at most");
    ada.run(&["namespace", "set", "other", "--private"]).ok();
    ada.run(&["namespace", "share", "other", "acme__ci", "--role", "publisher"])
        .fails("at most a reader");
    server.admin().run(&["admin", "group", "add", "eng", "acme__ci"]).fails("cannot be in a group");
    assert_eq!(ada.json(&["namespace", "robot", "list", "acme"]).as_array().unwrap().len(), 1);
}

#[test]
fn owners_rotate_a_robots_tokens_and_removing_it_ends_them_for_good() {
    let (server, ada, robot) = stage();
    let stranger = server.user_with(&server.add_user("eve"));
    let first = ada.json(&["token", "list", "--user", "acme__ci"])[0]["id"].take();
    stranger.run(&["token", "create", "--user", "acme__ci"]).fails("403");
    stranger.run(&["token", "revoke", first.as_str().unwrap()]).fails("no such token");

    let second = server.user_with(&ada.text(&["token", "create", "--user", "acme__ci"], "token"));
    ada.run(&["token", "revoke", first.as_str().unwrap()]).ok();
    robot.run(&["whoami"]).fails("revoked");
    second.run(&["whoami"]).ok().prints("acme (publisher)");

    ada.run(&["namespace", "robot", "add", "acme", "ci"]).fails("token create --user acme__ci");
    ada.run(&["namespace", "robot", "remove", "acme", "acme__ci"]).ok();
    ada.run(&["token", "create", "--user", "acme__ci"]).fails("has been removed");
    ada.run(&["namespace", "robot", "add", "acme", "ci"]).ok();
    second.run(&["whoami"]).fails("revoked");
}

#[test]
fn adding_a_disabled_robot_again_does_not_bring_back_its_tokens() {
    let (server, ada, robot) = stage();
    server.admin().run(&["admin", "user", "disable", "acme__ci"]).ok();
    ada.run(&["namespace", "robot", "add", "acme", "ci"]).ok();
    robot.run(&["whoami"]).fails("revoked");
}

#[test]
fn a_former_owner_cannot_stop_the_robot_that_she_made() {
    let (server, ada, robot) = stage();
    server.admin().run(&["namespace", "share", "acme", "admin", "--role", "owner"]).ok();
    server.admin().run(&["namespace", "unshare", "acme", "ada"]).ok();
    let own = ada.json(&["token", "list"])[0]["id"].take();
    let revoke = ["token", "revoke", own.as_str().unwrap(), "--with-children"];
    ada.run(&revoke).ok().says("you may not revoke");
    robot.run(&["whoami"]).ok();
}

#[test]
fn an_owner_cannot_make_a_robot_whose_versions_they_could_then_approve() {
    let (server, ada, _) = stage();
    ada.run(&["namespace", "set", "acme", "--require-approval"]).ok();
    for line in [
        "namespace robot add acme other --role publisher",
        "token create --user acme__ci",
        "namespace share acme acme__ci --role publisher",
        "namespace publisher add acme --gitlab acme/a",
    ] {
        ada.run(&line.split(' ').collect::<Vec<_>>()).fails("only an administrator");
    }
    server.admin().run(&["token", "create", "--user", "acme__ci"]).ok();
}
