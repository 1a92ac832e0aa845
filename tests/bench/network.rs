//! Measures what a list of hosts costs a connector that is running: time for each request, and the
//! memory of the process that waits for it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::measure::Target::{self, AtMost};
use crate::measure::{heading, medians, row};
use crate::support::*;

/// Runs `timed_requests.py`, and returns its median time and the resident memory of its first
/// process, which is mcpdepot if that started it.
fn timed(mut command: Command) -> (f64, f64) {
    let mut running =
        Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let median = BufReader::new(running.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (median.parse().unwrap(), memory(running.0.id(), "VmRSS").unwrap())
}

pub fn run() {
    let server = Server::with("", &["--no-auth"]);
    let (user, settings) = (server.visitor(), format!("permissions.network = ['{}']", server.host));
    let script = include_str!("timed_requests.py");
    let folder = Folder::with(&[("server.py", script), ("connector.toml", &settings)]);
    user.publish(&folder, "acme/requests:1.0.0");
    user.pull("acme/requests");
    let confined = |way: &str| {
        timed(user.command(&["run", "acme/requests", "--require-sandbox", "--", way, &server.host]))
    };
    let plain = |way: &str| {
        let mut python = user.program("python3");
        python.arg(folder.join("server.py")).args([way, &server.host]);
        timed(python).0
    };

    heading("mcpdepot", "Peer");
    for (work, way) in [
        ("a request on an open connection", "open"),
        ("a request on a new connection, by the proxy variables", "proxy"),
        ("a request on a new connection, ignoring them", "direct"),
    ] {
        let [ours, theirs] = medians(5, [&|_| confined(way).0, &|_| plain(way)]);
        row(work, " ms", ours, ("unconfined", theirs), Target::at_most_above(theirs, 1.0));
    }
    let [waiting] = medians(5, [&|_| confined("proxy").1]);
    row("memory of the waiting process", " MiB", waiting, ("", 15.0), AtMost(1.0));
}
