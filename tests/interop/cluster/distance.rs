//! Nodes whose database or bucket is some milliseconds away.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Cluster;
use crate::support::*;

fn away(address: &str, millis: u64) -> String {
    Link { delay: Duration::from_millis(millis), ..Link::default() }.to(address)
}

#[test]
fn indexing_that_outlasts_a_lease_finishes_while_requests_come_to_both_nodes() {
    let mut cluster = Cluster::start();
    let source = Server::start();
    at_once(16, |connector| {
        for patch in 0..13 {
            let image = Image::connector(&format!("{connector} {patch}"));
            source
                .api()
                .push(&format!("acme/mcp/c{connector}"), &format!("1.0.{patch}"), &image)
                .is(201);
        }
    });
    // Indexing reads each version's config, which then takes half a minute in all.
    cluster.backends.s3 = away(&cluster.backends.s3, 250);
    let nodes = [(); 2].map(|()| cluster.node("", &["--quiet"]));
    let mirror = ["mirror", &source.host, &nodes[0].0.host];
    nodes[0].0.user_with(super::TOKEN).run(&mirror).ok();

    let deadline = Instant::now() + Duration::from_secs(120);
    at_once(2, |node| {
        let is_complete = |found: &Value| {
            found.as_array().unwrap().iter().filter(|one| one["tag"] == "1.0.12").count() == 16
        };
        while !is_complete(&nodes[node].1.get("/api/v1/search").is(200).json()["results"]) {
            assert!(Instant::now() < deadline, "the catalogue has not caught up");
        }
    });
    assert!(nodes.iter().all(|(node, _)| !node.log().contains("taken over")));
}

/// The variable `MCPDEPOT_TEST_BINARY` names the build to measure, which should be optimized.
#[test]
#[ignore = "it is a benchmark"]
fn the_rate_of_pushes_to_a_distant_database() {
    const WRITERS: usize = 16;
    const EACH: usize = 15;
    assert!(std::env::var_os("MCPDEPOT_TEST_BINARY").is_some(), "it has to name a build");
    let mut cluster = Cluster::start();
    cluster.backends.postgres = away(&cluster.backends.postgres, 2);
    let operator = cluster.operator_of("").with("MCPDEPOT_ADMIN_TOKEN", super::TOKEN);
    let node = Server::by(operator, "", &["--quiet"]);
    let api = node.api_as(super::TOKEN);
    api.put_blob("acme/first", "").is(201);
    for round in 0..3 {
        let started = Instant::now();
        at_once(WRITERS, |writer| {
            for patch in 0..EACH {
                let image = Image::connector(&format!("{round} {writer} {patch}"));
                api.push(&format!("acme/mcp/w{writer}"), &format!("{round}.0.{patch}"), &image)
                    .is(201);
            }
        });
        println!(
            "{:.1} connectors a second",
            (WRITERS * EACH) as f64 / started.elapsed().as_secs_f64()
        );
    }
}

#[test]
fn pushes_to_different_repositories_overlap_and_the_change_log_stays_in_order() {
    let mut cluster = Cluster::start();
    cluster.backends.postgres = away(&cluster.backends.postgres, 2);
    let nodes = [(); 2].map(|()| cluster.node("", &["--quiet"]));
    let (api, is_done) = (&nodes[0].1, &AtomicBool::new(false));
    api.put_blob("acme/first", "").is(201);
    let image = |seed: usize| Image::connector(&seed.to_string());
    let push = |api: &Api, writer: usize, seed: usize| {
        api.push(&format!("acme/mcp/w{writer}"), &format!("1.0.{seed}"), &image(seed)).is(201);
    };
    std::thread::scope(|scope| {
        // A gap would be a change that a mirror has read past before it was committed.
        let watcher = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                let changes = api.get("/api/v1/admin/audit?limit=30").is(200).json();
                let numbers: Vec<_> = changes
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|change| change["sequence"].as_u64().unwrap())
                    .collect();
                assert!(numbers.windows(2).all(|pair| pair[0] == pair[1] + 1), "{numbers:?}");
            }
        });
        // All the writers push the same blobs at the same time, to both nodes.
        let pushed = scope
            .spawn(|| {
                at_once(8, |writer| {
                    (0..10).for_each(|seed| push(&nodes[writer % 2].1, writer, seed))
                })
            })
            .join();
        is_done.store(true, Ordering::Relaxed);
        pushed.and(watcher.join()).unwrap();
    });
    let blobs: BTreeSet<_> = (0..10).flat_map(|seed| image(seed).blobs).collect();
    let manifests: usize = (0..10).map(|seed| 8 * image(seed).bytes().len()).sum();
    let used = &api.get("/api/v1/namespaces/acme").json()["storage"]["used_bytes"];
    assert_eq!(*used, manifests + blobs.iter().map(Vec::len).sum::<usize>());

    // While another session holds up a push to one repository, pushes to others go on.
    let schema = format!("r{}", &digest("")[7..23]);
    let hold = format!(
        "BEGIN; SELECT FROM {schema}.manifests WHERE repository = 'acme/mcp/w0' FOR UPDATE; SELECT pg_sleep(4); COMMIT"
    );
    let sessions = |state: &str| {
        cluster
            .backends
            .sql(&format!("SELECT 1 FROM pg_stat_activity WHERE {state}"))
            .ok()
            .stdout
            .len()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.backends.sql(&hold).ok());
        eventually("the rows are locked", || sessions("wait_event = 'PgSleep'") > 0);
        let held_up = scope.spawn(|| api.put_manifest("acme/mcp/w0", "again", &image(0)).is(201));
        eventually("a push waits for them", || sessions("wait_event_type = 'Lock'") > 0);
        push(api, 1, 100);
        assert!(!held_up.is_finished());
    });
}
