//! Measures memory use with large layers, with input that exceeds the limits, and over time.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::measure::Target::AtMost;
use crate::measure::{heading, millis, row};
use crate::support::*;
use crate::wire::Wire;

const SOAK: Duration = Duration::from_mins(10);

/// Runs an mcpdepot command, and returns its peak memory use in MiB.
pub fn peak(user: &User, args: &[&str]) -> f64 {
    let mut time = user.program("/usr/bin/time");
    time.args(["--format=%M", "--output=peak"]).arg(&user.binary).args(args);
    Outcome::of(&mut time, "").ok();
    std::fs::read_to_string(user.home.join("peak")).unwrap().trim().parse::<f64>().unwrap() / 1024.0
}

pub fn large() {
    let [long, many] = ["long", "many"].map(Folder::connector);
    let mut file = std::fs::File::create(long.join("model")).unwrap();
    (0..128).for_each(|seed| file.write_all(&noise(seed, 16 << 20)).unwrap());
    (0..200_000).for_each(|n| {
        many.write(&format!("data/package-{}/lib/module-{n}.js", n / 100), n.to_string())
    });
    heading("Peak", "Limit");
    for (name, folder) in [("2 GiB", long), ("200,000 files", many)] {
        let server = Server::start();
        let user = server.visitor();
        for (who, peak) in [
            (
                "`publish`",
                peak(&server.admin(), &["publish", folder.arg(), "acme/a:1.0.0", "--no-probe"]),
            ),
            ("`pull`", peak(&user, &["pull", "acme/a"])),
            ("`pull` again", peak(&user, &["pull", "acme/a"])),
            ("the server", memory(server.pid(), "VmHWM").unwrap()),
        ] {
            row(&format!("{name}: {who}"), " MiB", peak, ("", 128.0), AtMost(1.0));
        }
    }
}

/// Measures how quickly input that exceeds each limit is refused. Each time covers the entire
/// request, except for `entries`. Most of that request is spent reaching the limit, so the time for
/// a layer exactly at the limit is subtracted.
pub fn limits() {
    let server = Server::under(&["prlimit", "--data=536870912"], User::new(), "", &[]);
    let (api, pax) = (server.api(), tar::EntryType::XHeader);
    let long = |n: usize| format!("{n}{}", format!("/{}", "x".repeat(250)).repeat(15));
    let layers = [
        ("unpacked_size", tar().raw((tar::EntryType::Regular, 0o644), (b"a", ""), 5 << 30, b"")),
        ("path_length", tar().pax(pax, "path", &"a/".repeat(3000)).file("a", "")),
        ("header_size", tar().pax(pax, "comment", &"a".repeat(200 << 20)).file("a", "")),
        (
            "names_size",
            (0..5000).fold(tar(), |tar, n| tar.pax(pax, "path", &long(n)).file("a", "")),
        ),
    ];
    heading("Refused in", "Limit");
    let time_to_refuse = |limit: &str, send: &dyn Fn() -> Vec<u8>| {
        millis(|| assert!(String::from_utf8(send()).unwrap().contains(limit), "{limit}"))
    };
    let refusal = |limit: &str, send: &dyn Fn() -> Vec<u8>| {
        row(&format!("`{limit}`"), " ms", time_to_refuse(limit, send), ("", 1000.0), AtMost(1.0));
    };
    let uploaded = |layer: Vec<u8>| {
        let image = Image::with_code(layer);
        image.blobs.iter().for_each(|blob| drop(api.put_blob("acme/a", blob).is(201)));
        image
    };
    let publish = |image: &Image| api.put_manifest("acme/a", "dev", image);
    for (limit, layer) in layers {
        let image = uploaded(layer.gz());
        refusal(limit, &|| publish(&image).body);
    }
    let [full, far_past] = [500_000, 2_000_000].map(|entries| {
        uploaded((0..entries).fold(tar(), |tar, n| tar.file(&n.to_string(), "")).gz())
    });
    let reached = millis(|| drop(publish(&full).is(201)));
    let later = time_to_refuse("entries", &|| publish(&far_past).body) - reached;
    let work = format!("`entries`, past the {reached:.0} ms that a layer at the limit takes");
    row(&work, " ms", later, ("", 1000.0), AtMost(1.0));
    let long = vec![b' '; (4 << 20) + 1];
    refusal("document_size", &|| api.send("PUT", "/v2/acme/a/manifests/dev", long.clone()).body);
    let (upload, token) = (api.start_upload("acme/a"), server.token());
    refusal("blob_size", &|| {
        let (mut stream, mut answer) = (TcpStream::connect(&server.host).unwrap(), Vec::new());
        let headers =
            format!("host: x\r\nauthorization: Bearer {token}\r\ncontent-length: 5000000000");
        write!(stream, "PATCH {upload} HTTP/1.1\r\n{headers}\r\n\r\nx").unwrap();
        BufReader::new(stream).read_until(b'}', &mut answer).unwrap();
        answer
    });

    let mut nested = Image::connector("");
    for _ in 0..10 {
        api.push("acme/mcp/deep", "dev", &nested).is(201);
        nested = Image::index(&[nested.descriptor()]);
    }
    let took =
        millis(|| drop(server.visitor().run(&["pull", "acme/deep:dev"]).fails("index_depth")));
    row("`index_depth`, at `pull`", " ms", took, ("", 1000.0), AtMost(1.0));
    println!("\nThe server's peak was {:.0} MiB.", memory(server.pid(), "VmHWM").unwrap());
}

