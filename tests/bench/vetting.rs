//! Measures importing advisories, auditing a lock, and what a start waits for revocations.

use std::io::Write;

use crate::measure::Target::AtMost;
use crate::measure::{heading, medians, millis, row};
use crate::memory::peak;
use crate::support::*;

const RECORDS: usize = 300_000;
const CONNECTORS: usize = 30;
const PACKAGES_EACH: usize = 200;

/// Writes `all.zip`. Like OSV's file for npm, it has mostly short records about malware, and every
/// tenth is a longer one about a range of versions.
fn write_records(user: &User) {
    let file = std::fs::File::create(user.home.join("all.zip")).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::BufWriter::new(file));
    for n in 0..RECORDS {
        let (id, details, events) = match n % 10 {
            0 => (format!("GHSA-{n}"), 3000, json!([{ "introduced": "0" }, { "fixed": "1.0.5" }])),
            _ => (format!("MAL-2026-{n}"), 600, json!([{ "introduced": "0" }])),
        };
        let name = format!("{}-{n}", if n % 10 == 0 { "package" } else { "malware" });
        let record = json!({
            "id": id,
            "modified": "2026-01-01T00:00:00Z",
            "aliases": [format!("CVE-2026-{n}")],
            "summary": format!("A problem in {name}"),
            "details": hex::encode(noise(n as u64, details / 2)),
            "affected": [{
                "package": { "ecosystem": "npm", "name": name },
                "ranges": [{ "type": "SEMVER", "events": events }],
            }],
        });
        zip.start_file(format!("{id}.json"), zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(record.to_string().as_bytes()).unwrap();
    }
    zip.finish().unwrap().flush().unwrap();
}

pub fn run() {
    let server = Server::start();
    let user = server.admin();
    write_records(&user);
    for connector in 0..CONNECTORS {
        let add = |layer: RawTar, n: usize| {
            let name = format!("package-{}", connector * 50 + n);
            let metadata = json!({ "name": name, "version": format!("1.0.{}", n % 7) });
            layer.file(&format!("node_modules/{name}/package.json"), &metadata.to_string())
        };
        let image = Image::with_code((0..PACKAGES_EACH).fold(tar(), add).gz());
        server.api().push(&format!("acme/mcp/c{connector}"), "1.0.0", &image).is(201);
        user.run(&["add", &format!("acme/c{connector}")]).ok();
    }

    heading("Measured", "Limit");
    let mut client = 0.0;
    let took = millis(|| client = peak(&user, &["admin", "advisories", "import", "all.zip"]));
    row("import 300,000 advisories", " s", took / 1000.0, ("", 60.0), AtMost(1.0));
    for (who, peak) in [("client", client), ("server", memory(server.pid(), "VmHWM").unwrap())] {
        row(&format!("the same: the {who}'s peak memory"), " MiB", peak, ("", 256.0), AtMost(1.0));
    }
    let audit = |more: &[&str]| {
        std::fs::remove_dir_all(user.state("cache")).unwrap();
        millis(|| drop(user.run(&[&["audit"], more].concat()).fails("30 of 30").prints("GHSA-")))
    };
    let [stored] = medians(9, [&|_| audit(&[])]);
    row("audit a lock of 30 connectors", " ms", stored, ("", 1000.0), AtMost(1.0));
    let [from_zip] = medians(3, [&|_| audit(&["--advisories", "all.zip"])]);
    row("the same, reading the zip", " ms", from_zip, ("", 1000.0), AtMost(1.0));

    user.publish(&Folder::server(""), "acme/a:1.0.0");
    for (name, hangs) in [("answers", false), ("hangs", true)] {
        let front = Front::of(&server);
        let users = [(); 9].map(|()| User::of(&front.host));
        for user in &users {
            user.home.write("state/settings.toml", "revocation_refresh = '0s'");
            user.run(&["run", "acme/a"]).ok();
        }
        if hangs {
            front.inject(|_, reply| {
                *reply = Reply { cut_at: Some(0), stall: true, ..Reply::new(200, "{}") }
            });
        }
        let start = |round: usize, more: &[&str]| {
            millis(|| drop(users[round].run(&[&["run", "acme/a"], more].concat()).ok()))
        };
        let [asking, offline] =
            medians(9, [&|round| start(round, &[]), &|round| start(round, &["--offline"])]);
        let work = format!("a start's delay when the registry {name}");
        row(&work, " ms", asking - offline, ("", 500.0), AtMost(1.0));
    }
}
