//! Compares the server with nginx and docker-registry. The server runs with its default settings,
//! including logging.

use std::fs::File;
use std::io::Write;
use std::process::Command;

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{MIB, heading, medians, millis, row, settle};
use crate::support::*;
use crate::wire::Wire;

const LARGE: usize = 256 << 20;
const WRITERS: usize = 8;

/// Runs `wrk`, and returns the requests per second and the MiB per second.
fn wrk(host: &str, path: &str, token: Option<&str>, time: &str) -> [f64; 2] {
    let mut wrk = Command::new("wrk");
    wrk.args(["-t1", "-c32", "-d", time, "--timeout", "60s", &format!("http://{host}{path}")]);
    wrk.args(
        token.iter().flat_map(|token| ["-H".into(), format!("authorization: Bearer {token}")]),
    );
    let report = Outcome::of(&mut wrk, "").ok().stdout;
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let finished = report.split(" requests in").next().unwrap().split_whitespace().last().unwrap();
    assert!(finished.parse::<u64>().unwrap() >= 16, "{report}");
    let after =
        |label: &str| report.split(label).nth(1).unwrap().split_whitespace().next().unwrap();
    let (amount, unit) = after("Transfer/sec:").split_at(after("Transfer/sec:").len() - 2);
    let scale = if unit == "GB" { 1024.0 } else { f64::from(unit == "MB") };
    [after("Requests/sec:").parse().unwrap(), amount.parse::<f64>().unwrap() * scale]
}

/// Returns the pushes per second when every writer calls `push` `each` times, with random seeds.
fn pushes(
    host: &str,
    token: Option<&str>,
    each: usize,
    push: impl Fn(&mut Wire, &str, u64) + Sync,
) -> f64 {
    settle();
    let took = millis(|| {
        at_once(WRITERS, |writer| {
            let (mut wire, repository) = (Wire::to(host, token), format!("acme/mcp/w{writer}"));
            (0..each).for_each(|_| push(&mut wire, &repository, fastrand::u64(..)));
        });
    });
    (WRITERS * each) as f64 * 1000.0 / took
}

/// Returns how many files per second the same number of writers can write, sync and rename into
/// place, with no server or database.
fn bare_files(folder: &Folder, each: usize) -> f64 {
    settle();
    let took = millis(|| {
        at_once(WRITERS, |writer| {
            for n in 0..each {
                let [from, to] =
                    ["new", "kept"].map(|state| folder.join(&format!("{state}-{writer}-{n}")));
                let mut file = File::create(&from).unwrap();
                file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).unwrap();
                std::fs::rename(from, to).unwrap();
                File::open(folder.path()).unwrap().sync_all().unwrap();
            }
        });
    });
    (WRITERS * each) as f64 * 1000.0 / took
}

