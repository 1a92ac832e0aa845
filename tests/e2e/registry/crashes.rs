//! `kill -9` under load.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::load::{WRITERS, is_intact, name, push};
use crate::support::*;

/// `MCPDEPOT_TEST_KILLS` sets the number of kills.
#[test]
fn every_acknowledged_push_is_intact_after_kills_at_random_moments() {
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
                if let Err(answer) = push(api, seed) {
                    assert!(answer.is_none(), "{answer:?}");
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
        is_intact(&api, seed);
    }
    assert_eq!(api.post("/api/v1/admin/scrub", json!({})).json()["damaged"], json!([]));
    assert_eq!(server.upload_files(), 0);
    println!("{kills} kills, {pushes} acknowledged pushes, all whole");
}
