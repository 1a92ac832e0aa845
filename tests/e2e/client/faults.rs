//! The client against a network and registries that misbehave.

use std::time::{Duration, Instant};

use crate::support::*;

/// Sets up a connector with a layer of half a megabyte, a proxy in front of its registry, and a
/// user to pull it.
fn stage() -> (Server, Front, User, String) {
    let (server, image) = (Server::start(), big());
    server.api().push("acme/mcp/a", "1.0.0", &image).is(201);
    let front = Front::of(&server);
    let user = User::of(&front.host);
    (server, front, user, image.layer())
}

fn big() -> Image {
    Image::with_code(tar().entry(tar::EntryType::Regular, 0o644, "big", &noise(1, 500_000)).gz())
}

#[track_caller]
fn pulls_whole(user: &User) {
    assert!(std::fs::read(user.pull("acme/a").join("big")).unwrap() == noise(1, 500_000));
}

/// Returns the `Range` header of each request for `blob`.
fn ranges(front: &Front, blob: &str) -> Vec<String> {
    let requests = front.take_requests().into_iter().filter(|request| request.is_for_blob(blob));
    requests.map(|request| request.headers.get("range").cloned().unwrap_or_default()).collect()
}

#[test]
fn a_broken_download_goes_on_from_where_it_stopped() {
    let (_server, front, user, layer) = stage();
    front.inject(|_, reply| reply.cut_at = Some(200_000));
    pulls_whole(&user);
    assert_eq!(ranges(&front, &layer), ["", "bytes=200000-", "bytes=400000-"]);
}

#[test]
fn a_download_that_makes_progress_goes_on_however_often_it_breaks() {
    let (_server, front, user, layer) = stage();
    front.inject(|_, reply| reply.cut_at = Some(64_000));
    pulls_whole(&user);
    let size = big().blobs.iter().map(Vec::len).max().unwrap();
    assert_eq!(ranges(&front, &layer).len(), size.div_ceil(64_000));
}

#[test]
fn pulls_do_not_wait_in_turn_behind_a_stalled_download() {
    let (_server, front, user, layer) = stage();
    user.home.write("state/settings.toml", "timeout = '1h'");
    front.inject(|_, reply| {
        (reply.cut_at, reply.stall) = (Some(200_000), reply.body.len() > 200_000)
    });
    let _stalled = Running(user.command(&["pull", "acme/a"]).spawn().unwrap());
    eventually("the first download has begun", || !ranges(&front, &layer).is_empty());
    front.inject(|_, _| {});
    let outcomes =
        at_once(3, |_| user.run(&["pull", "acme/a"]).ok().says("Waiting for another mcpdepot"));
    assert!(outcomes.iter().any(|outcome| outcome.stderr.contains("has stalled")));
    assert_eq!(ranges(&front, &layer).len(), 1);
    pulls_whole(&user);
}

#[test]
fn a_registry_that_ignores_ranges_still_gives_the_right_bytes() {
    let front = Front::serving(&big());
    front.inject(|request, reply| {
        reply.cut_at = (!request.headers.contains_key("range")).then_some(200_000)
    });
    pulls_whole(&User::of(&front.host));
}

#[test]
fn a_killed_pull_is_not_taken_for_finished_and_the_next_resumes_it() {
    for spoil in [false, true] {
        let (_server, front, user, layer) = stage();
        front.inject(|_, reply| {
            (reply.cut_at, reply.stall) = (Some(200_000), reply.body.len() > 200_000)
        });
        let pull = Running(user.command(&["pull", "acme/a"]).spawn().unwrap());
        let partial = user.state(&format!("cache/v1/tmp/{}.partial", layer.replace(':', "-")));
        eventually("a part is on disk", || {
            partial.metadata().is_ok_and(|file| file.len() == 200_000)
        });
        drop(pull);
        assert_eq!(user.json(&["list"]), json!([]));
        user.run(&["pull", "acme/a", "--offline"]).fails("not in the cache");

        if spoil {
            std::fs::write(&partial, vec![0; 200_000]).unwrap();
        }
        front.inject(|_, _| {});
        pulls_whole(&user);
        assert_eq!(ranges(&front, &layer), ["", "bytes=200000-", ""][..2 + usize::from(spoil)]);
    }
}