/// Measures memory use under continuous pushes, pulls, searches, deletions and garbage collection,
/// while new connections keep being opened.
pub fn soak() {
    let (server, start) =
        (Server::with("gc_interval = '20s'\ngc_grace = '10s'", &[]), Instant::now());
    let load = |worker: usize| {
        for seed in (worker as u64..).step_by(4).take_while(|_| start.elapsed() < SOAK) {
            let (api, mut wire) = (server.api(), Wire::to(&server.host, Some(&server.token())));
            let (repository, image) = (format!("acme/mcp/c{}", seed % 1000), load::image(seed));
            wire.push(&repository, "dev", &image);
            api.has_intact(&repository, &image.digest(), &image);
            for path in ["/", "/api/v1/search?q=acme", "/v2/_catalog?n=100"] {
                wire.send("GET", path, b"");
            }
            wire.tag(&repository, &format!("t{seed}"), &image);
            wire.send("DELETE", &format!("/v2/{repository}/manifests/t{seed}"), b"");
        }
    };
    println!("| Minute | Memory | Open files |\n|---|---|---|");
    let sample = |minute: u64| {
        std::thread::sleep(Duration::from_secs(minute * 60 - 1).saturating_sub(start.elapsed()));
        let files = std::fs::read_dir(format!("/proc/{}/fd", server.pid())).unwrap().count();
        let used = memory(server.pid(), "VmRSS").unwrap();
        println!("| {minute} | {used:.0} MiB | {files} |");
        [used, files as f64]
    };
    let watch = || {
        let samples: Vec<_> = (1..=SOAK.as_secs() / 60).map(sample).collect();
        // The caches fill during the first half.
        let (first, second) = samples.split_at(samples.len() / 2);
        let most = |half: &[[f64; 2]], of: usize| half.iter().map(|s| s[of]).fold(0.0, f64::max);
        println!();
        heading("Second half", "First");
        for (of, (work, unit)) in [("memory", " MiB"), ("open files", "")].into_iter().enumerate() {
            row(work, unit, most(second, of), ("", most(first, of)), AtMost(1.1));
        }
    };
    at_once(5, |worker| if worker == 4 { watch() } else { load(worker) });
    println!("\nThere were {} requests.", server.log().lines().count());
}
