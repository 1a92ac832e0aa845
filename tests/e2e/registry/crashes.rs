//! `kill -9` under load.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::*;

const WRITERS: u64 = 8;

fn image(seed: u64) -> Image {
    let content = noise(seed, 1 + (seed * 7919 % 30_000) as usize);
    Image::with_code(tar().entry(tar::EntryType::Regular, 0o644, "server.py", &content).gz())
}

fn name(seed: u64) -> (String, String) {
    (format!("acme/mcp/w{}", seed % WRITERS), format!("1.0.{seed}"))
}

/// Fails once the server is gone. The layer goes in two requests, and the config in one.
fn push(api: &Api, seed: u64) -> reqwest::Result<()> {
    let (image, (repository, tag)) = (image(seed), name(seed));
    let uploads = format!("/v2/{repository}/blobs/uploads/");
    api.try_send("POST", &format!("{uploads}?digest={}", digest("{}")), "{}")?.is(201);
    let upload = api.try_send("POST", &uploads, "")?.is(202).header("location");
    api.try_send("PATCH", &upload, image.blobs[1].clone())?.is(202);
    api.try_send("PUT", &format!("{upload}?digest={}", image.layer()), "")?.is(201);
    api.try_send("PUT", &format!("/v2/{repository}/manifests/{tag}"), image.bytes())?.is(201);
    Ok(())
}

/// `MCPDEPOT_TEST_KILLS` sets the number of kills.
#[test]
fn every_acknowledged_push_is_whole_after_kills_at_random_moments() {
    let kills: u64 =
        std::env::var("MCPDEPOT_TEST_KILLS").map_or(20, |kills| kills.parse().unwrap());
    let mut server = Server::with("open_uploads = 100000", &["--quiet"]);
    let (mut random, mut acknowledged, mut interrupted) =
        (fastrand::Rng::with_seed(9), Vec::new(), Vec::new());
    for round in 0..kills {
        let (api, pushed) = (&server.api(), &AtomicUsize::new(0));
        let write = |writer: u64| {
            let seeds = (0..1000).map(|n| (round * 1000 + n) * WRITERS + writer);
            let mut done = Vec::new();
            for seed in seeds {
                if push(api, seed).is_err() {
                    return (done, seed);
                }
                pushed.fetch_add(1, Ordering::Relaxed);
                done.push(seed);
            }
            panic!("the server was never killed");
        };
        std::thread::scope(|scope| {
            let writers: Vec<_> =
                (0..WRITERS).map(|writer| scope.spawn(move || write(writer))).collect();
            eventually("a push is acknowledged", || pushed.load(Ordering::Relaxed) > 0);
            std::thread::sleep(Duration::from_micros(random.u64(..100_000)));
            server.kill();
            for (done, cut) in writers.into_iter().map(|writer| writer.join().unwrap()) {
                acknowledged.extend(done);
                interrupted.push(cut);
            }
        });
        server.restart();
    }

    let api = server.api();
    let pushes = acknowledged.len();
    acknowledged.extend(
        interrupted
            .into_iter()
            .filter(|seed| api.manifest(&name(*seed).0, &name(*seed).1).status != 404),
    );
    server.collect();
    for seed in acknowledged {
        api.has_whole(&name(seed).0, &name(seed).1, &image(seed));
    }
    assert_eq!(api.post("/api/v1/admin/scrub", json!({})).json()["damaged"], json!([]));
    assert_eq!(server.upload_files(), 0);
    println!("{kills} kills, {pushes} acknowledged pushes, all whole");
}
