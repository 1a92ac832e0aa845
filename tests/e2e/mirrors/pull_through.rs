//! `serve --upstream`, and the mirrors that a client lists.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::Duration;

use crate::support::*;

fn stage(settings: &str) -> (Server, Front, Server) {
    let upstream = Server::start();
    let front = Front::of(&upstream);
    let cache = Server::with(settings, &["--upstream", &front.host]);
    (upstream, front, cache)
}

#[test]
fn thirty_two_cold_pulls_fetch_everything_once_and_a_signature_comes_along() {
    let (upstream, front, cache) = stage("");
    let (author, folder) = (upstream.admin(), Folder::connector(""));
    folder.write("large", noise(1, 1 << 20));
    let [key, public] = author.keygen("k");
    author.run(&["publish", folder.arg(), "acme/a:1.0.0", "--sign", &key]).ok();
    std::thread::scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| {
                let user = cache.visitor();
                assert_eq!(snapshot(user.pull("acme/a")), snapshot(folder.path()));
            });
        }
    });
    let mut paths: Vec<String> =
        front.take_requests().into_iter().map(|request| request.path).collect();
    let asked = paths.len();
    paths.sort();
    paths.dedup();
    assert_eq!(
        (paths.len(), paths.iter().filter(|path| path.contains("/blobs/")).count()),
        (asked, 3),
        "{paths:?}"
    );

    drop((front, upstream));
    cache.collect();
    cache.visitor().run(&["verify", "acme/a", "--key", &public]).ok();
    cache.visitor().pull("acme/a");
}

#[test]
fn a_blob_streams_to_the_first_client_while_it_is_stored() {
    let (upstream, front, cache) = stage("");
    let blob = noise(1, 200_000);
    upstream.api().push("acme/a", "dev", &Image::plain(blob.clone())).is(201);
    cache.anonymous().manifest("acme/a", "dev").is(200);
    front.inject(|request, reply| {
        (reply.cut_at, reply.stall) =
            (Some(50_000), request.path.contains("/blobs/") && request.method == "GET")
    });
    let mut stream = TcpStream::connect(&cache.host).unwrap();
    write!(stream, "GET /v2/acme/a/blobs/{} HTTP/1.1\r\nhost: x\r\n\r\n", digest(&blob)).unwrap();
    let mut start = vec![0; 50_000];
    stream.read_exact(&mut start).unwrap();
    assert!(start.starts_with(b"HTTP/1.1 200") && !cache.blob_file(&digest(&blob)).exists());
}

#[test]
fn bytes_that_fail_their_digest_are_never_whole_at_a_client_and_never_kept() {
    let (upstream, front, cache) = stage("");
    let image = Image::plain(noise(1, 1 << 20));
    upstream.api().push("acme/a", "dev", &image).is(201);
    cache.anonymous().manifest("acme/a", "dev").is(200);
    front.inject(|request, reply| {
        reply
            .body
            .iter_mut()
            .take(request.path.contains("sha256:").into())
            .for_each(|byte| *byte ^= 1)
    });
    let layer = format!("/v2/acme/a/blobs/{}", image.layer());
    assert!(
        cache.anonymous().try_send("GET", &layer, "").map_or(true, |answer| answer.status == 502)
    );
    cache.anonymous().header("range", "bytes=0-9").get(&layer).is(502);
    cache.anonymous().blob("acme/a", &digest("{}")).is(502);
    eventually("nothing is left", || cache.upload_files() == 0);
    assert!(snapshot(cache.data().join("blobs")).is_empty());

    front.inject(|_, _| {});
    assert_eq!(
        cache.anonymous().header("range", "bytes=5-9").get(&layer).is(206).body,
        image.blobs[1][5..10]
    );
    cache.anonymous().has_intact("acme/a", "dev", &image);
}

