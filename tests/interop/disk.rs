//! Real disks: what the server syncs, and what happens when a disk is full or read-only.

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};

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

/// A small file system, in namespaces that last until this is dropped.
struct SmallDisk {
    folder: Folder,
    holder: Running,
}

impl SmallDisk {
    fn new(size: &str) -> Self {
        let folder = Folder::empty();
        let script = format!(
            "mount -t tmpfs -o size={size} tmpfs {} && echo && exec sleep 600",
            folder.arg()
        );
        let mut unshare = Command::new("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", &script]).stdout(Stdio::piped());
        let mut holder = Running(unshare.spawn().unwrap());
        holder.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Self { folder, holder }
    }

    /// The start of a command that can see the disk.
    fn enter(&self) -> [String; 6] {
        let target = format!("--target={}", self.holder.0.id());
        ["nsenter", &target, "--user", "--mount", "--preserve-credentials", "--wd=."]
            .map(str::to_owned)
    }

    fn serve(&self) -> Server {
        let enter = self.enter();
        Server::under(
            &enter.each_ref().map(String::as_str),
            User::new(),
            "",
            &["--quiet", "--data", self.folder.arg()],
        )
    }

    fn path_from_outside(&self) -> String {
        format!("/proc/{}/root{}", self.holder.0.id(), self.folder.arg())
    }
}

#[test]
fn a_server_whose_disk_is_full_of_one_tags_history_restarts_and_collects_it() {
    for (size, is_killed) in [("16m", false), ("13m", true)] {
        let disk = SmallDisk::new(size);
        let spare = disk.path_from_outside() + "/spare";
        fs::write(&spare, vec![1; usize::from(!is_killed) << 20]).unwrap();
        let mut server = disk.serve();
        let push = |api: &Api, seed: usize| {
            let image = Image::connector(&seed.to_string());
            image.blobs.iter().all(|blob| api.put_blob("a/b", blob).status == 201)
                && api.put_manifest("a/b", "dev", &image).status == 201
        };
        let api = server.api();
        let pushed =
            at_once(4, |writer| (writer..).step_by(4).take_while(|seed| push(&api, *seed)).count());
        let pushed: usize = pushed.iter().sum();
        assert!(pushed > 500, "{pushed}");
        // With a little room, a clean stop removes SQLite's log. The filler then takes its space too.
        fs::remove_file(spare).unwrap();
        for _ in 0..2 {
            if !is_killed {
                server.terminate();
                server.wait();
            }
            let filler = fs::File::options()
                .append(true)
                .create(true)
                .open(disk.path_from_outside() + "/filler");
            assert!(filler.unwrap().write_all(&vec![1; 24 << 20]).is_err());
            server.restart();
        }
        server.anonymous().manifest("a/b", "dev").is(200);
        if !is_killed {
            // The log grows until the disk is full, and a later write makes the database grow.
            server.admin().run(&["namespace", "delete", "a", "--force"]).fails("disk is full");
            let large = Image::index(&[]).set("padding", json!("x".repeat(200_000)));
            let put = || server.api().put_manifest("a/b", "large", &large).status;
            eventually("the log has room", || put() == 201);
        }
        assert_eq!(server.collect()["manifests"], pushed - 1);
        assert!(push(&server.api(), usize::MAX));
    }
}

#[test]
fn large_writes_that_fill_the_disk_leave_room_to_restart_and_to_collect() {
    for manifest_size in [300_000, 3_000_000] {
        let disk = SmallDisk::new("24m");
        let mut server = disk.serve();
        server.api().put_blob("a/b", noise(1, 4 << 20)).is(201);
        let filler = fs::File::create(disk.path_from_outside() + "/filler").unwrap();
        assert!((&filler).write_all(&vec![1; 24 << 20]).is_err());
        filler.set_len(filler.metadata().unwrap().len() - (4 << 20)).unwrap();

        let push = |number: usize| {
            let padding = number.to_string() + &"x".repeat(manifest_size);
            let index = Image::index(&[]).set("padding", json!(padding));
            server.api().put_manifest("a/b", &format!("t{number}"), &index).status
        };
        assert_eq!((0..20).map(push).find(|status| *status != 201), Some(507));
        server.restart();
        assert_eq!(server.collect()["bytes"], 4 << 20);
    }
}

#[test]
fn a_pull_that_fills_the_disk_keeps_no_partial_file() {
    let (server, disk, folder) = (Server::start(), SmallDisk::new("2m"), Folder::connector(""));
    folder.write("large", noise(1, 4 << 20));
    server.admin().publish(&folder, "acme/a:1.0.0");
    let (user, [nsenter, flags @ ..]) =
        (server.visitor().with("MCPDEPOT_HOME", disk.folder.arg()), disk.enter());
    Outcome::of(user.program(nsenter).args(flags).arg(&user.binary).args(["pull", "acme/a"]), "")
        .fails("No space left");
    assert_eq!(fs::read_dir(disk.path_from_outside() + "/cache/v1/tmp").unwrap().count(), 0);
}

#[test]
fn a_connector_that_was_only_pulled_starts_from_a_read_only_home_on_another_machine() {
    let (server, temporary) = (Server::start(), Folder::empty());
    let python = |more: &str| {
        let folder = Folder::server("");
        folder.write(
            "connector.toml",
            format!("{more}\n[run]\ncommand = 'python3'\nargs = ['-m', 'start']"),
        );
        folder.write(
            "start.py",
            "import os\nos.execvp('sh', ['sh', os.path.dirname(__file__) + '/mcp.sh'])",
        );
        folder
    };
    let about = "[env.KEY]\nsecret = true\nrequired = true";
    let confined = format!("{about}\n[permissions]");
    let folders =
        [Folder::server(about), Folder::server(&confined), python(about), python(&confined)];
    let user = server.visitor().with("TMPDIR", temporary.arg());
    for (number, folder) in folders.iter().enumerate() {
        let name = format!("acme/c{number}:1.0.0");
        server.admin().publish(folder, &name);
        user.pull(&name);
        user.set_secret(&name, "KEY", "hush");
    }
    user.run(&["cache", "prune"]).ok();
    user.cached("trees")
        .iter()
        .for_each(|tree| fs::write(tree.join("checked"), "another boot").unwrap());

    let (before, read_only) =
        (snapshot(user.home.path()), r#"mount --bind -o ro "$HOME" "$HOME" && exec "$@""#);
    let run_read_only = |args: &[&str]| {
        let mut command = user.program("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", read_only, "sh"]).arg(&user.binary);
        Outcome::of(command.args(args), "")
    };
    let run = json!({ "run": "echo $KEY > data && cat data" }).to_string();
    for number in 0..folders.len() {
        let name = format!("acme/c{number}:1.0.0");
        run_read_only(&["call", &name, "sh", &run]).ok().prints("hush").says("is read-only");
    }
    run_read_only(&["doctor", "acme/c1:1.0.0"]).ok();
    server.admin().run(&["revoke", "acme/c0:1.0.0", "--reason", "it is bad"]).ok();
    run_read_only(&["pull", "acme/c0:1.0.0"]).fails("it is bad");
    run_read_only(&["run", "--offline", "acme/c0:1.0.0"]).fails("it is bad");
    assert_eq!(snapshot(user.home.path()), before);
}
