//! Compares a registry with one that holds ten times as much.

use crate::measure::Target::AtMost;
use crate::measure::{heading, medians, millis, row, settle};
use crate::support::*;
use crate::wire::Wire;

const SIZES: [usize; 2] = [100_000, 10_000];
const WRITERS: usize = 16;
const VERSIONS_EACH: usize = 10;

/// Returns random words such as `w7x`. Lower numbers are more frequent, to imitate real text.
fn text(random: &mut fastrand::Rng, words: usize, joint: &str) -> String {
    let word = |_| format!("w{}x", 20_000_f64.powf(random.f64()) as u32);
    (0..words).map(word).collect::<Vec<_>>().join(joint)
}

fn connector(seed: usize) -> Image {
    let random = &mut fastrand::Rng::with_seed(seed as u64);
    let tool = |_| json!({ "name": text(random, 2, "_"), "description": text(random, 15, " ") });
    let tools: Value = (0..10).map(tool).collect();
    let config = json!({ "description": text(random, 10, " "), "tools": tools });
    Image::with_config(&config, &seed.to_string())
}

fn repository(n: usize) -> String {
    format!("team{}/mcp/c{n}", n % 100)
}

/// Starts a server and fills it with connectors that have ten versions and ten tools each. Every
/// third connector has a referrer, as a signed one would. One more repository, `acme/tags`, gets a
/// tag for each connector.
fn filled(versions: usize) -> Server {
    let server = Server::with("gc_interval = '0s'", &["--quiet"]);
    let plain = Image::plain("x");
    server.api().push("acme/tags", "first", &plain).is(201);
    at_once(WRITERS, |writer| {
        let mut wire = Wire::to(&server.host, Some(&server.token()));
        for n in (writer..versions / VERSIONS_EACH).step_by(WRITERS) {
            let (repository, image) = (repository(n), connector(n));
            wire.push(&repository, "1.0.0", &image);
            for patch in 1..VERSIONS_EACH {
                let next = image.clone().set("annotations", json!({ "patch": patch.to_string() }));
                wire.tag(&repository, &format!("1.0.{patch}"), &next);
            }
            if n % 3 == 0 {
                let referrer = plain.clone().set("subject", image.descriptor());
                wire.push(&repository, &referrer.digest(), &referrer);
            }
            wire.tag("acme/tags", &format!("t{n}"), &plain);
            wire.send("GET", &format!("/v2/{repository}/manifests/latest"), b"");
        }
    });
    server.api().push("acme/mcp/last", "1.0.0", &connector(0)).is(201);
    let indexed = || server.api().get("/api/v1/search").is(200).json()["total"].clone();
    while indexed() != versions / VERSIONS_EACH + 1 {}
    server
}

/// Adds an untagged manifest and its layer to every tenth connector, and returns how many
/// milliseconds garbage collection takes to remove them.
fn collection(server: &Server, versions: usize) -> f64 {
    let littered = versions / VERSIONS_EACH / 10;
    at_once(WRITERS, |writer| {
        let mut wire = Wire::to(&server.host, Some(&server.token()));
        for n in (writer..littered).step_by(WRITERS) {
            let image = Image::plain(format!("litter {n}"));
            wire.push(&repository(n * 10), &image.digest(), &image);
        }
    });
    server.api().get("/api/v1/search").is(200);
    settle();
    millis(|| {
        let report = server.collect();
        assert_eq!([&report["manifests"], &report["blobs"]], [littered; 2]);
    })
}

pub fn run() {
    let servers = SIZES.map(filled);
    let [large, small] = &servers;
    heading("100,000 versions", "10,000");
    for (work, path) in [
        ("100 tags", "/v2/acme/tags/tags/list?n=100&last=t5"),
        ("100 of `_catalog`", "/v2/_catalog?n=100&last=team5"),
        ("the front page", "/"),
        ("a page of all connectors", "/api/v1/search"),
        ("a page of `/v0.1/servers`", "/v0.1/servers"),
        ("search, a word in most tools", "/api/v1/search?q=w1x"),
        ("search, a word in 1 tool of 200", "/api/v1/search?q=w300x"),
        ("search, a question of four words", "/api/v1/search?q=w2x+w30x+w300x+w3000x"),
    ] {
        for server in [large, small] {
            assert!(
                server.anonymous().get(path).is(200).body.len() > 500,
                "{path} shows too little"
            );
        }
        let page = |server: &Server| {
            let mut wire = Wire::to(&server.host, None);
            millis(|| (0..5).for_each(|_| drop(wire.send("GET", path, b"")))) / 5.0
        };
        let [at_large, at_small] = medians(9, [&|_| page(large), &|_| page(small)]);
        row(work, " ms", at_large, ("", at_small), AtMost(2.0));
    }
    let [at_large, at_small] =
        medians(5, [&|_| collection(large, SIZES[0]), &|_| collection(small, SIZES[1])]);
    row("collection", " ms", at_large, ("", at_small), AtMost(12.0));
    let [large, _] = servers;
    crate::search::run(large);
}

/// Compares a repository of 11,000 versions with one of 1,100.
pub fn tags() {
    let image = connector(0);
    let version =
        |patch: usize| image.clone().set("annotations", json!({ "patch": patch.to_string() }));
    let [large, small] = &[11_000, 1_100].map(|count| {
        let server = Server::with("gc_interval = '0s'", &["--quiet"]);
        server.api().push("acme/mcp/a", "1.0.0", &image).is(201);
        at_once(WRITERS, |writer| {
            let mut wire = Wire::to(&server.host, Some(&server.token()));
            for patch in (1 + writer..count).step_by(WRITERS) {
                wire.tag("acme/mcp/a", &format!("1.0.{patch}"), &version(patch));
            }
        });
        server.api().push("acme/mcp/last", "1.0.0", &image).is(201);
        while server.api().get("/api/v1/search?q=last").is(200).json()["results"] == json!([]) {}
        server
    });
    heading("11,000 tags", "1,100");
    for (work, path, pushes_first) in [
        ("the connector's page", "/connectors/acme/mcp/a", false),
        ("`/v0.1/…/versions/latest`", "/v0.1/servers/acme%2Fa/versions/latest", false),
        ("indexing after a push", "/api/v1/search", true),
    ] {
        let request = |server: &Server, round: usize| {
            let mut wire = Wire::to(&server.host, Some(&server.token()));
            if pushes_first {
                wire.tag("acme/mcp/a", &format!("2.0.{round}"), &version(100_000 + round));
            }
            millis(|| drop(wire.send("GET", path, b"")))
        };
        let [at_large, at_small] =
            medians(21, [&|round| request(large, round), &|round| request(small, round)]);
        row(work, " ms", at_large, ("", at_small), AtMost(2.0));
    }
}
