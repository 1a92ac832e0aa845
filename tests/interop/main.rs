//! Tests against external programs. `tests/interop/run` installs the programs and runs the tests. A
//! test fails if a program that it needs is missing.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod clients;
mod cluster;
mod conformance;
mod dependencies;
mod disk;
mod editors;
mod guides;
mod installing;
mod mirrors;
mod network;
mod oauth;
mod other_registry;
mod popular;
mod power_cuts;
mod real_files;
mod real_servers;
mod retrieval;
mod runtimes;
mod samples;
mod search_model;
mod sign_on;
mod team;
mod vetting;
mod workspaces;

use std::path::PathBuf;
use std::process::Command;

use support::{Outcome, User, with_indexes};

/// A path that `tests/interop/run` has prepared.
fn prepared(path: &str) -> PathBuf {
    let folder = std::env::var_os("MCPDEPOT_INTEROP").expect("run these with tests/interop/run");
    PathBuf::from(folder).join(path)
}

/// The folder in which the browser tests save screenshots, or an empty string if nobody has asked
/// for them. No test depends on one, because Chromium sometimes refuses to capture a new page.
fn screenshots() -> String {
    std::env::var("MCPDEPOT_SCREENSHOTS").unwrap_or_default()
}

/// Returns a command that runs `program` as `user`, in a network namespace with no route.
fn cut_off(user: &User, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = user.program("unshare");
    command.args(["--map-root-user", "--net"]).arg(program);
    command
}

/// Like [`cut_off`], but the program has a loopback interface of its own. It gets Node 24, and finds
/// `mcpdepot` by name.
fn on_loopback(user: &User, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let (mut command, ours) = (cut_off(user, "sh"), user.binary.parent().unwrap().display());
    let path = format!("{}:{ours}:/usr/bin:/usr/sbin", prepared("network/node24/bin").display());
    command
        .args(["-c", r#"ip link set lo up && exec timeout 120 "$0" "$@""#])
        .arg(program)
        .env("PATH", path);
    command
}

/// Runs an external program as `user`. `line` is split at spaces.
fn tool(user: &User, line: &str) -> Outcome {
    tool_with_input(user, line, "")
}

fn tool_with_input(user: &User, line: &str, input: &str) -> Outcome {
    let mut words = line.split(' ');
    Outcome::of(user.program(words.next().unwrap()).args(words), input)
}

/// Returns a command that runs `script` with Node, in the folder that has the prepared packages.
/// The script's arguments start at `argv[2]`.
fn node(user: &User, script: &str) -> Command {
    let mut node = user.program("node");
    node.current_dir(prepared("npm")).args(["--input-type=module", "--eval", script, "script"]);
    node
}
