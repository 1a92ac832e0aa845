//! Users, tokens, namespaces, quotas and the audit log, through the command line.

use crate::support::*;

#[test]
fn a_team_shares_a_private_namespace() {
    let server = Server::start();
    let admin = server.admin();
    let [alice, bob] = ["alice", "bob"].map(|name| {
        server.user_with(admin.run(&["admin", "user", "add", name]).ok().stdout.trim())
    });
    let folder = Folder::connector("");
    alice
        .run(&["publish", folder.arg(), "team/a:1.0.0", "--private"])
        .ok()
        .says("Created the private namespace");
    bob.run(&["pull", "team/a"]).fails("no such repository");
    bob.run(&["publish", folder.arg(), "team/a:1.0.1", "--private"]).fails("403");

    alice.run(&["namespace", "share", "team", "bob"]).ok().prints("bob (reader)");
    bob.pull("team/a");
    bob.run(&["whoami"]).ok().prints("team (reader)");
    bob.run(&["publish", folder.arg(), "team/a:1.0.1"]).fails("role of publisher");
    alice.run(&["namespace", "unshare", "team", "alice"]).fails("last owner");
    alice.run(&["namespace", "share", "taem", "bob"]).fails("no namespace taem");

    server.visitor().run(&["pull", "team/a"]).fails("mcpdepot login");
    alice.run(&["namespace", "set", "team", "--public"]).ok();
    server.visitor().pull("team/a");
    alice
        .run(&["publish", folder.arg(), "team/b:1.0.0", "--private"])
        .fails("is public, so nothing was uploaded");
    server.api().get("/v2/team/mcp/b/tags/list").is(404);

    admin.run(&["admin", "user", "disable", "alice"]).ok();
    alice.run(&["whoami"]).fails("disabled");
    admin.run(&["admin", "user", "list"]).ok().prints("disabled");
    admin.run(&["admin", "user", "enable", "alice"]).ok();
    assert_eq!(alice.json(&["namespace", "list"])[0]["name"], "team");
}

#[test]
fn a_limited_token_does_only_that_until_it_is_revoked() {
    let server = Server::start();
    let admin = server.admin();
    let issued = admin.json(&[
        "token",
        "create",
        "ci",
        "--namespace",
        "acme",
        "--action",
        "push",
        "--expires",
        "90d",
    ]);
    let token = issued["token"].as_str().unwrap();
    let (ci, folder) = (server.user_with(token), Folder::connector(""));
    ci.run(&["whoami"]).ok().prints("push in acme");
    ci.publish(&folder, "acme/a:1.0.0");
    ci.run(&["publish", folder.arg(), "other/a:1.0.0"]).fails("limited to push in acme");
    server.api_as(token).delete("/v2/acme/mcp/a/manifests/1.0.0").is(403);
    for args in
        [&["token", "create"][..], &["admin", "gc"], &["namespace", "set", "acme", "--private"]]
    {
        ci.run(args).fails("403");
    }

    assert!(!admin.run(&["token", "list", "--json"]).ok().prints("\"ci\"").stdout.contains(token));
    admin.run(&["token", "revoke", issued["id"].as_str().unwrap()]).ok();
    ci.run(&["whoami"]).fails("revoked");
}

#[test]
fn a_token_cannot_outlive_the_one_that_made_it() {
    let server = Server::start();
    let brief = server.admin().json(&["token", "create", "--expires", "1h"]);
    let child = server.user_with(brief["token"].as_str().unwrap()).json(&[
        "token",
        "create",
        "--expires",
        "9years",
    ]);
    assert_eq!(child["expires_at"], brief["expires_at"]);
}

#[test]
fn a_quota_counts_each_blob_once_and_frees_what_is_deleted() {
    let server = Server::with("default_quota = 100", &[]);
    let (api, [first, second]) = (server.api(), [noise(1, 60), noise(2, 60)]);
    let used = || api.get("/api/v1/namespaces/a").json()["storage"]["used_bytes"].take();
    api.put_blob("a/one", &first).is(201);
    api.put_blob("a/two", &first).is(201);
    assert!(api.put_blob("a/one", &second).refused(403, "DENIED").contains("quota of 100 B"));
    api.put_blob("b/one", &second).is(201);
    api.send("POST", &format!("/v2/a/one/blobs/uploads/?mount={}&from=b/one", digest(&second)), "")
        .is(403);
    api.push("a/one", "v1", &Image::plain(first)).is(403);
    assert_eq!((used(), server.upload_files()), (json!(62), 0));

    server.collect();
    assert_eq!(used(), 0);
    server.admin().run(&["namespace", "set", "a", "--quota", "1KiB"]).ok().prints("of 1.0 KiB");
    let image = Image::plain(noise(3, 200));
    api.push("a/one", "v1", &image).is(201);
    assert_eq!(used(), 202 + image.bytes().len());
}

#[test]
fn the_audit_log_has_every_write_with_its_author() {
    let server = Server::start();
    let (api, image) = (server.api_as(&server.add_user("alice")), Image::connector(""));
    api.push("acme/a", "1.0.0", &image).is(201);
    api.push("acme/a", "1.0.0", &Image::index(&[])).is(409);
    api.put("/api/v1/repositories/acme/a/versions/1.0.0/yank", json!({})).is(200);
    api.put("/api/v1/namespaces/acme", json!({ "private": true })).is(200);
    api.delete(&format!("/v2/acme/a/manifests/{}", image.digest())).is(202);

    let log = server.admin().json(&["admin", "audit", "--user", "alice"]);
    let actions: Vec<&str> =
        log.as_array().unwrap().iter().rev().map(|row| row["action"].as_str().unwrap()).collect();
    let expected = "namespace.create member.set blob.push blob.push manifest.push tag.set tag.set \
                    version.yank tag.delete namespace.private tag.delete manifest.delete";
    assert_eq!(actions.join(" "), expected);
    for (action, count) in [("tag.set", 2), ("tag", 4), ("ta", 0), ("%", 0)] {
        let log = server.admin().json(&["admin", "audit", "--action", action]);
        assert_eq!(log.as_array().unwrap().len(), count, "{action}");
    }
    server.admin().run(&["admin", "audit", "--action", "yank"]).ok().says("No change matches");
    server.admin().run(&["admin", "audit"]).ok().prints("user.add").prints("acme/a:1.0.0");
}
