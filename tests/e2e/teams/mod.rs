//! `mcpdepot.toml`, its lockfile, and the editors' settings.

mod access;
mod host_quirks;
mod hosts;
mod importing;
mod locking;
mod strangers;
mod versions;

use std::fs;

use crate::support::*;

/// Starts a server that has `acme/mcp/a:1.0.0`, with a user who works in `~/project`.
fn stage() -> (Server, User) {
    let server = Server::start();
    let user = server.admin().probing().working_in("project");
    user.publish(&Folder::server(""), "acme/a:1.0.0");
    (server, user)
}

fn read(user: &User, path: &str) -> String {
    fs::read_to_string(user.home.join(path)).unwrap()
}

/// Returns another user, who has no default registry, with a copy of the project's `mcpdepot.toml`
/// and `mcpdepot.lock`.
fn clone_of(user: &User) -> User {
    let other = User::new().working_in("project");
    for file in ["project/mcpdepot.toml", "project/mcpdepot.lock"] {
        other.home.write(file, read(user, file));
    }
    other
}

const SYNC: [&str; 3] = ["sync", "--host", "claude-code"];

fn sync(user: &User, more: &[&str]) -> Outcome {
    user.run(&[&SYNC, more].concat())
}