#[test]
fn a_blob_that_is_changed_longer_or_shorter_is_caught_and_not_asked_for_again() {
    type Change = fn(&mut Vec<u8>);
    let changes: [(Change, &str); 3] = [
        (|body| body[1000] ^= 1, "does not match its digest"),
        (|body| body.push(0), "but it is longer"),
        (|body| body.truncate(1000), "its size is 1000"),
    ];
    let (_server, front, user, layer) = stage();
    for (change, why) in changes {
        let blob = layer.clone();
        front.inject(move |request, reply| {
            if request.is_for_blob(&blob) {
                change(&mut reply.body);
            }
        });
        user.run(&["pull", "acme/a"]).fails(why);
        assert_eq!(ranges(&front, &layer).len(), 1);
        assert!(
            user.cached("trees").is_empty()
                && !user.cached("tmp").iter().any(|p| p.ends_with(&layer[7..]))
        );
    }
}

#[test]
fn a_swapped_manifest_is_caught_by_digest_and_by_tag() {
    let (_server, front, user, _) = stage();
    front.inject(|request, reply| {
        if request.path.contains("/manifests/") {
            reply.body = Image::connector("other").bytes().into();
        }
    });
    for reference in ["acme/a", &format!("acme/a@{}", big().digest())] {
        user.run(&["pull", reference]).fails("does not match its digest");
    }
}

#[test]
fn every_request_of_a_publish_and_a_pull_survives_a_passing_fault() {
    let server = Server::start();
    let front = Front::of(&server);
    let mut failed = std::collections::HashSet::new();
    front.inject(move |request, reply| {
        let kind = request.path.split("/uploads/").next().unwrap().to_owned();
        if failed.insert((request.method.clone(), kind)) {
            *reply = Reply::new(503, "");
        }
    });
    let (user, folder) =
        (User::of(&front.host).with("MCPDEPOT_TOKEN", &server.token()), Folder::connector("a"));
    user.publish(&folder, "acme/a:1.0.0");
    assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
}

#[test]
fn retries_are_few_and_only_for_faults_that_may_pass() {
    let (_server, front, user, _) = stage();
    for (status, wait, tries) in [(502, "0", 5), (429, "3600", 1), (404, "0", 1), (403, "0", 1)] {
        front.inject(move |request, reply| {
            if request.path.contains("/manifests/") {
                *reply = Reply {
                    headers: vec![("retry-after".into(), wait.into())],
                    ..Reply::new(status, "")
                };
            }
        });
        user.run(&["pull", "acme/a"]).fails(&status.to_string());
        let requests = front.take_requests();
        let asked = requests.iter().filter(|request| request.path.ends_with("/latest"));
        assert_eq!(asked.count(), tries, "{status}");
    }
}

#[test]
fn a_silent_registry_times_out_and_an_absent_one_fails_at_once() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let user = User::of(&listener.local_addr().unwrap().to_string());
    user.home.write("state/settings.toml", "timeout = '100ms'");
    let started = Instant::now();
    user.run(&["pull", "acme/a"]).fails("timed out");
    drop(listener);
    user.run(&["pull", "acme/a"]).fails("cannot reach").says("mcpdepot serve");
    assert!(started.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_proxy_for_the_outside_world_is_not_used_for_loopback() {
    let (_server, _front, user, _) = stage();
    let proxy = Front::serving(&Image::plain(""));
    pulls_whole(&user.with("http_proxy", &format!("http://{}", proxy.host)));
    assert_eq!(proxy.take_requests().len(), 0);
}

#[test]
fn a_list_of_tags_or_repositories_that_never_ends_is_refused_at_the_limit() {
    let front = Front::new(Box::new(|request| {
        let path = request.path.split('?').next().unwrap();
        let key = if path.ends_with("_catalog") { "repositories" } else { "tags" };
        let page = json!({ key: vec!["a".repeat(100); 3000] }).to_string();
        Reply::new(200, page).with("link", &format!("<{path}?last=a>; rel=\"next\""))
    }));
    let user = User::of(&front.host);
    user.home.write("state/settings.toml", "registry_list_size = '1 MiB'");
    let is_for_list =
        |asked: &&Request| asked.path != "/v2/" && !asked.path.contains("/manifests/");
    for command in [&["add", "acme/a"][..], &["mirror", &front.host, "oci:copy"]] {
        user.run(command).fails("`registry_list_size`");
        assert_eq!(front.take_requests().iter().filter(is_for_list).count(), 3);
    }
}