pub fn run() {
    let (server, peers) = (Server::start(), User::new());
    let (ours, token) = (&server.host, server.token());
    let token = Some(&*token);
    let (image, small, large) = (Image::connector("x"), noise(1, 64 << 10), noise(2, LARGE));
    server.api().put("/api/v1/namespaces/hr", json!({ "private": true })).is(200);
    server.api().push("hr/mcp/a", "1.0.0", &image).is(201);
    server.api().push("acme/mcp/a", "1.0.0", &image).is(201);
    let [small, large] = [small, large].map(|blob| {
        Wire::to(ours, token).upload("acme/mcp/a", &digest(&blob), &blob);
        let path = format!("/v2/acme/mcp/a/blobs/{}", digest(&blob));
        peers.home.write(&format!("www{path}"), blob);
        path
    });
    let manifest = "/v2/acme/mcp/a/manifests/1.0.0";
    peers.home.write(&format!("www{manifest}"), image.bytes());
    // nginx may be faster with or without `sendfile`, so run both and use the faster result.
    let (users, root) = ([(); 2].map(|()| User::new()), format!("root {}/www;", peers.home.arg()));
    let [(_first, sending), (_second, copying)] = [
        nginx(&users[0], "keepalive_requests 1000000; sendfile on; tcp_nopush on;", &root),
        nginx(&users[1], "keepalive_requests 1000000; output_buffers 1 256k;", &root),
    ];
    let (_registry, registry) =
        docker_registry(&peers, "log: {level: error, accesslog: {disabled: true}}");
    settle();

    heading("mcpdepot", "Peer");
    let private = manifest.replace("acme", "hr");
    let rate = |host, path, token| wrk(host, path, token, "3s")[0];
    let [open, closed, sent, copied] = medians(
        5,
        [
            &|_| rate(ours, manifest, None),
            &|_| rate(ours, &private, token),
            &|_| rate(&sending, manifest, None),
            &|_| rate(&copying, manifest, None),
        ],
    );
    let limit = ("nginx", sent.max(copied));
    row("manifest by tag", "/s", open, limit, AtLeast(0.9));
    row("the same, private, with a token", "/s", closed, limit, AtLeast(0.7));
    for (work, path, (measure, unit), (rounds, time), target) in [
        ("64 KiB blob", small, (0, "/s"), (5, "3s"), 1.0),
        ("256 MiB download", large, (1, " MiB/s"), (3, "12s"), 0.9),
    ] {
        let of = |host| wrk(host, &path, None, time)[measure];
        let [rate, sent, copied] =
            medians(rounds, [&|_| of(ours), &|_| of(&sending), &|_| of(&copying)]);
        row(work, unit, rate, ("nginx", sent.max(copied)), AtLeast(target));
    }

    let speed = |millis: f64| LARGE as f64 / MIB * 1000.0 / millis;
    let upload = |round: usize| {
        let blob = noise(10 + round as u64, LARGE);
        let (digest, mut wire) = (digest(&blob), Wire::to(ours, token));
        settle();
        speed(millis(|| wire.upload("acme/mcp/a", &digest, &blob)))
    };
    let blob = noise(3, LARGE);
    let write = |round: usize| {
        let mut file = File::create(peers.home.join(&format!("written-{round}"))).unwrap();
        settle();
        speed(millis(|| file.write_all(&blob).and_then(|()| file.sync_all()).unwrap()))
    };
    let [rate, hashed, written] =
        medians(5, [&upload, &|_| speed(millis(|| drop(digest(&blob)))), &write]);
    let limit = if hashed < written { ("SHA-256", hashed) } else { ("a synced write", written) };
    row("256 MiB upload, synced", " MiB/s", rate, limit, AtLeast(0.8));

    let blob = |wire: &mut Wire, repository: &str, seed| {
        let blob = noise(seed, 4096);
        wire.upload(repository, &digest(&blob), &blob);
    };
    let folders = [(); 5].map(|()| Folder::empty());
    let [rate, theirs, bare] = medians(
        5,
        [&|_| pushes(ours, token, 250, blob), &|_| pushes(&registry, None, 40, blob), &|round| {
            bare_files(&folders[round], 250)
        }],
    );
    row(
        "4 KiB blobs pushed, 8 writers, synced",
        "/s",
        rate,
        ("docker-registry", theirs),
        AtLeast(6.0),
    );
    let connector = |wire: &mut Wire, repository: &str, seed: u64| {
        wire.push(repository, &format!("1.0.{seed}"), &Image::connector(&seed.to_string()));
    };
    let [rate, theirs] = medians(
        5,
        [&|_| pushes(ours, token, 80, connector), &|_| pushes(&registry, None, 15, connector)],
    );
    row("whole small connectors, likewise", "/s", rate, ("docker-registry", theirs), AtLeast(5.0));
    row(
        "peak memory under all that",
        " MiB",
        memory(server.pid(), "VmHWM").unwrap(),
        ("limit", 64.0),
        AtMost(1.0),
    );
    println!("\nThe disk alone took {bare:.0} synced files of 4 KiB a second.");
    println!("SHA-256 ran at {hashed:.0} MiB/s, and a synced write at {written:.0} MiB/s.");
}
