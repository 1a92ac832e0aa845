//! Tests against external programs. `tests/interop/run` installs the programs and runs the tests. A
//! test fails if a program that it needs is missing.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod clients;
mod cluster;
mod dependencies;
mod disk;
mod guides;
mod installing;
mod mirrors;
mod network;
mod oauth;
mod other_registry;
mod popular;
mod real_files;
mod real_servers;
mod runtimes;
mod samples;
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

/// Returns a command that runs `program` as `user`, in a network namespace with no route.
fn cut_off(user: &User, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = user.program("unshare");
    command.args(["--map-root-user", "--net"]).arg(program);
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
