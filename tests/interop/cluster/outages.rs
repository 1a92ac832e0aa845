//! Outages of a node, the database or the blob store.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{Cluster, TOKEN, signal, start_s3};
use crate::support::load::{self, WRITERS};
use crate::support::*;

#[test]
fn requests_get_a_prompt_503_and_the_node_recovers_by_itself() {
    let mut cluster = Cluster::start();
    let ((node, api), image) = (cluster.node("", &[]), Image::connector("x"));
    api.push("acme/a", "1.0.0", &image).is(201);
    let is_away = |seconds| {
        let asks: [&(dyn Fn() -> Answer + Sync); 3] =
            [&|| api.get("/readyz"), &|| api.blob("acme/a", &image.layer()), &|| {
                api.put_blob("acme/a", "y")
            }];
        eventually("it has noticed", || asks[1]().status != 200);
        let start = Instant::now();
        // Send each request several times at once, to check that no request waits for the others to
        // time out.
        std::thread::scope(|scope| {
            asks.repeat(4).into_iter().for_each(|ask| drop(scope.spawn(move || ask().is(503))))
        });
        assert!(start.elapsed() < Duration::from_secs(seconds), "{:?}", start.elapsed());
        api.get("/healthz").is(200);
    };
    let is_back = |seed| {
        eventually("it is ready", || api.get("/readyz").status == 200);
        eventually("it takes a push", || load::push(&api, seed).is_ok());
        api.has_intact("acme/a", "1.0.0", &image);
    };
    cluster.stop_postgres();
    is_away(4);
    cluster.restart_postgres();
    is_back(1);
    signal(&cluster.s3, Signal::STOP);
    is_away(8);
    signal(&cluster.s3, Signal::KILL);
    is_away(4);
    cluster.s3 = start_s3(&cluster.owner, &cluster.backends);
    is_back(2);
    assert!(
        !node.log().contains(&format!("{0}:{0}", Backends::WORD)),
        "the password is in the log"
    );
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let cluster = Cluster::start();
    let (_node, api) = cluster.node("", &[]);
    api.put_blob("acme/a", "x").is(201);
    let [_, (_, bucket), ..] = cluster.backends.variables("");
    let nowhere = format!("postgres://me:hush@{}/x", free_address());
    for (registry, name, value, why) in [
        ("", "AWS_ACCESS_KEY_ID", "", "--instance-credentials"),
        ("", "AWS_SECRET_ACCESS_KEY", "wrong", "cannot use the object store"),
        ("", "MCPDEPOT_STORAGE", "s3://depottest/other", "not in that bucket"),
        ("", "MCPDEPOT_STORAGE", "gs://depottest", "s3://BUCKET/PREFIX"),
        ("", "AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP=true"),
        ("", "MCPDEPOT_DATABASE", &nowhere, "refused"),
        ("another", "MCPDEPOT_STORAGE", &bucket, "another database"),
    ] {
        let operator = cluster.operator_of(registry).with(name, value);
        let refused = operator.run(&["serve", "--listen", "127.0.0.1:0"]).fails(why);
        assert!(!refused.stderr.contains("hush"));
    }
    let [(_, database), ..] = cluster.backends.variables("");
    User::new()
        .run(&["serve", "--listen", "127.0.0.1:0", "--database", &database])
        .fails("--storage");
}

#[test]
fn connections_that_go_silent_are_replaced() {
    let cluster = Cluster::start();
    let (_node, api) = cluster.node("", &[]);
    at_once(8, |seed| load::push(&api, seed as u64).unwrap());
    let others = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    let pids = cluster.backends.sql(others).ok().stdout;
    let signal_all = |signal| {
        let pids = pids.lines().filter_map(|pid| Pid::from_raw(pid.parse().unwrap()));
        pids.for_each(|pid| kill_process(pid, signal).unwrap());
    };
    signal_all(Signal::STOP);
    at_once(24, |n| (api.get("/readyz"), api.put_blob("acme/a", n.to_string())));
    let recovered =
        (0..10).any(|_| load::push(&api, 8).is_ok() && api.get("/readyz").status == 200);
    signal_all(Signal::CONT);
    assert!(recovered);
}

#[test]
fn an_upload_can_be_finished_once_the_store_is_back() {
    let mut cluster = Cluster::start();
    let (_node, api) = cluster.node("", &[]);
    let upload = api.start_upload("acme/a");
    api.send("PATCH", &upload, "chunk").is(202);
    let finish = || api.send("PUT", &format!("{upload}?digest={}", digest("chunk")), "");
    signal(&cluster.s3, Signal::KILL);
    finish().is(503);
    cluster.s3 = start_s3(&cluster.owner, &cluster.backends);
    finish().is(201);
}

#[test]
fn behind_nginx_every_acknowledged_push_outlives_a_node_and_a_restart_of_postgres() {
    let mut cluster = Cluster::start();
    let [(mut a, _), (b, at_b)] =
        [(); 2].map(|()| cluster.node("open_uploads = 100000", &["--quiet"]));
    let user = User::new();
    let upstream = format!("upstream depot {{ server {}; server {}; }}", a.host, b.host);
    let proxy = "client_max_body_size 0; location / {
        proxy_pass http://depot; proxy_set_header Host $http_host;
        proxy_http_version 1.1; proxy_request_buffering off; }";
    let (_nginx, host) = nginx(&user, &upstream, proxy);
    let (api, acknowledged, ended) = (
        &Api::new(&format!("http://{host}"), Some(TOKEN)),
        &Mutex::new(Vec::new()),
        &AtomicBool::new(false),
    );
    let write = |writer: u64| {
        for seed in
            (0..5000).map(|n| n * WRITERS + writer).take_while(|_| !ended.load(Ordering::Relaxed))
        {
            match load::push(api, seed) {
                Ok(()) => acknowledged.lock().unwrap().push(seed),
                Err(answer) => {
                    assert!(
                        answer.as_ref().is_none_or(|answer| answer.status != 500),
                        "{answer:?}"
                    );
                    std::thread::sleep(Duration::from_millis(50));
                    continue;
                }
            }
            let pulled = api.try_send(
                "GET",
                &format!("/v2/{}/blobs/{}", load::name(seed).0, load::image(seed).layer()),
                "",
            );
            if let Some(pulled) = pulled.ok().filter(|pulled| pulled.status < 502) {
                assert!(pulled.is(200).body == load::image(seed).blobs[1]);
            }
        }
    };
    let more_pushes = || {
        let enough = acknowledged.lock().unwrap().len() + 30;
        eventually("pushes go on", || acknowledged.lock().unwrap().len() >= enough);
    };
    std::thread::scope(|scope| {
        (0..WRITERS).for_each(|writer| drop(scope.spawn(move || write(writer))));
        more_pushes();
        a.kill();
        more_pushes();
        cluster.restart_postgres();
        more_pushes();
        ended.store(true, Ordering::Relaxed);
    });
    at_b.post("/api/v1/admin/gc", json!({ "grace": "0s" })).is(200);
    acknowledged.lock().unwrap().iter().for_each(|seed| load::is_intact(api, *seed));
    assert_eq!(api.post("/api/v1/admin/scrub", json!({})).json()["damaged"], json!([]));
}
