//! Test fixtures: users with their own homes, servers, and a proxy that injects faults. Everything
//! runs the real binary, on loopback, in temporary folders.
#![allow(dead_code, unused_imports, reason = "the test binaries use different parts")]

mod api;
mod backends;
mod files;
mod front;
mod host;
mod issuer;
pub mod keys;
mod link;
pub mod load;
mod peers;
#[path = "../../manifests/tests/suite/raw_tar.rs"]
mod raw_tar;
mod server;
mod system;
mod user;

use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use self::api::{Answer, Api, Image, descriptor, digest};
pub use self::backends::Backends;
pub use self::files::{Folder, NODE_SERVER, files_holding, noise, snapshot};
pub use self::front::{Front, Reply, Request};
pub use self::host::{HOSTS, Host};
pub use self::issuer::{Browser, FakeIssuer, PendingLogin};
pub use self::link::Link;
pub use self::peers::{daemon, docker_registry, free_address, listening, nginx, with_indexes};
pub use self::raw_tar::{RawTar, tar};
pub use self::server::Server;
pub use self::system::*;
pub use self::user::{Outcome, Running, User, isolated, suggested_command};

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
    let id = std::fs::read_to_string(file).unwrap().trim().parse().unwrap();
    eventually("the process has ended", || has_ended(id));
}

/// Returns a process's memory use in MiB, or `None` once it has ended. `field` is `VmRSS` for current
/// use, or `VmHWM` for the peak. Only Linux has this.
pub fn memory(id: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with(field))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// Runs `work` for every number in `0..count`, each on its own thread.
pub fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let all: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        all.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
