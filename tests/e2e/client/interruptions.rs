//! What a command leaves behind, and whom it holds up, when it is killed or suspended.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::support::*;

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn scratch_files_go_on_a_signal_and_after_a_kill_at_the_next_start() {
    let (user, folder) = (User::new().probing(), Folder::server(""));
    folder.write("before.sh", "touch started; sleep 60");
    for is_killed in [false, true] {
        let mut publish = Running(
            user.command(&["publish", folder.arg(), "acme/a:1.0.0", "--dry-run"]).spawn().unwrap(),
        );
        let has_started = |own: &std::path::PathBuf| {
            own.read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .any(|work| work.path().join("one/data/started").exists())
        };
        eventually("the test start has begun", || user.cached("tmp").iter().any(has_started));
        user.run(&["list"]).ok();
        assert!(
            user.cached("tmp").iter().any(has_started),
            "a running command's files were removed"
        );
        if is_killed {
            publish.0.kill().unwrap()
        } else {
            terminate(publish.0.id())
        }
        publish.0.wait().unwrap();
        assert_eq!(user.cached("tmp").len(), usize::from(is_killed));
        user.run(&["list"]).ok();
        assert_eq!(user.cached("tmp").len(), 0);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs SIGTERM")]
fn an_interrupted_backup_leaves_nothing_on_either_side() {
    let mut server = Server::start();
    server.api().put_blob("a/b", noise(1, 100_000)).is(201);
    let front = Front::of(&server);
    let user = User::of(&front.host).with("MCPDEPOT_TOKEN", &server.token());
    front
        .inject(|_, reply| (reply.cut_at, reply.stall) = (Some(50_000), reply.body.len() > 50_000));
    let entries = || user.home.join("backups").read_dir().map_or(0, Iterator::count);
    for is_killed in [false, true] {
        let mut backup =
            Running(user.command(&["admin", "backup", "backups/new"]).spawn().unwrap());
        eventually("the download has begun", || entries() == 1);
        if is_killed {
            backup.0.kill().unwrap()
        } else {
            terminate(backup.0.id())
        }
        backup.0.wait().unwrap();
        assert_eq!(entries(), usize::from(is_killed));
    }
    front.inject(|_, _| {});
    user.run(&["admin", "backup", "backups/new"]).ok();
    assert_eq!(entries(), 1);

    std::fs::write(server.data().join("uploads").join("0".repeat(32)), "a snapshot").unwrap();
    server.restart();
    eventually("the server's leftover has gone", || server.upload_files() == 0);
}

#[test]
fn partial_downloads_are_kept_within_an_age_and_a_size() {
    let user = User::new();
    user.home.write("state/settings.toml", "partial_download_size = 25");
    let names = [(0, 10), (1, 20), (2, 10), (8, 1)].map(|(days, size): (u64, usize)| {
        let name = format!("cache/v1/tmp/{}.partial", digest(days.to_string()).replace(':', "-"));
        user.home.write(&format!("state/{name}"), vec![0; size]);
        let file = File::options().write(true).open(user.state(&name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
        name
    });
    user.run(&["list"]).ok();
    assert_eq!(names.map(|name| user.state(&name).exists()), [true, false, true, false]);
}

#[test]
#[cfg_attr(windows, ignore = "needs a Unix shell")]
fn killing_call_ends_the_connector_and_what_it_started() {
    let (user, folder) = (User::new(), Folder::server(""));
    let hang = json!({ "run": "trap '' TERM HUP; sleep 60 & echo $! > $HOME/new; mv $HOME/new $HOME/child; wait" });
    let call =
        Running(user.command(&["call", folder.arg(), "sh", &hang.to_string()]).spawn().unwrap());
    eventually("the tool runs", || user.home.join("child").exists());
    drop(call);
    ends(&user.home.join("child"));
}

#[test]
fn a_suspended_pull_does_not_hold_up_a_start_and_a_wait_for_it_is_explained() {
    let server = Server::start();
    let user = server.admin();
    user.publish(&Folder::server(""), "acme/a:1.0.0");
    user.pull("acme/a");
    let locks =
        user.cached("locks").into_iter().filter(|lock| lock.extension().unwrap() == "unpack");
    let held: Vec<_> = locks.map(|lock| File::open(lock).unwrap()).collect();
    assert!(!held.is_empty() && held.iter().all(|lock| lock.lock().is_ok()));
    user.run(&["run", "acme/a"]).ok();

    let mut pull =
        Running(user.command(&["pull", "acme/a"]).stderr(Stdio::piped()).spawn().unwrap());
    let mut stderr = BufReader::new(pull.0.stderr.take().unwrap()).lines();
    assert!(stderr.next().unwrap().unwrap().contains("If you have suspended one"));
    drop(held);
    assert!(pull.0.wait().unwrap().success());
}
