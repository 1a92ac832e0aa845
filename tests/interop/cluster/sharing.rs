//! Nodes share their state, so that no node depends on data that only another node has.

use std::time::{Duration, Instant};

use ssh_key::HashAlg;

use super::{Cluster, TOKEN};
use crate::search_model;
use crate::sign_on::Provider;
use crate::support::keys::{log_in, new_key, signed};
use crate::support::*;

/// Asserts that `holds` becomes true within a second. The deadline applies to when a call starts,
/// not to when it returns.
#[track_caller]
fn within_a_second(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(1);
    loop {
        let is_late = Instant::now() > deadline;
        if holds() {
            return;
        }
        assert!(!is_late, "it took over a second");
    }
}

#[test]
fn nodes_that_start_together_make_one_registry_with_one_administrator() {
    let cluster = Cluster::start();
    cluster.operator_of("");
    let nodes = at_once(3, |_| Server::by(cluster.operator_of(""), "", &[]));
    let first: Vec<_> =
        nodes.iter().filter(|node| node.operator.state("credentials.json").exists()).collect();
    assert_eq!(first.len(), 1);
    for node in &nodes {
        node.user_with(&first[0].token()).run(&["whoami"]).ok().prints("admin");
    }
}

#[test]
fn an_upload_goes_on_at_another_node_in_chunks_of_any_size() {
    let cluster = Cluster::start();
    let [(a, at_a), (_b, at_b)] = [(); 2].map(|()| cluster.node("", &[]));
    let (blob, mut sent) = (noise(1, 10 << 20), 0);
    let upload = at_a.start_upload("acme/a").replace(&a.url, "");
    for (size, api) in [1, 700, 9 << 20, 3].into_iter().zip([&at_b, &at_a].into_iter().cycle()) {
        let range = format!("{sent}-{}", sent + size - 1);
        api.header("content-range", &range)
            .send("PATCH", &upload, blob[sent..sent + size].to_vec())
            .is(202);
        sent += size;
    }
    drop(a);
    assert_eq!(at_b.get(&upload).is(204).header("range"), format!("0-{}", sent - 1));
    at_b.send("PUT", &format!("{upload}?digest={}", digest(&blob)), blob[sent..].to_vec()).is(201);
    assert!(at_b.blob("acme/a", &digest(&blob)).is(200).body == blob);
    assert_eq!(at_b.post("/api/v1/admin/gc", json!({ "grace": "0s" })).json()["uploads"], 0);
}

#[test]
fn an_upload_that_another_node_is_receiving_is_not_dropped_as_idle() {
    let cluster = Cluster::start();
    let [(a, at_a), (_b, at_b)] = [(); 2].map(|()| cluster.node("open_uploads = 1", &[]));
    let (blob, upload) = (noise(1, 200_000), at_a.start_upload("acme/a").replace(&a.url, ""));
    let slow = Link { bytes_per_second: Some(30_000), ..Link::default() }.to(&a.host);
    let slow = Api::new(&format!("http://{slow}"), Some(TOKEN));
    std::thread::scope(|scope| {
        let path = format!("{upload}?digest={}", digest(&blob));
        let sending = scope.spawn(move || slow.send("PUT", &path, blob));
        while !sending.is_finished() {
            at_b.put_blob("acme/b", "x");
            std::thread::sleep(Duration::from_millis(200));
        }
        sending.join().unwrap().is(201);
    });
}

#[test]
fn of_two_nodes_that_are_asked_to_finish_one_upload_one_does() {
    let cluster = Cluster::start();
    let nodes = [(); 2].map(|()| cluster.node("", &[]));
    let (first, api) = &nodes[0];
    for blob in ["a", "b", "c", "d"] {
        let upload = api.start_upload("acme/a").replace(&first.url, "");
        api.send("PATCH", &upload, blob).is(202);
        let finish = format!("{upload}?digest={}", digest(blob));
        assert!(at_once(2, |n| nodes[n].1.send("PUT", &finish, "").status).contains(&201));
        api.blob("acme/a", &digest(blob)).is(200);
    }
}

