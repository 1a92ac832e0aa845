//! How revocations and the origin's times travel: by `mirror`, in a tar, and through a cache.

use super::*;

fn mirror(from: &Server, to: &Server, more: &[&str]) -> Outcome {
    to.admin().run(&[&["mirror", &from.host, &to.host], more].concat()).ok()
}

#[test]
fn a_mirror_carries_a_revocation_that_outlives_deletion_pruning_and_collection() {
    let ((origin, bad), copy) = (stage(), Server::start());
    let (user, operator) = (behind(&copy), copy.admin());
    let run = || operator.run(&["mirror", &origin.host, &copy.host, "--prune"]).ok();
    run();
    user.run(&["run", "acme/a:1.1.0"]).ok();

    revoke(&origin);
    run().prints("revoked");
    copy.anonymous().manifest(NAME, "1.1.0").refused(403, "REVOKED");
    assert_eq!(copy.contents(NAME)["tags"]["latest"], origin.contents(NAME)["tags"]["1.0.0"]);

    for tag in ["1.0.0", "1.1.0", "latest"] {
        origin.admin().run(&["delete", &format!("acme/a:{tag}")]);
    }
    origin.collect();
    run();
    copy.collect();
    assert_eq!(copy.contents(NAME)["tags"], json!({}));
    user.run(&["run", "acme/a:1.1.0"]).fails("steals tokens");

    let late = Server::start();
    mirror(&copy, &late, &[]);
    assert_eq!(status(&late)["revocations"][bad]["revoked"], true);
}

#[test]
fn a_tar_carries_the_revocation_and_the_origins_times_but_not_the_revoked_content() {
    let ((origin, bad), inside) = (stage(), Server::start());
    revoke(&origin);
    let (courier, at_origin) = (inside.admin(), status(&origin));
    origin
        .admin()
        .run(&["mirror", &origin.host, &format!("oci:{}/a.tar", courier.home.arg())])
        .ok();
    courier.run(&["mirror", "oci:a.tar", &inside.host]).ok();

    let carried = status(&inside);
    assert_eq!(carried["revocations"], at_origin["revocations"]);
    let good = origin.contents(NAME)["tags"]["1.0.0"].as_str().unwrap().to_owned();
    assert_eq!(carried["published"][&good], at_origin["published"][&good]);
    assert!(inside.api().manifest(NAME, &bad).refused(404, "MANIFEST_UNKNOWN").contains(REFUSAL));
    let as_of = || inside.api().manifest(NAME, STATUS).header("mcpdepot-as-of");
    let first = as_of();
    courier.run(&["mirror", "oci:a.tar", &inside.host, "--full"]).ok();
    assert_eq!(as_of(), first, "an old tar does not make the list look newer");
}

#[test]
fn a_run_that_finds_nothing_new_still_renews_the_time_of_the_list() {
    let ((origin, _), copy) = (stage(), Server::start());
    let operator = copy.admin();
    let run = || {
        operator.run(&["mirror", &origin.host, &copy.host]).ok();
        copy.api().manifest(NAME, STATUS).header("mcpdepot-as-of").parse::<u64>().unwrap()
    };
    assert!(run() < run());
}

#[test]
fn an_undo_from_a_mirror_counts_only_if_a_trusted_key_signed_it() {
    let ((origin, _), copy) = (stage(), Server::start());
    let (user, author) = (behind(&copy), origin.admin());
    let ([key, public], [other_key, _]) = (author.keygen("ours"), author.keygen("theirs"));
    author.run(&["sign", "acme/a:1.1.0", "--key", &key]).ok();
    user.run(&["trust", "add", "acme", "--key", &public]).ok();
    mirror(&origin, &copy, &[]);
    user.run(&["run", "acme/a:1.1.0"]).ok();
    revoke(&origin);
    mirror(&origin, &copy, &[]);
    user.run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);

    for unsigned in [&[][..], &["--key", &other_key]] {
        undo(&origin, unsigned);
        mirror(&origin, &copy, &[]);
        copy.anonymous().manifest(NAME, "1.1.0").is(200);
        user.run(&["run", "acme/a:1.1.0"]).fails("steals tokens");
    }
    undo(&origin, &["--key", &key]);
    mirror(&origin, &copy, &[]);
    user.run(&["run", "acme/a:1.1.0"]).ok();
}

#[test]
fn a_stale_mirror_hides_nothing_and_undoes_nothing() {
    let ((origin, _), stale) = (stage(), Server::start());
    mirror(&origin, &stale, &[]);
    let mirrors = format!("mirrors.'{}' = ['{}']", origin.host, stale.host);
    let user = always_asking(origin.visitor(), &mirrors);
    revoke(&origin);
    user.run(&["pull", "acme/a:1.1.0"]).fails(REFUSAL);

    mirror(&stale, &origin, &[]);
    origin.anonymous().manifest(NAME, "1.1.0").refused(403, "REVOKED");
}

#[test]
fn a_pull_through_cache_stops_serving_its_copy_and_remembers_why_with_no_upstream() {
    let (origin, bad) = stage();
    let cache = Server::with("upstream_recheck = '0s'", &["--upstream", &origin.host]);
    let user = always_asking(cache.visitor(), "");
    user.run(&["run", "acme/a:1.1.0"]).ok();
    revoke(&origin);
    eventually("the cache refuses it", || cache.anonymous().manifest(NAME, &bad).status == 403);

    drop(origin);
    cache.collect();
    cache.anonymous().manifest(NAME, "1.1.0").refused(403, "REVOKED");
    user.run(&["run", "acme/a:1.1.0"]).fails(REFUSAL);
}

#[test]
fn what_a_mirror_or_a_cache_has_revoked_itself_is_not_undone_by_its_source() {
    let ((origin, _), copy) = (stage(), Server::start());
    let cache = Server::with("upstream_recheck = '0s'", &["--upstream", &origin.host]);
    mirror(&origin, &copy, &[]);
    cache.visitor().pull("acme/a:1.1.0");
    for own in [&copy, &cache] {
        revoke(own);
    }
    mirror(&origin, &copy, &[]);
    assert_eq!(copy.contents(NAME)["tags"]["latest"], origin.contents(NAME)["tags"]["1.0.0"]);

    revoke(&origin);
    undo(&origin, &[]);
    mirror(&origin, &copy, &[]).says("the target keeps its own");
    for own in [&copy, &cache] {
        own.visitor().run(&["pull", "acme/a:1.1.0"]).fails("steals tokens");
        undo(own, &[]);
        own.visitor().pull("acme/a:1.1.0");
    }
}

#[test]
fn a_repository_with_publications_of_its_own_stays_its_own_origin() {
    let ((origin, _), copy) = (stage(), Server::start());
    mirror(&origin, &copy, &[]);
    assert_eq!(status(&copy)["mirrored"], true);
    copy.admin().publish(&version("direct"), "acme/a:2.0.0");
    mirror(&origin, &copy, &[]).says("has not taken the origin's times");
    assert_eq!(status(&copy)["mirrored"], Value::Null);
}
