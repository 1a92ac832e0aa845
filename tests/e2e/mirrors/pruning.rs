//! `mirror --prune` removes only what was deleted from the source.

use super::copying::fill;
use crate::support::*;

#[test]
fn deletions_pass_only_with_prune_and_never_touch_other_namespaces() {
    let (source, target) = (Server::start(), Server::start());
    fill(&source);
    source.api().push("acme/b", "dev", &Image::plain("b")).is(201);
    let user = target.admin();
    let mirror = |more: &[&str]| {
        user.json(&[&["mirror", &source.host, &target.host], more].concat())["changes"].take()
    };
    mirror(&[]);
    for name in ["local/x", "acme/only-here"] {
        target.api().push(name, "dev", &Image::plain("x")).is(201);
    }
    let old = Image::connector("old").digest();
    source.api().delete(&format!("/v2/acme/mcp/a/manifests/{old}")).is(202);
    source.api().delete("/v2/acme/b/manifests/dev").is(202);

    assert_eq!(mirror(&[]), json!({}));
    let removed = json!({ "acme/b:dev": "removed", "acme/mcp/a:2.0.0": "removed", "acme/only-here:dev": "removed" });
    assert_eq!(mirror(&["--prune", "--dry-run"]), removed);
    assert_eq!(mirror(&["--prune"]), removed);
    assert_eq!(target.contents("acme/mcp/a"), source.contents("acme/mcp/a"));
    target.api().manifest("acme/mcp/a", &old).is(404);
    target.api().manifest("local/x", "dev").is(200);
}

#[test]
fn a_typo_a_refusal_or_a_source_that_was_replaced_removes_nothing() {
    let (source, target) = (Server::start(), Server::start());
    fill(&source);
    let (front, user) = (Front::of(&source), target.admin());
    let prune = |more: &[&str]| {
        user.run(&[&["mirror", &front.host, &target.host, "--prune"], more].concat())
    };
    prune(&[]).ok();
    let whole = target.contents("acme/mcp/a");

    let [typo, right] =
        [(&source, "aa"), (&target, "a")].map(|(at, name)| format!("{}/acme/mcp/{name}", at.host));
    user.run(&["mirror", &typo, &right, "--prune"]).fails("no such repository");
    // The 404 simulates a proxy's error. The 403 and 401 simulate a login that has lost access.
    for status in [404, 403, 401] {
        front.inject(move |request, reply| {
            if request.path.ends_with("/contents") {
                *reply = Reply::new(status, "");
            }
        });
        prune(&["--full"]).fails(&status.to_string());
    }
    let empty = Server::start();
    let other = empty.anonymous();
    front.inject(move |request, reply| {
        let answer = other.get(&request.path);
        (reply.status, reply.body) = (answer.status, answer.body);
    });
    prune(&[]).fails("lost the history");
    prune(&["--full"]).ok().says("shows nothing");
    assert_eq!(target.contents("acme/mcp/a"), whole);
}

#[test]
fn a_cache_as_the_source_gives_what_it_has_not_fetched_yet_and_cannot_prune() {
    let (source, target) = (Server::start(), Server::start());
    fill(&source);
    let cache = Server::with("", &["--upstream", &source.host]);
    let (user, from) = (target.admin(), format!("{}/acme/mcp/a", cache.host));
    user.run(&["mirror", &from, &target.host]).ok();
    assert_eq!(target.contents("acme/mcp/a"), source.contents("acme/mcp/a"));
    user.run(&["mirror", &from, &target.host, "--prune"]).fails("pull-through cache");
}

#[test]
fn full_brings_back_a_blob_that_the_target_has_lost() {
    let (source, user) = (Server::start(), User::new());
    fill(&source);
    user.run(&["mirror", &source.host, "oci:layout"]).ok();
    let blob = Image::connector("child").layer().replace(':', "/");
    std::fs::remove_file(user.home.join("layout/blobs").join(blob)).unwrap();
    assert_eq!(user.json(&["mirror", &source.host, "oci:layout", "--full"])["copied_blobs"], 1);
    user.run(&["mirror", &source.host, "oci:layout.tar.gz"]).fails("cannot be compressed");
}