#[test]
fn tags_are_rechecked_after_their_time_and_a_copy_outlasts_an_upstream_that_fails_or_refuses() {
    let (upstream, front, eager) = stage("upstream_recheck = '0s'");
    let patient = Server::with("", &["--upstream", &upstream.host]);
    let [old, new] = ["old", "new"].map(Image::connector);
    upstream.api().push("acme/a", "1.0.0", &old).is(201);
    [&eager, &patient]
        .iter()
        .for_each(|cache| cache.anonymous().has_intact("acme/a", "latest", &old));
    upstream.api().push("acme/a", "2.0.0", &new).is(201);
    patient.anonymous().has_intact("acme/a", "latest", &old);
    eager.anonymous().has_intact("acme/a", "latest", &new);
    assert_eq!(
        eager.anonymous().get("/v2/acme/a/tags/list?n=2").json()["tags"],
        json!(["1.0.0", "2.0.0"])
    );

    upstream
        .api()
        .put("/api/v1/repositories/acme/a/versions/1.0.0/yank", json!({ "reason": "bad" }))
        .is(200);
    assert!(
        eager.anonymous().manifest("acme/a", "1.0.0").header("warning").contains("yanked: bad")
    );
    let swapped = new.clone();
    front.inject(move |_, reply| *reply = Reply::new(200, swapped.bytes()));
    eager.anonymous().has_intact("acme/a", "1.0.0", &old);
    for (status, absent) in [(401, 404), (404, 404), (400, 502)] {
        front.inject(move |_, reply| *reply = Reply::new(status, ""));
        eager.anonymous().has_intact("acme/a", "latest", &new);
        eager.anonymous().manifest("acme/a", "2.0.0").is(absent);
    }
    front.inject(|_, _| {});
    upstream.api().delete("/v2/acme/a/manifests/1.0.0").is(202);
    eager.anonymous().manifest("acme/a", "1.0.0").is(404);
}

#[test]
fn a_local_namespace_is_never_answered_from_upstream_and_a_cached_one_takes_no_push() {
    let (upstream, front, cache) = stage("");
    let image = Image::plain("theirs");
    for name in ["local/a", "remote/a"] {
        upstream.api().push(name, "dev", &image).is(201);
    }
    cache.api().push("local/b", "dev", &Image::plain("ours")).is(201);
    for path in ["manifests/dev", "tags/list", &format!("blobs/{}", image.layer())] {
        cache.api().get(&format!("/v2/local/a/{path}")).is(404);
    }
    assert!(front.take_requests().is_empty());
    cache.anonymous().has_intact("remote/a", "dev", &image);
    assert!(
        cache
            .api()
            .put_blob("remote/a", "x")
            .refused(403, "DENIED")
            .contains("copy of the upstream")
    );
    cache.anonymous().manifest("absent/a", "dev").is(404);
    cache.api().push("absent/a", "dev", &image).is(201);
}

#[test]
fn what_took_the_login_to_fetch_is_served_only_to_those_who_log_in() {
    let (upstream, operator) = (Server::start(), User::new());
    upstream
        .admin()
        .run(&["publish", Folder::connector("a").arg(), "inner/a:1.0.0", "--private"])
        .ok();
    upstream.admin().publish(&Folder::connector("b"), "open/b:1.0.0");
    let layer =
        upstream.api().manifest("inner/mcp/a", "1.0.0").json()["layers"][0]["digest"].take();
    operator.home.write("token", upstream.token());
    let cache =
        Server::by(operator, "upstream_token_file = 'token'", &["--upstream", &upstream.host]);
    let member = cache.user_with(&cache.add_user("member"));
    for _ in 0..2 {
        cache.visitor().run(&["pull", "inner/a"]).fails("mcpdepot login");
        for name in ["inner/mcp/a", "open/mcp/b"] {
            assert_ne!(cache.anonymous().blob(name, layer.as_str().unwrap()).status, 200);
        }
        member.pull("inner/a");
        member.pull("open/b");
        cache.visitor().pull("open/b");
    }
    assert_eq!(cache.anonymous().get("/v2/_catalog").json()["repositories"], json!(["open/mcp/b"]));
}

#[test]
fn a_client_tries_its_mirrors_first_and_keeps_the_origins_name_and_token_to_the_origin() {
    let (origin, empty, copy) = (Server::start(), Server::start(), Server::start());
    let (folder, lying) = (Folder::connector("a"), Front::of(&copy));
    origin.admin().publish(&folder, "acme/a:1.0.0");
    copy.admin().run(&["mirror", &origin.host, &copy.host]).ok();
    lying.inject(|request, reply| {
        reply
            .body
            .iter_mut()
            .take(request.path.contains("/blobs/").into())
            .for_each(|byte| *byte ^= 1)
    });
    let (user, host) = (origin.admin(), origin.host.clone());
    drop(origin);

    user.home.write(
        "state/settings.toml",
        format!("[mirrors]\n'{host}' = {:?}", [&empty.host, &lying.host, &copy.host]),
    );
    let pulled = user
        .run(&["pull", "acme/a", "--json"])
        .says(&format!("skipping the mirror {}", lying.host))
        .json();
    assert_eq!(pulled["reference"], format!("{host}/acme/mcp/a:latest"));
    assert_eq!(snapshot(pulled["path"].as_str().unwrap()), snapshot(folder.path()));
    assert!(
        lying.take_requests().iter().all(|request| !request.headers.contains_key("authorization"))
    );
}

