//! The server on a real disk: what it syncs, and what it does when the disk is full.

use std::fs;
use std::io::Write;

use crate::support::*;

#[test]
fn a_blob_is_synced_renamed_and_committed_before_it_is_acknowledged() {
    let calls = "trace=fsync,fdatasync,rename,renameat,renameat2,sendto,writev";
    let strace = ["strace", "--daemonize", "-f", "-y", "-o", "trace", "-e", calls];
    let server = Server::under(&strace, User::new(), "", &[]);
    server.api().put_blob("a/b", "x").is(201);
    let trace = || fs::read_to_string(server.operator.home.join("trace")).unwrap();
    eventually("the answer is traced", || trace().contains("HTTP/1.1 201"));

    let (trace, hex) = (trace(), digest("x")[7..].to_owned());
    let folder = format!("/blobs/sha256/{}>", &hex[..2]);
    let mut lines = trace.lines();
    for (call, on) in [
        ("sync(", "/uploads/"),
        ("rename", &hex),
        ("sync(", &folder),
        ("sync(", "registry.db-wal"),
        ("", "HTTP/1.1 201"),
    ] {
        assert!(
            lines.any(|line| line.contains(call) && line.contains(on)),
            "{call}{on} is out of order in:\n{trace}"
        );
    }
}

#[test]
fn on_a_full_disk_writes_fail_clearly_reads_go_on_and_all_recovers() {
    let disk = Folder::empty();
    let mount = format!(r#"mount -t tmpfs -o size=9m tmpfs {} && exec "$@""#, disk.arg());
    let unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", &mount, "sh"];
    let server = Server::under(&unshare, User::new(), "", &["--data", disk.arg()]);
    let (api, before, after) =
        (server.api(), Image::connector("before"), Image::connector("after"));
    api.push("a/b", "1.0.0", &before).is(201);

    let large = Folder::connector("");
    large.write("large", noise(1, 10 << 20));
    server.admin().run(&["publish", large.arg(), "a/large:1.0.0"]).fails("disk is full");
    api.put_blob("a/b", noise(2, 4 << 20)).is(201);

    let filler = format!("/proc/{}/root{}/filler", server.pid(), disk.arg());
    assert!(fs::File::create(&filler).unwrap().write_all(&vec![1; 9 << 20]).is_err());
    assert!(
        api.put_blob("a/b", noise(3, 100_000)).refused(507, "UNKNOWN").contains("disk is full")
    );
    api.put_manifest("a/b", "big", &before.clone().set("padding", json!("x".repeat(3 << 20))))
        .is(507);
    api.has_intact("a/b", "1.0.0", &before);
    server.anonymous().get("/readyz").is(200);

    // Garbage collection has to write before it can free space, so fill the disk completely.
    eventually("even the smallest write fails", || {
        api.put("/api/v1/namespaces/a", json!({ "quota": "unlimited" })).status == 507
    });
    assert!(server.collect()["bytes"].as_u64().unwrap() >= 4 << 20);
    fs::remove_file(filler).unwrap();
    api.push("a/b", "1.1.0", &after).is(201);
    api.has_intact("a/b", "latest", &after);
    assert_eq!(api.post("/api/v1/admin/scrub", json!({})).json()["damaged"], json!([]));
}
