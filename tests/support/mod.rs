//! Test fixtures: users with their own homes, servers, and a proxy that injects faults. Everything
//! runs the real binary, on loopback, in temporary folders.
#![allow(dead_code, unused_imports, reason = "the test binaries use different parts")]

mod api;
mod backends;
mod files;
mod front;
mod host;
pub mod keys;
pub mod load;
mod peers;
#[path = "../../manifests/tests/suite/raw_tar.rs"]
mod raw_tar;
mod server;
mod user;

use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
pub use serde_json::{Value, json};

pub use self::api::{Answer, Api, Image, descriptor, digest};
pub use self::backends::Backends;
pub use self::files::{Folder, files_holding, noise, snapshot};
pub use self::front::{Front, Reply, Request};
pub use self::host::{HOSTS, Host};
pub use self::peers::{daemon, docker_registry, free_address, listening, nginx, with_indexes};
pub use self::raw_tar::{RawTar, tar};
pub use self::server::Server;
pub use self::user::{Outcome, Running, User, isolated};

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Waits until the process whose id is in `file` has ended.
#[track_caller]
pub fn ends(file: &std::path::Path) {
    let id: i32 = std::fs::read_to_string(file).unwrap().trim().parse().unwrap();
    let is_gone = || test_kill_process(Pid::from_raw(id).unwrap()) == Err(Errno::SRCH);
    // A container may have no process that reaps orphans, so an orphan can remain a zombie. This
    // check only detects zombies on Linux.
    let is_zombie = || {
        std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") Z "))
    };
    eventually("the process has ended", || is_gone() || is_zombie());
}

/// Runs `work` for every number in `0..count`, each on its own thread.
pub fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let all: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        all.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
