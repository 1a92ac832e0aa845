//! What a registry admits: approvals, configs, and who may create a namespace.

use super::*;

/// A registry where `acme/a:1.0.0` is in use and new versions need approval. Also returns the
/// tokens of an owner and a publisher.
fn gated() -> (Server, [String; 2]) {
    let server = Server::start();
    let admin = server.admin().probing();
    admin.publish(&Folder::with_tools("", &[("read", "Reads a page")]), "acme/a:1.0.0");
    admin.run(&["namespace", "set", "acme", "--require-approval"]).ok().prints("needs approval");
    let tokens = [member(&server, "olga", "owner"), member(&server, "pat", "publisher")];
    (server, tokens)
}

#[test]
fn a_new_version_reaches_nobody_until_someone_else_has_approved_it() {
    let (server, tokens) = gated();
    let [owner, publisher] = tokens.map(|token| server.user_with(&token).probing());
    let (user, copy) = (server.visitor().working_in("project"), Server::start());
    let (operator, locked) = (copy.admin(), user.text(&["pull", "acme/a"], "digest"));
    user.run(&["add", "acme/a"]).ok();

    let new = Folder::with_tools("", &[("read", "Reads a page"), ("erase", "Erases a page")]);
    new.write("added.txt", "a new line\n");
    publisher.run(&["publish", new.arg(), "acme/a:1.1.0"]).ok().says("waits for approval");
    let waiting = publisher.text(&["pull", "acme/a:1.1.0"], "digest");
    user.run(&["pull", "acme/a:1.1.0"]).fails("waits for approval");
    user.run(&["pull", &format!("acme/a@{waiting}")]).fails("waits for approval");
    assert_eq!(user.text(&["pull", "acme/a"], "digest"), locked);
    user.run(&["update"]).ok();
    assert_eq!(files_holding(&waiting, &user.home.join("project")), [""; 0]);
    assert_eq!(user.json(&["search", "erase"]), json!([]));
    let mirror = || operator.run(&["mirror", &server.host, &copy.host]).ok();
    mirror();
    copy.api().manifest(NAME, &waiting).is(404);

    let listed = owner.run(&["review"]).ok().prints("acme/mcp/a:1.1.0, published by pat");
    listed.prints("Compared with 1.0.0").prints("erase").prints("added.txt").prints("unconfined");
    owner.run(&["review", "acme/a:1.1.0"]).ok().prints("+a new line");
    publisher.run(&["approve", "acme/a:1.1.0"]).fails("403");
    owner.run(&["approve", "acme/a:1.1.0"]).ok().prints("latest is 1.1.0");

    assert_eq!(user.text(&["pull", "acme/a"], "digest"), waiting);
    assert_eq!(owner.json(&["review"]), json!([]));
    mirror();
    assert_eq!(copy.contents(NAME)["tags"]["1.1.0"], waiting);
}

#[test]
fn an_owner_can_neither_approve_their_own_publish_nor_turn_approval_off() {
    let (server, [owner, _]) = gated();
    let owner = server.user_with(&owner);
    owner.publish(&version("own"), "acme/a:1.1.0");
    owner.run(&["approve", "acme/a:1.1.0"]).fails("you published this version");
    owner.run(&["namespace", "set", "acme", "--no-require-approval"]).fails("administrator");
    server.anonymous().manifest(NAME, "1.1.0").refused(403, "NOT_APPROVED");
    server.admin().run(&["approve", "acme/a:1.1.0"]).ok();
    server.anonymous().manifest(NAME, "1.1.0").is(200);
}

#[test]
fn a_raw_push_waits_with_its_variants_and_a_rejection_survives_a_second_push() {
    let (server, [owner, publisher]) = gated();
    let (api, variant) = (server.api_as(&publisher), Image::connector("raw"));
    let index = Image::index(&[variant.descriptor()]);
    let push =
        || [("", &variant), ("1.1.0", &index)].map(|(tag, one)| api.push(NAME, tag, one).is(201));
    push();
    server.anonymous().manifest(NAME, &variant.digest()).refused(403, "NOT_APPROVED");
    server.anonymous().blob(NAME, &variant.layer()).refused(403, "NOT_APPROVED");
    let contents = server.anonymous().get(&format!("/api/v1/repositories/{NAME}/contents")).json();
    assert!(!contents.to_string().contains("1.1.0"), "{contents}");
    let owner = server.user_with(&owner);
    assert_eq!(owner.json(&["review"]).as_array().unwrap().len(), 1);

    owner.run(&["reject", "acme/a:1.1.0", "--reason", "too much access"]).ok();
    server.api().delete(&format!("/v2/{NAME}/manifests/{}", index.digest())).is(202);
    push();
    let why = server.anonymous().manifest(NAME, "1.1.0").refused(403, "NOT_APPROVED");
    assert_eq!(why, "this version was rejected: too much access");
    assert_eq!(owner.json(&["review"]), json!([]));
}

#[test]
fn a_moving_tag_keeps_its_content_until_the_digest_that_replaces_it_is_approved() {
    let (server, [owner, publisher]) = gated();
    let (api, owner) = (server.api_as(&publisher), server.user_with(&owner));
    let [old, new] = ["old", "new"].map(Image::connector);
    let approve =
        |image: &Image| owner.run(&["approve", &format!("acme/a@{}", image.digest())]).ok();
    api.push(NAME, "dev", &old).is(201);
    owner.run(&["approve", "acme/a:dev"]).fails("a version or a digest");
    approve(&old);
    api.push(NAME, "dev", &new).is(201);
    server.collect();
    server.anonymous().has_intact(NAME, "dev", &old);
    approve(&new);
    server.anonymous().has_intact(NAME, "dev", &new);

    for tag in ["9.0.0", "latest", "dev"] {
        assert!(api.put_manifest(NAME, tag, &old).refused(403, "DENIED").contains("only an owner"));
    }
    api.put_manifest(NAME, "dev", &new).is(201);
}

#[test]
fn a_malformed_config_is_refused_but_one_from_a_newer_release_is_stored() {
    let server = Server::start();
    let push = |config: &str| {
        let config = ("application/vnd.mcpdepot.config.v1+json", config);
        let code = ("application/vnd.mcpdepot.code.v1.mcp", tar().file("a", "").gz());
        server.api().push(NAME, "dev", &Image::new(config, code))
    };
    for malformed in ["not JSON", r#"{"run":{"command":7}}"#, r#"{"env":[1]}"#] {
        push(malformed).refused(400, "MANIFEST_INVALID");
    }
    server.api().manifest(NAME, "dev").is(404);
    for newer in [r#"{"colour":"red"}"#, r#"{"needs":["teleport"],"run":7}"#] {
        push(newer).is(201);
    }
}

#[test]
fn a_setting_keeps_new_namespaces_to_the_administrators() {
    let server = Server::with("namespace_creators = 'admins'", &[]);
    let user = server.user_with(&server.add_user("eve"));
    let publish = || user.run(&["publish", version("").arg(), "vetted/a:1.0.0"]);
    publish().fails("only an administrator may create one");
    user.run(&["namespace", "set", "vetted", "--private"]).fails("administrator");
    assert_eq!(server.admin().json(&["namespace", "list"]), json!([]));
    server.admin().run(&["namespace", "set", "vetted", "--private"]).ok();
    server.admin().run(&["namespace", "share", "vetted", "eve", "--role", "publisher"]).ok();
    publish().ok();
}