#[test]
fn an_anonymous_caller_cannot_join_a_download_that_needed_the_login() {
    let (upstream, image) = (Server::start(), Image::plain(noise(1, 100_000)));
    upstream.api().push("acme/a", "dev", &image).is(201);
    let (front, token) = (Front::of(&upstream), Folder::with(&[("token", &upstream.token())]));
    let token = format!("{}/token", token.arg());
    let cache = Server::with("", &["--upstream", &front.host, "--upstream-token-file", &token]);
    cache.anonymous().manifest("acme/a", "dev").is(200);
    upstream.api().put("/api/v1/namespaces/acme", json!({ "private": true })).is(200);

    // The upstream holds the blob back until `release` is dropped.
    let (layer, (asked, is_asked)) = (image.layer(), mpsc::channel());
    let (release, released) = mpsc::channel::<()>();
    front.inject(move |request, _| {
        if request.is_for_blob(&layer) && asked.send(()).is_ok() {
            released.recv().unwrap_err();
        }
    });
    let path = format!("/v2/acme/a/blobs/{}", image.layer());
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(cache.api().get(&path).is(200).body == noise(1, 100_000)));
        is_asked.recv_timeout(Duration::from_secs(30)).unwrap();
        let mut joiner = TcpStream::connect(&cache.host).unwrap();
        write!(joiner, "GET {path} HTTP/1.1\r\nhost: {}\r\n\r\n", cache.host).unwrap();

        // The namespace is still public here, and the request gets no answer. So it has passed the
        // first access check and joined the download, and only a second check can refuse it.
        cache.anonymous().send("HEAD", &path, "").is(200);
        joiner.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
        assert!(joiner.peek(&mut [0]).is_err(), "the request did not wait for the download");
        drop(release);

        let mut status = [0; 12];
        joiner.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        joiner.read_exact(&mut status).unwrap();
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 401");
    });
}

#[test]
fn a_new_local_namespace_takes_a_push_while_the_upstream_fails() {
    let (_upstream, front, cache) = stage("");
    front.inject(|_, reply| *reply = Reply::new(400, ""));
    cache.admin().publish(&Folder::connector(""), "mine/a:1.0.0");
}

#[test]
fn past_its_size_a_cache_evicts_the_least_recently_used_blobs_and_fetches_them_again() {
    let (upstream, front, cache) = stage("upstream_cache_size = '250 kB'\ngc_grace = '0s'");
    let [first, second, third, local] = [1, 2, 3, 4].map(|seed| Image::plain(noise(seed, 100_000)));
    cache.api().push("local/a", "kept", &local).is(201);
    for (tag, image) in
        [("first", &first), ("second", &second), ("first", &first), ("third", &third)]
    {
        upstream.api().push("acme/a", tag, image).is(201);
        cache.anonymous().has_intact("acme/a", tag, image);
        let is_stored = || {
            cache
                .api()
                .get("/api/v1/admin/audit?namespace=acme")
                .json()
                .to_string()
                .contains(&image.layer())
        };
        eventually("the layer is stored", is_stored);
    }
    let is_counted =
        || cache.api().get("/api/v1/admin/audit").json().to_string().contains("blob.collect");
    eventually("something has been evicted", is_counted);
    front.take_requests();
    cache.anonymous().has_intact("local/a", "kept", &local);
    for (image, is_fetched) in [(&third, false), (&first, false), (&second, true)] {
        assert!(cache.anonymous().blob("acme/a", &image.layer()).is(200).body == image.blobs[1]);
        assert_eq!(
            front.take_requests().iter().any(|request| request.is_for_blob(&image.layer())),
            is_fetched
        );
    }
}