#[test]
fn what_one_node_does_holds_on_the_other() {
    let cluster = Cluster::start();
    let [(a, at_a), (b, at_b)] =
        [(); 2].map(|()| cluster.node("", &["--public-url", "http://depot.test"]));
    let (old, new) = (Image::plain("old"), Image::plain("new"));
    at_b.manifest("acme/a", "dev").is(404);
    at_a.push("acme/a", "dev", &old).is(201);
    at_b.has_intact("acme/a", "dev", &old);
    at_a.push("acme/a", "dev", &new).is(201);
    within_a_second(|| at_b.manifest("acme/a", "dev").body == new.bytes().as_bytes());
    at_a.delete("/v2/acme/a/manifests/dev").is(202);
    within_a_second(|| at_b.manifest("acme/a", "dev").status == 404);

    b.anonymous().has_intact("acme/a", &new.digest(), &new);
    at_a.put("/api/v1/namespaces/acme", json!({ "private": true })).is(200);
    b.anonymous().manifest("acme/a", &new.digest()).is(401);
    b.anonymous().blob("acme/a", &new.layer()).is(401);

    let made = at_a.post("/api/v1/tokens", json!({ "name": "ci" })).is(200).json();
    let holder = b.api_as(made["token"].as_str().unwrap());
    let granted =
        a.api_as(made["token"].as_str().unwrap()).get("/token?scope=repository:acme/a:pull");
    let bearer = b.api_as(&granted.text("token"));
    [&holder, &bearer].iter().for_each(|api| api.has_intact("acme/a", &new.digest(), &new));
    at_a.delete(&format!("/api/v1/tokens/{}", made["id"].as_str().unwrap())).is(200);
    [&holder, &bearer].iter().for_each(|api| drop(api.manifest("acme/a", &new.digest()).is(401)));

    let key = new_key();
    log_in(&a.anonymous(), &signed(&b, &key, "http://depot.test")).refused(403, "KEY_PENDING");
    let choice =
        json!({ "fingerprint": key.fingerprint(HashAlg::Sha256).to_string(), "user": "erin" });
    at_b.post("/api/v1/admin/keys/approve", choice).is(200);
    let login = signed(&a, &key, "http://depot.test");
    let mut statuses = at_once(4, |n| log_in(&[&a, &b][n % 2].anonymous(), &login).status);
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 401, 401, 401]);
}

#[test]
fn in_a_race_one_version_wins_and_the_quota_holds() {
    let cluster = Cluster::start();
    let nodes = [(); 2].map(|()| cluster.node("default_quota = '100 KB'", &[]));
    let api = |n: usize| &nodes[n % 2].1;
    for round in 0..5 {
        let (tag, image) = (format!("1.0.{round}"), |n| Image::connector(&format!("{round} {n}")));
        let statuses = at_once(4, |n| api(n).push("acme/a", &tag, &image(n)).status);
        assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 3);
        api(round).has_intact(
            "acme/a",
            &tag,
            &image(statuses.iter().position(|status| *status == 201).unwrap()),
        );
    }
    let mut statuses = at_once(8, |n| api(n).put_blob("small/a", noise(n as u64, 30_000)).status);
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 201, 201, 403, 403, 403, 403, 403]);
}

#[test]
fn a_follower_misses_nothing_and_collection_takes_nothing_while_both_nodes_are_written_to() {
    let cluster = Cluster::start();
    let (nodes, target) = ([(); 2].map(|()| cluster.node("", &["--quiet"])), Server::start());
    let user = target.admin();
    let mut follow = user.command(&["mirror", &nodes[0].0.host, &target.host, "--follow"]);
    let _follower = Running(
        follow
            .stdout(std::process::Stdio::null())
            .stderr(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    let done = at_once(6, |n| {
        let (api, seeds) = (&nodes[n % 2].1, (0..12).map(|step| step * 6 + n as u64));
        if n < 4 {
            // With no grace period, a push may be refused, but is never partly accepted.
            return seeds.filter(|seed| (0..50).any(|_| load::push(api, *seed).is_ok())).collect();
        }
        for route in ["gc", "scrub"].repeat(6) {
            let answer = api.post(&format!("/api/v1/admin/{route}"), json!({ "grace": "0s" }));
            if answer.status != 409 {
                assert!(answer.is(200).json()["damaged"].as_array().is_none_or(Vec::is_empty));
            }
        }
        Vec::new()
    });
    assert_eq!(done.concat().len(), 48);
    for seed in done.concat() {
        load::is_intact(&nodes[1].1, seed);
        let (repository, tag) = load::name(seed);
        eventually("the mirror has it", || target.api().manifest(&repository, &tag).status == 200);
    }
}

#[test]
fn a_blob_is_fetched_from_the_bucket_without_our_credentials() {
    let cluster = Cluster::start();
    let (node, api) = cluster.node("", &["--redirect", "--private"]);
    let (folder, image) = (Folder::connector("x"), Image::plain("x"));
    node.user_with(TOKEN).publish(&folder, "acme/a:1.0.0");
    api.push("acme/b", "dev", &image).is(201);
    node.anonymous().blob("acme/b", &image.layer()).is(401);
    let signed = api.blob("acme/b", &image.layer()).is(307).header("location");
    assert_eq!(node.anonymous().get(&signed).is(200).body, b"x");
    // MinIO refuses a presigned request that also has credentials. A successful pull therefore
    // shows that our client sends no credentials to the bucket.
    api.get(&signed).is(400);
    assert_eq!(snapshot(node.user_with(TOKEN).pull("acme/a")), snapshot(folder.path()));
}

#[test]
fn a_scrub_finds_an_object_that_the_bucket_has_lost_and_a_push_to_any_node_heals_it() {
    let cluster = Cluster::start();
    let ([(_a, at_a), (_b, at_b)], image) =
        ([(); 2].map(|()| cluster.node("", &[])), Image::connector("x"));
    at_a.push("acme/a", "1.0.0", &image).is(201);
    let ([_, (_, bucket), ..], hex) = (cluster.backends.variables(""), &image.layer()[7..]);
    let object = format!("{}/blobs/sha256/{}/{hex}", bucket.replace(":/", ""), &hex[..2]);
    std::fs::remove_dir_all(cluster.owner.home.join(&object)).unwrap();
    let damaged = || at_b.post("/api/v1/admin/scrub", json!({})).is(200).json()["damaged"].take();
    assert_eq!(damaged()[0]["digest"], image.layer());
    at_a.push("acme/a", "1.0.0", &image).is(201);
    assert_eq!(damaged(), json!([]));
    at_b.has_intact("acme/a", "1.0.0", &image);
}

#[test]
fn single_sign_on_and_trusted_publishing_work_when_each_request_goes_to_another_node() {
    let (cluster, addresses, proxy) =
        (Cluster::start(), [(); 2].map(|()| free_address()), User::new());
    let upstream = format!(
        "upstream depot {{ zone depot 64k; server {}; server {}; }}",
        addresses[0], addresses[1]
    );
    let (_nginx, host) = nginx(&proxy, &upstream, "location / { proxy_pass http://depot; }");
    let provider = Provider::for_registry(&host);
    let nodes =
        addresses.map(|address| cluster.node(&provider.settings(&host), &["--listen", &address]).0);
    let admin = User::of(&host).with("MCPDEPOT_TOKEN", TOKEN);
    provider.follow_ada(&host, &admin);
    assert!(nodes.iter().all(|node| node.log().contains("/login/")));

    admin
        .run(&[
            "namespace",
            "publisher",
            "add",
            "acme",
            "--issuer",
            &provider.url,
            "--claim",
            "sub=a",
        ])
        .ok();
    let login = json!({ "id_token": provider.job_token(json!({ "sub": "a", "aud": host })), "namespace": "acme" });
    let mut statuses =
        at_once(4, |n| nodes[n % 2].anonymous().post("/api/v1/login/job", login.clone()).status);
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 401, 401, 401]);
}

#[test]
fn nodes_share_the_vectors_of_a_search_model() {
    let (cluster, flags) = (Cluster::start(), ["--search-model", &search_model::model_folder()]);
    let [(_one, first), (_other, second)] = [(); 2].map(|()| cluster.node("", &flags));
    search_model::publish_examples(&first);
    assert_eq!(search_model::best(&second, "will it rain tomorrow")[0], "acme/mcp/weather");
    let (_plain, by_words) = cluster.node("", &[]);
    assert_eq!(search_model::best(&by_words, "will it rain tomorrow")[0], Value::Null);
}
